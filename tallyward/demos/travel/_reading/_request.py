"""A request and the answers so far, read into a trip or into the next question."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from decimal import ROUND_DOWN

from tallyward import InvalidInput
from tallyward.demos.travel._messages import Place, Trip, Wishes
from tallyward.demos.travel._reading._budget import Amount, take_budget
from tallyward.demos.travel._reading._dates import ASK_WHEN, Days, take_days
from tallyward.demos.travel._reading._length import Length, take_length
from tallyward.demos.travel._reading._party import take_travellers
from tallyward.demos.travel._reading._periods import Period, take_period
from tallyward.demos.travel._reading._route import ASK, take_route
from tallyward.demos.travel._reading._schedule import schedule
from tallyward.demos.travel._reading._text import Question, Text, Topic, is_yes
from tallyward.demos.travel._reading._wishes import take_ignored, take_scope, take_wishes
from tallyward.demos.travel._world._airports import kilometres
from tallyward.demos.travel._world._atlas import Atlas
from tallyward.demos.travel._world._money import Rates, rounded

MAX_CHARACTERS = 2000
_SHORTEST_FLIGHT_KM = 80


@dataclass(frozen=True)
class _Draft:
    """What a text says. The fields that can be asked about are named for their `Topic`."""

    scope: Question | None
    origin: Place | Question | None
    destination: Place | Question | None
    dates: Days | Period | Question | None
    length: Length | Question | None
    travellers: int | Question | None
    amount: Amount | Question | None
    currency: str | Question | None
    wishes: Wishes
    ignored: tuple[str, ...]


def read_request(
    request: str, answers: Sequence[str], today: date, atlas: Atlas, rates: Rates
) -> Trip | Question:
    """Each answer is to the question that this function gave for the answers before it."""
    draft = _read(request, None, today, atlas)
    for answer in answers:
        question = _complete(draft, today, rates)
        if not isinstance(question, Question):
            break
        if question.topic == "scope" and answer.strip().lower().rstrip(".") in ("n", "no"):
            raise InvalidInput("This planner only books return flights with a hotel. Nothing was booked.")
        draft = _merge(
            draft, _read(question.understand(answer), question.topic, today, atlas), question.topic
        )
        if question.topic == "scope" and is_yes(answer):
            draft = replace(draft, scope=None)
    return _complete(draft, today, rates)


def _read(written: str, asked: Topic | None, today: date, atlas: Atlas) -> _Draft:
    if len(written) > MAX_CHARACTERS:
        raise InvalidInput(
            f"A request or an answer can have at most {MAX_CHARACTERS:,} characters, not {len(written):,}.",
            suggestion="Say where from, where to, when, for how long and for how much.",
        )
    # The order matters: each reader takes its numbers and words out of the way of those below it.
    text = Text(written)
    ignored, scope, wishes = take_ignored(text), take_scope(text), take_wishes(text)
    length = take_length(text, asked)
    dates = take_days(text, today) or take_period(text, today)
    travellers = take_travellers(text, asked)
    amount, currency = take_budget(text, asked)
    origin, destination = take_route(text, atlas, asked)
    return _Draft(scope, origin, destination, dates, length, travellers, amount, currency, wishes, ignored)


def _merge(draft: _Draft, answer: _Draft, asked: Topic) -> _Draft:
    """An answer may say more than was asked, but its stray words must not unsettle what is settled."""
    changes = {
        field.name: value
        for field in fields(_Draft)
        if (value := getattr(answer, field.name))
        and (field.name == asked or not isinstance(value, Question) or getattr(draft, field.name) is None)
    }
    changes["wishes"] = draft.wishes.model_copy(update=answer.wishes.model_dump(exclude_defaults=True))
    changes["ignored"] = tuple(dict.fromkeys(draft.ignored + answer.ignored))
    if asked == "dates" and isinstance(answer.dates, Days) and answer.dates.back and not answer.length:
        # A doubt about the length is over once both dates are given.
        changes["length"] = None if isinstance(draft.length, Question) else draft.length
    return replace(draft, **changes)


def _complete(draft: _Draft, today: date, rates: Rates) -> Trip | Question:
    origin, destination, amount, currency = draft.origin, draft.destination, draft.amount, draft.currency
    if draft.scope:
        return draft.scope
    if not isinstance(destination, Place):
        return destination or Question("destination", ASK["destination"])
    if not isinstance(origin, Place):
        return origin or Question("origin", ASK["origin"])
    if kilometres(origin, destination) < _SHORTEST_FLIGHT_KM:
        return Question(
            "destination", f"No flight goes from {origin.name} to {destination.name}. {ASK['destination']}"
        )
    if not isinstance(draft.dates, Days | Period):
        return draft.dates or Question("dates", ASK_WHEN)
    if isinstance(draft.length, Question):
        return draft.length
    if isinstance(dates := schedule(draft.dates, draft.length, today), Question):
        return dates
    if isinstance(travellers := draft.travellers or 1, Question):
        return travellers
    if not isinstance(amount, Amount):
        return amount or Question("amount", "What may the whole trip cost? For example: 1500 EUR.")
    if not isinstance(currency, str):
        return currency or Question(
            "currency", f"Which currency is the {amount.value:,f} in? For example: EUR."
        )
    if currency not in rates:
        return Question(
            "amount", f"I have no rate for {currency}. What is the budget in one of {', '.join(rates)}?"
        )
    return Trip(
        origin=origin,
        destination=destination,
        dates=dates,
        travellers=travellers,
        budget=rounded(amount.value * (travellers if amount.per_person else 1), currency, ROUND_DOWN),
        currency=currency,
        wishes=draft.wishes,
        ignored=draft.ignored,
    )
