"""From when and how long to the days on which flights may leave."""

from datetime import date, timedelta

from tallyward.demos.travel._messages import MAX_NIGHTS, Dates
from tallyward.demos.travel._reading._dates import ASK_WHEN, Days, spelled
from tallyward.demos.travel._reading._length import Length
from tallyward.demos.travel._reading._periods import Period
from tallyward.demos.travel._reading._text import Question

_YEARS_ON_SALE = 5
_FIRST_FEW = 3


def schedule(when: Days | Period, length: Length | None, today: date) -> Dates | Question:
    first = when.leave if isinstance(when, Days) else when.first
    if first.year > today.year + _YEARS_ON_SALE:
        return Question("dates", f"Flights are not on sale for {first.year} yet. {ASK_WHEN}")
    if isinstance(when, Days) and when.back:
        return _between(when.leave, when.back, length, today)
    if length is None:
        return Question("length", "How many days should the trip last?")
    if isinstance(when, Days):
        return Dates(leave_on=(when.leave,), nights=length.nights)
    return _within(when, length, today)


def _between(leave: date, back: date, length: Length | None, today: date) -> Dates | Question:
    span = (back - leave).days
    shown = f"{spelled(leave)} to {spelled(back)}"
    # "5 days between 1 and 20 March" is a stretch to choose from, not a trip of 19 nights.
    if length and length.nights + 1 < span <= 365:
        return _within(Period(leave, back), length, today)
    if not 1 <= span <= MAX_NIGHTS:
        return Question("dates", f"{shown} is not a stay of 1 to {MAX_NIGHTS} nights. What are your dates?")
    if length and length.nights > span and length.weekday is None:
        options = {shown: f"{span} nights", f"{length.nights + 1} days from {spelled(leave)}": spelled(leave)}
        return Question("dates", "The dates and the length disagree. Which is right?", options)
    return Dates(leave_on=(leave,), return_on=back)


def _within(period: Period, length: Length, today: date, weekday: int | None = None) -> Dates | Question:
    weekday = next((day for day in (weekday, period.weekday, length.weekday) if day is not None), None)
    days = [period.first + timedelta(n) for n in range((period.last - period.first).days + 1)]
    ahead = [day for day in days if day > today and weekday in (None, day.weekday())]
    # One day is left over for a flight that lands the next morning.
    fitting = [day for day in ahead if (period.last - day).days > length.nights]
    if not fitting and period.again and period.first <= today:
        return _within(period.again, length, today, weekday)
    if not ahead:
        return Question("dates", f"It is too late to leave by {spelled(period.last)} as you ask. {ASK_WHEN}")
    # A trip longer than its period begins early in it.
    return Dates(leave_on=tuple(fitting or ahead[:_FIRST_FEW]), nights=length.nights)
