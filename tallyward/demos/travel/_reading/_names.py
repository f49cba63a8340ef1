"""Finding the names of places among ordinary words. `_route` decides which is which."""

import re
from dataclasses import dataclass
from typing import Literal

from tallyward.demos.travel._messages import Place
from tallyward.demos.travel._reading._text import Text
from tallyward.demos.travel._world._atlas import Atlas
from tallyward.demos.travel._world._spelling import WORD, key

Role = Literal["origin", "destination"]

_LONGEST_NAME = 5
_MARKERS: dict[Role, str] = {
    "origin": (
        r"\b(?:from|ex|out of|leave|leaving|depart|departing|departure|origin|starting point|home is|"
        r"(?:based|live|living|start|starting|i'm|i am|we're|we are|currently) (?:in|at))"
    ),
    "destination": r"(?:\b(?:to|in|into|at|visit|visiting|see|explore|around|destination)|[→>])",
}
_BEFORE_ANOTHER = r" ?(?:to\b|[-→>/])"

# Thousands of small airports make a name of almost any short word, so these are never one by themselves.
_ORDINARY = frozenset(
    """a about after all also am an and any anywhere april are around arrange as at autumn away back be beach
    before below best between book booking break budget business but buy by can cheap cheapest christmas city
    class cost could d date dates day days depart departing departure destination do don easter eat economy
    either enjoy everything ex explore fall family few find flight flights fly flying for from get getaway
    go going good have hello help here hey hi holiday holidays home hope hostel hotel hotels i idea if in
    including into is it july just keep know least leave leaving less like limit live ll look looking love m
    make max maximum me mind money month more most much my near need new next night nights no not now of ok
    on one only or origin our out over pay place plan please price re relax reserve return returning room
    rooms round s save see should so some somewhere soon spend spring start starting stay staying summer sure
    t take than thank thanks that the then there this time to total town travel traveling travelling trip try
    under until up us use vacation ve via visit visiting want way we week weekend weeks what when where which
    will winter with within work would year yes you""".split()  # noqa: SIM905
)
# Famous cities that are words too: they count only where a place is expected.
_ALSO_WORDS = frozenset({"nice", "split", "male", "cork", "la", "mil", "par", "sel", "sao", "lon", "rom"})


@dataclass(frozen=True)
class Name:
    written: str
    role: Role | None
    """What the words around it say that it is."""
    places: list[Place]
    """What it can mean. Empty if it is unknown, or a whole country or state."""
    sure: bool
    """Whether it is certainly meant as a name: famous, capitalised, or qualified as in "paris, texas"."""


def find_names(text: Text, atlas: Atlas, expected: Role | None) -> list[Name]:
    """The names in what is left of the text. `expected` is the role of one that stands alone."""
    return _Finder(text, atlas, expected).find()


