"""The planner's output: what was booked, day by day, and the money left."""

import datetime
from decimal import Decimal

from tallyward.demos.travel._messages import Choice, Confirmation, Leg, Message, Trip

_IDEAS = (
    "Walk the centre of {city} and get your bearings.",
    "Visit a museum, and a market for lunch.",
    "Take a day trip out of {city}.",
    "Spend the day in parks and cafés.",
    "Explore a neighbourhood away from the sights.",
    "Free day in {city}.",
)


class BookedFlight(Leg):
    """The flight out, with the flight home and the price of both for the whole party."""

    reference: str
    price: Decimal
    back: Leg


class BookedHotel(Message):
    reference: str
    name: str
    stars: int
    breakfast: bool
    central: bool
    check_in: datetime.date
    check_out: datetime.date
    nights: int
    rooms: int
    price: Decimal


class Day(Message):
    day: int
    date: datetime.date
    plan: str


class BookedTrip(Message):
    origin: str
    destination: str
    travellers: int
    flight: BookedFlight
    hotel: BookedHotel
    itinerary: list[Day]
    """One entry for each day at the destination, from landing to leaving."""
    total: Decimal
    currency: str
    budget: Decimal
    left: Decimal
    not_arranged: tuple[str, ...]
    """Wishes that no vendor models."""
    simulated: bool
    """Fares and rooms are not real."""


def write_up(trip: Trip, choice: Choice, tickets: Confirmation, rooms: Confirmation) -> BookedTrip:
    flight, room = choice.flight, choice.room
    return BookedTrip(
        origin=trip.origin.label,
        destination=trip.destination.label,
        travellers=trip.travellers,
        flight=BookedFlight(
            **dict(flight.outbound), reference=tickets.reference, price=flight.price, back=flight.inbound
        ),
        hotel=BookedHotel(
            **room.model_dump(exclude={"offer", "currency"}),
            reference=rooms.reference,
            nights=(room.check_out - room.check_in).days,
        ),
        itinerary=_itinerary(trip, choice),
        total=choice.total,
        currency=trip.currency,
        budget=trip.budget,
        left=trip.budget - choice.total,
        not_arranged=trip.ignored,
        simulated=True,
    )


def _itinerary(trip: Trip, choice: Choice) -> list[Day]:
    out, back, room = choice.flight.outbound, choice.flight.inbound, choice.room
    whole_days = (room.check_out - room.check_in).days - 1
    plans = [
        f"Land at {out.destination} at {out.arrives:%H:%M} and check in at {room.name}.",
        *(_IDEAS[n % len(_IDEAS)].format(city=trip.destination.name) for n in range(whole_days)),
        f"Check out and fly home from {back.origin} at {back.departs:%H:%M}.",
    ]
    return [
        Day(day=n + 1, date=room.check_in + datetime.timedelta(n), plan=plan) for n, plan in enumerate(plans)
    ]
