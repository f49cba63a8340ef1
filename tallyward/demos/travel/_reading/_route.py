"""Where from and where to."""

import re
from dataclasses import replace

from tallyward.demos.travel._messages import Place
from tallyward.demos.travel._reading._names import Name, Role, find_names
from tallyward.demos.travel._reading._text import Question, Text, Topic
from tallyward.demos.travel._world._atlas import Atlas
from tallyward.demos.travel._world._spelling import key

ASK: dict[Role, str] = {
    "origin": "Which city do you leave from?",
    "destination": "Which city do you want to go to?",
}

_MOST_OPTIONS = 12


def take_route(
    text: Text, atlas: Atlas, asked: Topic | None
) -> tuple[Place | Question | None, Place | Question | None]:
    """The origin and the destination. Call it last: it reads whatever words are left."""
    names = find_names(text, atlas, asked if asked in ("origin", "destination") else None)
    origins = _best([name for name in names if name.role == "origin"])
    destinations = [name for name in names if name.role == "destination"]
    taken = [name.places for name in origins + destinations]
    loose = _best([name for name in names if name.role is None and name.places not in taken])
    # "Berlin to Tokyo" and "Berlin-Tokyo" name the origin first, without a "from".
    if (
        not origins
        and loose
        and names[0] == loose[0]
        and (_is_named(destinations) or _are_joined(loose, text))
    ):
        origins, loose = loose[:1], loose[1:]
    # "From Berlin to Rome and back to Berlin" has one destination.
    away = [
        name for name in destinations if not (name.places and origins and name.places == origins[0].places)
    ]
    destinations = _best((away or destinations) + [name for name in loose if _is_second(name, away, atlas)])
    return _place("origin", origins, atlas), _place("destination", destinations, atlas)


def _is_named(names: list[Name]) -> bool:
    return any(name.places or name.written[0].isupper() for name in names)


def _are_joined(names: list[Name], text: Text) -> bool:
    pair = r" ?[-/ ] ?".join(re.escape(name.written) for name in names)
    return len(names) == 2 and bool(re.search(pair, text.cased))


def _is_second(loose: Name, marked: list[Name], atlas: Atlas) -> bool:
    """Whether a name with no "to" before it counts as a destination beside those that have one."""
    return not _is_named(marked) or atlas.is_famous(key(loose.written))


def _best(names: list[Name]) -> list[Name]:
    """The names most clearly meant as places, each once."""

    def rank(name: Name) -> int:
        return 2 if name.sure else 1 if name.places or name.written[0].isupper() else 0

    top = max(map(rank, names), default=0)
    best: dict[object, Name] = {}
    for name in names:
        if rank(name) == top:
            best.setdefault(tuple(place.name for place in name.places) or name.written, name)
    return list(best.values())


def _place(role: Role, names: list[Name], atlas: Atlas) -> Place | Question | None:
    if not names:
        return None
    if len(known := [name for name in names if name.places]) > 1:
        places = [place for name in known for place in name.places]
        return _choice(Question(role, f"I book trips to one city. {ASK[role]}"), places, atlas)
    name = (known or names)[0]
    if len(name.places) == 1:
        return name.places[0]
    if name.places:
        return _choice(Question(role, f"Which {name.written} do you mean?"), name.places, atlas)
    if atlas.is_region(key(name.written)):
        question = Question(role, f"{name.written} is more than one place. {ASK[role]}")
        cities = atlas.famous_in(key(name.written))
        return _choice(question, cities if len(cities) <= _MOST_OPTIONS else [], atlas)
    question = Question(role, f"I know no airport for {name.written!r}. {ASK[role]}")
    return _choice(question, atlas.spelled_like(key(name.written.split(",")[0])), atlas)


def _choice(question: Question, places: list[Place], atlas: Atlas) -> Question:
    def unmistakable(place: Place) -> str:
        return place.name if atlas.towns(key(place.name)) == [place] else place.airports[0]

    return replace(question, options={place.label: unmistakable(place) for place in places})