class _Finder:
    def __init__(self, text: Text, atlas: Atlas, expected: Role | None) -> None:
        self._text = text
        self._atlas = atlas
        self._expected = expected
        self._words = list(WORD.finditer(text.rest))
        # Where Every Word Has A Capital, capitals say nothing.
        self._cased = len(self._words) < 5 or any(text.cased[word.start()].islower() for word in self._words)

    def find(self) -> list[Name]:
        names, start = [], 0
        while start < len(self._words):
            name, end = self._known(start) or self._unknown(start) or (None, start + 1)
            if name:
                names.append(name)
            start = end
        return names

    def _known(self, start: int) -> tuple[Name, int] | None:
        role = self._role(start)
        for end in self._ends(start):
            name = self._key(start, end)
            if name in _ORDINARY or (name in _ALSO_WORDS and not self._expects_place(start, end)):
                continue
            places = self._code(start) if end == start + 1 else []
            is_famous = self._atlas.is_famous(name)
            if places:
                return Name(self._written(start, end), role, places, self._written(start, end).isupper()), end
            if self._atlas.is_town(name) and (qualified := self._qualified(start, end, role)):
                return qualified
            sure = is_famous or (self._is_capital(start) and (start > 0 or self._expects_place(start, end)))
            if not is_famous and self._atlas.is_region(name):
                return Name(self._written(start, end), role, [], sure=False), end
            if self._atlas.is_town(name) and (sure or role or self._leads_on(end)):
                return Name(self._written(start, end), role, self._atlas.towns(name), sure), end
        return None

    def _code(self, at: int) -> list[Place]:
        word = self._written(at, at + 1)
        name = word.lower()
        if len(word) != 3 or not (place := self._atlas.airport(word.upper())):
            return []
        if self._atlas.is_famous(name) and not (word.isupper() and self._cased):
            return []
        hints = [word.isupper(), self._atlas.is_famous_airport(word.upper()), self._expects_place(at, at + 1)]
        return [place] if sum(hints) >= 2 else []

    def _qualified(self, start: int, after: int, role: Role | None) -> tuple[Name, int] | None:
        """A town with its country, state or airport, as in "Paris, Texas" or "Tokyo (NRT)"."""
        name = self._key(start, after)
        at = after + (self._key(after, after + 1) == "in")
        if at >= len(self._words) or not re.fullmatch(r",? ?\(?", self._gap(after)):
            return None
        for end in self._ends(at):
            region, written = self._key(at, end), self._written(start, end)
            if region in _ORDINARY and not (self._written(at, end).isupper() and self._cased):
                continue
            if places := self._atlas.towns_in(name, region) or self._atlas.airport_of(name, region):
                return Name(written, role, places, sure=True), end
            if self._atlas.is_region(region) and not self._atlas.is_famous(region) and at == after:
                return Name(written, role, [], sure=True), end
        return None

    def _unknown(self, start: int) -> tuple[Name, int] | None:
        """Words that stand where a place should."""
        role = self._role(start)
        is_capital = self._is_capital(start)
        if self._key(start, start + 1) in _ORDINARY and not (is_capital and self._words[start][0] == "new"):
            return None
        end = start + 1
        if (
            not is_capital
            and end < len(self._words)
            and self._gap(end) == " "
            and (known := self._known(end))
        ):
            # "to sunny Barcelona"
            name, end = known
            return Name(name.written, role or name.role, name.places, name.sure), end
        while end < len(self._words) and self._gap(end) in (" ", "-", "'"):
            if self._words[end][0] in _ORDINARY or self._is_capital(end) != is_capital:
                break
            end += 1
        if role is None and is_capital and self._key(end, end + 1) == "to" and start == 0:
            role = "origin"
        return (Name(self._written(start, end), role, [], sure=False), end) if role else None

    def _role(self, start: int) -> Role | None:
        before = self._text.rest[: self._words[start].start()]
        for role, marker in _MARKERS.items():
            if re.search(rf"{marker}:? ?(?:the )?$", before[-40:]):
                return role
        return self._expected if start == 0 else None

    def _expects_place(self, start: int, end: int) -> bool:
        follows = self._key(end, end + 1)
        if follows in ("hotel", "room", "trip", "place", "weekend", "week"):
            return False
        before = self._text.rest[: self._words[start].start()]
        # The capital of "Split the cost" comes with the sentence; that of "Split, in May" does not.
        opens = start == 0 and not self._text.rest[self._words[end - 1].end() :].startswith((",", ":"))
        joined = bool(re.search(r"[a-z] ?[-/] ?$", before)) or self._leads_on(end)
        return bool(self._role(start)) or joined or (self._is_capital(start) and not opens)

    def _leads_on(self, end: int) -> bool:
        """Whether it leads on to another word, as in "Berlin to Tokyo" and "BER-HND"."""
        rest = self._text.rest[self._words[end - 1].end() :]
        return bool(re.match(rf"{_BEFORE_ANOTHER} ?[a-z]", rest))

    def _ends(self, start: int) -> list[int]:
        """Where a name that begins at `start` could end, the longest first."""
        end = start + 1
        while end < min(len(self._words), start + _LONGEST_NAME) and re.fullmatch(
            r"[.,]? ?|[-']", self._gap(end)
        ):
            end += 1
        return list(range(end, start, -1))

    def _is_capital(self, at: int) -> bool:
        return self._cased and self._text.cased[self._words[at].start()].isupper()

    def _gap(self, before: int) -> str:
        return self._text.rest[self._words[before - 1].end() : self._words[before].start()]

    def _key(self, start: int, end: int) -> str:
        return key(" ".join(word[0] for word in self._words[start:end]))

    def _written(self, start: int, end: int) -> str:
        return self._text.cased[self._words[start].start() : self._words[end - 1].end()]
