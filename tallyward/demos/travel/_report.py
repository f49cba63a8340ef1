"""A booked trip as plain text."""

from collections.abc import Mapping
from typing import Any

from tallyward.demos.travel._messages import Leg
from tallyward.demos.travel._planning._outcome import BookedHotel, BookedTrip
from tallyward.demos.travel._planning._wording import counted
from tallyward.demos.travel._world._money import written


def report(output: Mapping[str, Any]) -> str:
    """Render the `output` of a successful run of the planner."""
    trip = BookedTrip.model_validate(output)
    flight, hotel, currency = trip.flight, trip.hotel, trip.currency
    lines = [
        f"{trip.origin} to {trip.destination}: {counted(len(trip.itinerary), 'day')} "
        f"for {counted(trip.travellers, 'traveller')}",
        "",
        f"Flights: reference {flight.reference}, {written(flight.price, currency)} (local times)",
        f"  {_leg(flight)}",
        f"  {_leg(flight.back)}",
        "",
        f"Hotel: reference {hotel.reference}, {written(hotel.price, currency)}",
        f"  {_house(hotel)}",
        f"  {hotel.check_in:%a %d %b} to {hotel.check_out:%a %d %b %Y}, "
        f"{counted(hotel.nights, 'night')}, {counted(hotel.rooms, 'room')}",
        "",
        "Itinerary",
        *(f"  Day {day.day:<2} {day.date:%a %d %b}  {day.plan}" for day in trip.itinerary),
        "",
        f"Total {written(trip.total, currency)} of {written(trip.budget, currency)}; "
        f"{written(trip.left, currency)} left.",
    ]
    if trip.not_arranged:
        lines.append(f"Not arranged: {', '.join(trip.not_arranged)}.")
    if trip.simulated:
        lines.append("Fares and rooms are simulated. Airports, distances and time zones are real.")
    return "\n".join(lines)


def _leg(leg: Leg) -> str:
    stops = counted(leg.stops, "stop") if leg.stops else "direct"
    return (
        f"{leg.number}  {leg.origin} {leg.departs:%a %d %b %H:%M} -> "
        f"{leg.destination} {leg.arrives:%a %d %b %H:%M}, {stops}, {leg.kilometres:,} km"
    )


def _house(hotel: BookedHotel) -> str:
    extras = [
        extra for extra, has in (("central", hotel.central), ("with breakfast", hotel.breakfast)) if has
    ]
    return ", ".join([hotel.name, counted(hotel.stars, "star"), *extras])
