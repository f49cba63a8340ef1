"""Stretches of time in which a trip may lie: "March", "late May 2028", "next week"."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, timedelta

from tallyward.demos.travel._reading._budget import NOT_MONEY
from tallyward.demos.travel._reading._dates import ASK_WHEN, MONTH, YEAR, month_number, year_number
from tallyward.demos.travel._reading._length import FRIDAY
from tallyward.demos.travel._reading._numbers import COUNT, read_count
from tallyward.demos.travel._reading._text import Question, Text

_PARTS = {
    "first week": (1, 7),
    "second week": (8, 14),
    "third week": (15, 21),
    "last week": (-7, -1),
    "first weekend": (1, 7),
    "second weekend": (8, 14),
    "third weekend": (15, 21),
    "last weekend": (-9, -1),
    "first half": (1, 15),
    "second half": (16, -1),
    "early": (1, 10),
    "beginning": (1, 10),
    "start": (1, 10),
    "mid": (11, 20),
    "middle": (11, 20),
    "late": (21, -1),
    "end": (21, -1),
    "1st week": (1, 7),
    "2nd week": (8, 14),
    "3rd week": (15, 21),
    None: (1, -1),
}
"""First and last day of a part of a month. Negative days count from its end."""

_PART = rf"(?:\b(?P<part>{'|'.join(filter(None, _PARTS))})(?:[ -]| of | in ))?"
_NAMED = (
    rf"{_PART}(?:(?P<which>next|this) )?(?P<month>{MONTH})"
    rf"(?: ?(?:-|/|or|to|and) ?(?:in )?(?P<last>{MONTH}))?{YEAR}(?:,? (?:of )?(?P<whose>next|this) year)?"
)


@dataclass(frozen=True)
class Period:
    first: date
    last: date
    again: "Period | None" = None
    """The same period a year on, if no year was given. It stands in when this one is too nearly over."""
    weekday: int | None = None


def take_period(text: Text, today: date) -> Period | Question | None:
    periods = [_named(match, today) for match in text.take(_NAMED)]
    for form in (
        r"\b(?P<year>20\d\d)-(?P<month>0[1-9]|1[0-2])\b",
        r"\b(?P<month>0?[1-9]|1[0-2])/(?P<year>20\d\d)\b",
    ):
        periods += [_month(int(match["year"]), int(match["month"])) for match in text.take(form)]
    periods += _take_relative(text, today)
    if weekday := text.take(r"\b(mon|tues|wednes|thurs|fri|satur|sun)days?\b"):
        number = ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun").index(weekday[0][1])
        periods = [Period(period.first, period.last, period.again, number) for period in periods]
    if text.take(rf"\bin 20\d\d\b{NOT_MONEY}|\bnext year\b"):
        return Question("dates", f"Which month of which year? For example: May {today.year + 1}.")
    if len(set(periods)) > 1:
        return Question("dates", f"The request names more than one time. {ASK_WHEN}")
    return periods[0] if periods else None


def _named(match: re.Match[str], today: date) -> Period:
    month = month_number(match["month"])
    more = (month_number(match["last"]) - month) % 12 if match["last"] else 0

    def in_year(year: int) -> Period:
        return Period(
            _month(year, month, match["part"]).first, _month(year, month + more, match["part"]).last
        )

    if year := year_number(match["year"]):
        return in_year(year - (month + more > 12))
    if match["whose"]:
        return in_year(today.year + (match["whose"] == "next"))
    is_over = in_year(today.year).last <= today or (match["which"] == "next" and month == today.month)
    period = in_year(today.year + is_over)
    again = None if match["which"] == "this" else in_year(period.first.year + 1)
    return Period(period.first, period.last, again)


def _take_relative(text: Text, today: date) -> list[Period]:
    periods = [
        _month(today.year, today.month + (match["which"] == "next"), match["part"])
        for match in text.take(rf"{_PART}\b(?P<which>next|this) month\b")
    ]
    for match in text.take(rf"\bin ({COUNT}|a) months?\b"):
        periods.append(_month(today.year, today.month + min(read_count(match[1]), 1200)))
    monday = today - timedelta(today.weekday())
    for match in text.take(r"\b(next|this) (?:long )?week(-?end)?\b"):
        first = monday + timedelta(7 if match[1] == "next" else 0)
        periods.append(Period(first + timedelta(FRIDAY if match[2] else 0), first + timedelta(6)))
    return periods


def _month(year: int, month: int, part: str | None = None) -> Period:
    """A month, or a part of it. Months past 12 run on into later years."""
    year, month = year + (month - 1) // 12, (month - 1) % 12 + 1
    length = calendar.monthrange(year, month)[1]
    first, last = (day if day > 0 else length + 1 + day for day in _PARTS[part])
    return Period(date(year, month, first), date(year, month, last))
