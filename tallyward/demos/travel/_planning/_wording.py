"""Trips and choices in words."""

from datetime import date

from tallyward.demos.travel._messages import Choice, Trip, Wishes
from tallyward.demos.travel._world._money import written


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def describe_trip(trip: Trip) -> str:
    first, last = trip.dates.leave_on[0], trip.dates.leave_on[-1]
    leaving = f"on {_day(first)}" if first == last else f"between {_day(first)} and {_day(last)}"
    ending = (
        f"back on {_day(trip.dates.return_on)}"
        if trip.dates.return_on
        else counted(trip.dates.nights or 0, "night")
    )
    parts = [
        f"flights from {trip.origin.label} and a hotel in {trip.destination.label}",
        f"leaving {leaving}, {ending}",
        ", ".join([counted(trip.travellers, "traveller"), *_wished(trip.wishes)]),
        f"at most {written(trip.budget, trip.currency)}",
    ]
    if trip.ignored:
        parts.append(f"I cannot arrange: {', '.join(trip.ignored)}")
    return "; ".join(parts)


def describe_choice(choice: Choice) -> str:
    flight, room = choice.flight, choice.room
    nights = counted((room.check_out - room.check_in).days, "night")
    return f"flights {written(flight.price, flight.currency)}, {nights} {written(room.price, room.currency)}"


def _wished(wishes: Wishes) -> list[str]:
    named = {
        "direct flights": wishes.direct,
        f"{wishes.stars} stars or more": wishes.stars,
        "breakfast": wishes.breakfast,
        "central": wishes.central,
    }
    return [name for name, wanted in named.items() if wanted]


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
