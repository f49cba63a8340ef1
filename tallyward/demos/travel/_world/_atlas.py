"""From a name to the places that it can mean.

Well-known cities come from `cities.txt`. Every other town that has an airport comes from airportsdata.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from tallyward.demos.travel._messages import Place
from tallyward.demos.travel._world._airports import Airport, kilometres, load_airports
from tallyward.demos.travel._world._regions import STATE_CODES, load_countries
from tallyward.demos.travel._world._spelling import key

_SAME_TOWN_KM = 100
_NO_AIRLINES = re.compile(r"\b(Air (Base|Force|Station)|Afb|RAF|Army|Naval|Heliport|Seaplane)\b")
_AFTER_TOWN = re.compile(r"\s*[/,(].*|-\w+ Island$")
_AIRPORT_WORDS = re.compile(r"( (International|Regional|Municipal))? Airport$")


@dataclass(frozen=True)
class _Town:
    name: str
    airports: Sequence[Airport]


class Atlas:
    """Looks up names given as keys (see `_spelling.key`)."""

    def __init__(
        self, airports: Mapping[str, Airport], countries: Mapping[str, list[str]], cities: str
    ) -> None:
        self._airports = airports
        self._countries = countries
        self._famous: dict[str, list[_Town]] = defaultdict(list)
        self._famous_codes: dict[str, _Town] = {}
        for names, town in _read_cities(cities, airports):
            for name in dict.fromkeys(map(key, names)):
                self._famous[name].append(town)
            for airport in town.airports:
                # An airport shared by two cities, such as Osaka's with Kyoto, is named for its own.
                if airport.code not in self._famous_codes or key(town.name) == key(airport.city):
                    self._famous_codes[airport.code] = town
        self._by_town: dict[str, list[Airport]] = defaultdict(list)
        for airport in airports.values():
            if "International" in airport.name or not _NO_AIRLINES.search(airport.name):
                self._by_town[key(_town_name(airport))].append(airport)
        self._regions = {key(name) for names in countries.values() for name in names} | STATE_CODES.keys()
        self._regions |= {"england", "scotland", "wales", "northern ireland"}

    def is_famous(self, name: str) -> bool:
        return name in self._famous

    def is_town(self, name: str) -> bool:
        return name in self._famous or name in self._by_town

    def is_region(self, name: str) -> bool:
        """Whether this is a country or a state."""
        return name in self._regions

    def is_famous_airport(self, code: str) -> bool:
        return code in self._famous_codes

    def airport(self, code: str) -> Place | None:
        """The place served by this one airport."""
        if not (airport := self._airports.get(code)):
            return None
        if town := self._famous_codes.get(code):
            return self._place(_Town(town.name, [own for own in town.airports if own.code == code]))
        return self._place(_Town(_town_name(airport), [airport]))

    def towns(self, name: str) -> list[Place]:
        """What the name means by itself: the famous city if there is one, or else all namesakes."""
        return [self._place(town) for town in self._famous.get(name) or self._namesakes(name)]

    def towns_in(self, name: str, region: str) -> list[Place]:
        """The towns of this name in a country or state, given by name or code."""
        famous = self._famous.get(name, [])
        found = [town for town in famous if self._lies_in(town, region)]
        for town in [] if found else self._namesakes(name):
            if self._lies_in(town, region):
                # Cincinnati, Ohio is the famous Cincinnati, though its main airport is in Kentucky.
                found.append(next((city for city in famous if _is_near(city, town.airports[0])), town))
        return [self._place(town) for town in found]

    def airport_of(self, name: str, called: str) -> list[Place]:
        """The town with only the airport that has this code or this word in its name: "tokyo", "narita"."""
        if called in ("airport", "international", *name.split()):
            return []
        towns = self._famous.get(name, [])
        own = [airport for town in towns for airport in town.airports]
        near = [
            other for other in self._by_town.get(name, []) if any(_is_near(town, other) for town in towns)
        ]
        named = [at for at in own + near if called in (at.code.lower(), *key(at.name).split())]
        return [self._place(_Town(towns[0].name, named[:1]))] if named else []

    def famous_in(self, region: str) -> list[Place]:
        towns = {town.airports[0].code: town for town in self._famous_codes.values()}
        return [self._place(town) for town in towns.values() if self._lies_in(town, region)]

    def spelled_like(self, name: str) -> list[Place]:
        close = difflib.get_close_matches(name, self._famous, n=3, cutoff=0.75)
        return list(dict.fromkeys(place for match in close for place in self.towns(match)))

    def _namesakes(self, name: str) -> list[_Town]:
        towns: list[_Town] = []
        airports = self._by_town.get(name, [])
        for airport in sorted(airports, key=lambda airport: "International" not in airport.name):
            if not any(_is_near(town, airport) for town in towns):
                towns.append(_Town(_town_name(airport), [airport]))
        return towns

    def _lies_in(self, town: _Town, region: str) -> bool:
        for airport in town.airports:
            state = key(airport.region)
            names = [airport.country, *self._countries.get(airport.country, [])]
            if region in (state, STATE_CODES.get(state), *map(key, names)):
                return True
        return False

    def _place(self, town: _Town) -> Place:
        main = town.airports[0]
        country = self._countries.get(main.country, [main.country])[0]
        famous = self._famous.get(key(town.name), [])
        is_plain = len(famous) == 1 and _is_near(famous[0], main)
        parts = [town.name, "" if is_plain else main.region, country]
        return Place(
            name=town.name,
            label=", ".join(dict.fromkeys(filter(None, parts))),
            country=main.country,
            airports=tuple(airport.code for airport in town.airports),
            latitude=main.latitude,
            longitude=main.longitude,
        )


@cache
def load_atlas() -> Atlas:
    """Reads files."""
    cities = files(__package__).joinpath("cities.txt").read_text(encoding="utf-8")
    return Atlas(load_airports(), load_countries(), cities)


def _read_cities(text: str, airports: Mapping[str, Airport]) -> Iterator[tuple[list[str], _Town]]:
    for line in text.splitlines():
        if line and not line.startswith("#"):
            served_by, *names = line.split(" | ")
            codes, _, country = served_by.partition(" in ")
            # A later airportsdata may retire a code. That should cost one airport, not the demo.
            if known := [airports[code] for code in codes.split() if code in airports]:
                yield names, _Town(names[0], [at._replace(country=country or at.country) for at in known])


def _town_name(airport: Airport) -> str:
    return _AFTER_TOWN.sub("", airport.city) or _AIRPORT_WORDS.sub("", airport.name)


def _is_near(town: _Town, airport: Airport) -> bool:
    return kilometres(town.airports[0], airport) < _SAME_TOWN_KM
