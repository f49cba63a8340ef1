"""How long the trip lasts. Seven days are six nights: the first and the last day both count."""

import re
from dataclasses import dataclass

from tallyward.demos.travel._messages import MAX_NIGHTS
from tallyward.demos.travel._reading._numbers import COUNT, read_count
from tallyward.demos.travel._reading._text import Question, Text, Topic

FRIDAY = 4

_DAYS = {"day": 1, "d": 1, "week": 7, "wk": 7, "fortnight": 14, "month": 30}
_UNIT = r"(?P<unit>night|day|week|wk|fortnight|month|(?<=\d)d)s?\b"
# "in 3 weeks" and "next week" say when, and "€90 a day" is a rate.
_NOT_WHEN = r"(?<!\bin )(?<!\bin a )(?<!next )(?<!this )(?<!first )(?<!last )(?<!second )(?<!third )"
_ONE = r"\b(?:a(?=[ -](?:whole |full )?(?:week|fortnight|month))|(?<=for )a)(?: whole| full)?"
_ASK = "How many days should the trip last?"


@dataclass(frozen=True)
class Length:
    nights: int
    weekday: int | None = None
    """The day on which it must begin, Monday being 0."""


def take_length(text: Text, asked: Topic | None) -> Length | Question | None:
    vague = rf"\b\d+(?:[.,]5| 1/2|-\d+| to \d+| or \d+)[ -]?{_UNIT}|\b\S+ and a half\b|\bhalf a \w+"
    if matches := text.take(vague):
        return Question("length", f"{text.written(matches[0])!r} is not one whole number of days. {_ASK}")
    nights, days = _take_counted(text)
    if asked == "length" and (bare := re.fullmatch(rf"({COUNT})\.?", text.rest)):
        text.blot(bare)
        days = [read_count(bare[1])]
    # "7 days, 6 nights" and "a week (7 nights)" each say one thing twice.
    meant = set(nights) | {count - 1 for count in days if count not in nights}
    if len(meant) > 1:
        return Question("length", f"The request gives more than one length. {_ASK}")
    # The word stays in the text, because "next weekend" also says when.
    if weekend := re.search(r"\b(long )?week-?end\b", text.rest):
        meant = meant or {3 if weekend[1] else 2}
    if not meant:
        return None
    if not 1 <= (count := meant.pop()) <= MAX_NIGHTS:
        return Question("length", f"I can book stays of 1 to {MAX_NIGHTS} nights. {_ASK}")
    return Length(count, FRIDAY if weekend else None)


def _take_counted(text: Text) -> tuple[list[int], list[int]]:
    """The lengths given in nights, and those given in days or longer units."""
    nights: list[int] = []
    days = [
        7 * read_count(match[1]) + read_count(match[2])
        for match in text.take(rf"{_NOT_WHEN}({COUNT}|\ba) weeks?,? (?:and )?({COUNT}|a) days?\b")
    ]
    counted = rf"{_NOT_WHEN}(?P<count>{COUNT}|{_ONE})[ -]?(?:full )?{_UNIT}(?! from (?:now|today))"
    for match in text.take(counted):
        count = read_count(match["count"])
        if match["unit"] == "night":
            nights.append(count)
        else:
            days.append(count * _DAYS[match["unit"]])
    days += [14 for _ in text.take(rf"{_NOT_WHEN}\b(?:a )?(?:couple of weeks|fortnight)\b")]
    days += [7 for _ in text.take(r"\bweek-?long\b|^week\b(?!-?end)")]
    return nights, days
