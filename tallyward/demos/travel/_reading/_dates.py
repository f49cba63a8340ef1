"""Exact days: "March 10", "10-15 March", "2027-03-10", "next Friday". See `_periods` for looser ones."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta

from tallyward.demos.travel._reading._budget import NOT_MONEY
from tallyward.demos.travel._reading._numbers import COUNT, read_count
from tallyward.demos.travel._reading._text import Question, Text

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

MONTH = (
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|march|(?<!del )mar(?! del)|apr(?:il)?"
    r"|(?<!\bi )(?<!\bwe )(?<!\byou )may(?! (?:i|we|you|be)\b)|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])\.?"
)
YEAR = rf"(?:,? ?(?:of )?(?P<year>(?:19|20)\d\d|'\d\d)\b{NOT_MONEY})?"
ASK_WHEN = "When do you want to leave? A month or a date will do."

_START = r"(?<![\d€$£¥/])(?<!\d[.,])"
_NTH = r"(?:st|nd|rd|th|\.(?!\d))?"
_UNTIL = r" ?(?:-|to|until|till|through|thru|and) ?(?:the )?"
_FORMS = (
    rf"{_START}(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
    # Everyone who writes dates with dots puts the day first.
    rf"{_START}(?:(?P<also>\d\d?)\.? ?- ?)?(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}|\d\d)?(?!\d)",
    rf"{_START}(?P<either>\d\d?)-(?P<other>\d\d?)-(?P<year>\d{{4}}|\d\d)(?![\d/])",
    rf"{_START}(?P<either>\d\d?)/(?P<other>\d\d?)(?:/(?P<year>\d{{4}}|\d\d))?(?![\d/])",
    rf"{_START}(?<!for )(?:(?P<also>\d\d?){_NTH}{_UNTIL})?(?P<day>\d\d?){_NTH}[ -]?(?:of )?(?P<month>{MONTH})"
    rf"-?{YEAR}",
    # In "in March 1 200 €" the 1 is a thousand, not a day.
    rf"(?!(?<=in ){MONTH} \d\d? \d{{3}}\b)(?P<month>{MONTH}) ?(?:the )?(?P<also>\d\d?){_NTH}(?!\d){NOT_MONEY}"
    rf"(?:{_UNTIL}(?P<day>\d\d?){_NTH}(?!\d){NOT_MONEY})?{YEAR}",
    r"\b(?P<day>\d\d?)(?:st|nd|rd|th)\b(?! week)",
)


@dataclass(frozen=True)
class Days:
    leave: date
    back: date | None = None


@dataclass(frozen=True)
class _Mention:
    at: int
    day: int
    month: int | None
    year: int | None
    swappable: bool = False
    """Written like 03/04, so that the day might be the month."""


def month_number(written: str) -> int:
    return int(written) if written.isdecimal() else _MONTHS.index(written[:3]) + 1


def year_number(written: str | None) -> int | None:
    if not written:
        return None
    return int(written) if len(written) == 4 else 2000 + int(written.lstrip("'"))


def spelled(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def take_days(text: Text, today: date) -> Days | Question | None:
    mentions = _take_mentions(text)
    if mentions:
        # "Friday 12 March" names one day, not two.
        text.take(rf"\b(?:{'|'.join(_WEEKDAYS)})\b")
    else:
        mentions = _take_relative(text, today)
    if not mentions:
        return None
    mentions.sort(key=lambda mention: mention.at)
    first, last = mentions[0], mentions[-1]
    if re.search(
        r"\b(back|home|return|returning|until|till|by|before|after)( on)?( the)? $", text.rest[: first.at]
    ):
        if len(mentions) == 1:
            return Question("dates", "On which day do you want to leave?")
        mentions.reverse()
    if len(mentions) > 2 or " or " in text.rest[first.at : last.at]:
        return Question("dates", "The request names several dates. On which day do you want to leave?")
    return _choose(_with_months(mentions, text), today)


def _take_mentions(text: Text) -> list[_Mention]:
    mentions = []
    for form in _FORMS:
        for match in text.take(form):
            parts, at = match.groupdict(), match.start()
            year = year_number(parts.get("year"))
            if parts.get("either"):
                mentions.append(_Mention(at, int(parts["either"]), int(parts["other"]), year, swappable=True))
                continue
            month = month_number(parts["month"]) if parts.get("month") else None
            days = filter(None, (parts.get("also"), parts["day"]))
            mentions += [_Mention(at, int(day), month, year) for day in days]
    return mentions


def _take_relative(text: Text, today: date) -> list[_Mention]:
    found: list[tuple[int, int]] = []
    for phrase, ahead in (
        ("day after tomorrow", 2),
        ("tomorrow", 1),
        ("today|tonight", 0),
        ("yesterday", -1),
    ):
        found += [(match.start(), ahead) for match in text.take(rf"(?<!from )\b(?:{phrase})\b")]
    span = rf"({COUNT}|\ba) (day|week|fortnight)s?\b"
    for match in text.take(rf"\bin {span}") + text.take(rf"{span} from (?:now|today)"):
        found.append((match.start(), read_count(match[1]) * {"day": 1, "week": 7, "fortnight": 14}[match[2]]))
    found += [(match.start(), 1) for match in text.take(r"\btomorrow\b")]
    # "Friday to Sunday in March" must not become this coming Friday.
    if not re.search(rf"{MONTH}|next (week|month)", text.rest):
        for match in text.take(rf"\b(?:{'|'.join(_WEEKDAYS)})\b"):
            after = found[-1][1] if found else 0
            found.append(
                (match.start(), after + (_WEEKDAYS.index(match[0]) - today.weekday() - after - 1) % 7 + 1)
            )
    days = [(at, today + timedelta(ahead)) for at, ahead in found]
    return [_Mention(at, day.day, day.month, day.year) for at, day in days]


def _with_months(mentions: list[_Mention], text: Text) -> list[_Mention]:
    """Give "the 17th" the month that is named beside it."""
    known = [(mention.month, mention.year) for mention in mentions if mention.month]
    known = known or [
        (month_number(match[1]), year_number(match["year"])) for match in text.take(rf"({MONTH}){YEAR}")
    ]
    month, year = known[0] if known else (None, None)
    return [mention if mention.month else replace(mention, month=month, year=year) for mention in mentions]


def _choose(mentions: list[_Mention], today: date) -> Days | Question:
    swapped = [replace(m, day=m.month or 0, month=m.day) if m.swappable else m for m in mentions]
    readings = [days for days in dict.fromkeys([_resolve(mentions, today), _resolve(swapped, today)]) if days]
    ahead = [days for days in readings if days.leave > today]
    if not readings:
        return Question("dates", f"I cannot find those dates in the calendar. {ASK_WHEN}")
    if not ahead:
        return Question("dates", f"{spelled(readings[0].leave)} is not in the future. {ASK_WHEN}")
    if len(ahead) == 1:
        return ahead[0]
    phrases = [" to ".join(spelled(day) for day in (days.leave, days.back) if day) for days in ahead]
    return Question("dates", "Which date do you mean?", {phrase: phrase for phrase in phrases})


def _resolve(mentions: list[_Mention], today: date) -> Days | None:
    first, last = mentions[0], mentions[-1]
    if first.year is None and last.year is not None:
        # In "28 December to 4 January 2028" the year belongs to January.
        first = replace(first, year=last.year - ((first.month or 0) > (last.month or 0)))
    leave = _next(first, today)
    if leave is None or len(mentions) == 1:
        return Days(leave) if leave else None
    back = _next(last, leave)
    return Days(leave, back) if back else None


def _next(mention: _Mention, after: date) -> date | None:
    """The day itself if it has a year, or else its first occurrence after `after`."""
    for year in [mention.year] if mention.year else range(after.year, after.year + 5):
        try:
            day = date(year, mention.month or 0, mention.day)
        except ValueError:
            continue
        if mention.year or day > after:
            return day
    return None
