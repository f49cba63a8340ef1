"""How many people travel. Children pay as adults do."""

import re

from tallyward.demos.travel._messages import MAX_TRAVELLERS
from tallyward.demos.travel._reading._budget import NOT_MONEY
from tallyward.demos.travel._reading._numbers import COUNT, read_count
from tallyward.demos.travel._reading._text import Question, Text, Topic

_EVERYONE = r"people|persons?|travell?ers?|passengers?|guests?|pax|of us"
_ADULTS = r"adults?|grown-?ups?"
_CHILDREN = r"child(?:ren)?|kids?|infants?|bab(?:y|ies)|teens?|teenagers?"
_COMPANION = (
    r"wife|husband|partner|spouse|(?:girl|boy)?friend|fiancee?|colleague|son|daughter|mother|father|"
    r"mum|mom|dad|sister|brother"
)
_COMPANY = (
    rf"\b(?:we|our|family|group|friends|colleagues|parents|{_CHILDREN})\b|(?:book|get|find|fly|for|take) us\b"
)
_ASK = "How many people are travelling in all?"


def take_travellers(text: Text, asked: Topic | None) -> int | Question | None:
    # Those who are visited do not travel.
    text.take(rf"\b(?:visit|visiting|see|meet) (?:my |our |an? |some )?(?:{_COMPANION}|family|parents)s?\b")
    counts = _take_totals(text)
    if asked == "travellers" and (bare := re.fullmatch(rf"({COUNT})\.?", text.rest)):
        text.blot(bare)
        counts = {read_count(bare[1])}
    adults = _take_sum(text, _ADULTS)
    children = _take_sum(text, _CHILDREN)
    companions = _take_sum(text, rf"(?:{_COMPANION})s?") + len(text.take(rf"\b(?:my|and) (?:{_COMPANION})\b"))
    has_company = bool(text.take(_COMPANY))
    alone = text.take(r"\b(?:solo|alone|just me|only me|by myself|on my own)\b")
    if not counts:
        if adults:
            counts = {adults + children}
        elif companions and not has_company:
            counts = {1 + companions + children}
        elif text.take(r"\bcouple\b(?! of)|\bhoneymoon\b"):
            counts = {2 + children}
        elif has_company or children:
            return Question("travellers", _ASK)
        elif alone:
            counts = {1}
    if len(counts) > 1 or not all(1 <= count <= MAX_TRAVELLERS for count in counts):
        return Question("travellers", f"I can book for one party of 1 to {MAX_TRAVELLERS}. {_ASK}")
    return counts.pop() if counts else None


def _take_totals(text: Text) -> set[int]:
    forms = (
        rf"({COUNT})[ -]?(?:{_EVERYONE})\b",
        rf"\b(?:family|group|party) of ({COUNT})",
        rf"\b(?:for|we are|we're) ({COUNT}){NOT_MONEY}(?<!\d{{3}})"
        rf"(?! \d{{3}}\b|[ -]?(?:{_ADULTS}|{_CHILDREN}|{_COMPANION}))",
    )
    return {read_count(match[1]) for form in forms for match in text.take(form)}


def _take_sum(text: Text, kind: str) -> int:
    return sum(read_count(match[1]) for match in text.take(rf"({COUNT}|\ban?) (?:{kind})\b"))
