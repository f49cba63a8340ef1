"""Searching flights, then rooms for the nights that each flight leaves, and choosing among them."""

from typing import Any

from tallyward import BudgetExhausted, CheckFailed, Context
from tallyward.demos.travel._messages import (
    CHOICE,
    Choice,
    FlightOffer,
    FlightQuery,
    RoomCount,
    RoomOffer,
    RoomQuery,
    Trip,
)
from tallyward.demos.travel._planning._checks import flight_fits, room_fits
from tallyward.demos.travel._planning._team import Team
from tallyward.demos.travel._planning._wording import counted, describe_choice
from tallyward.demos.travel._world._money import written

_SHORTLIST = 3
"""Rooms are searched for this many flights, because the cheapest flight may fall on dear nights."""


async def find_flights(ctx: Context[Any], team: Team, trip: Trip) -> list[FlightOffer]:
    await ctx.emit(f"Searching flights from {trip.origin.name} to {trip.destination.name}.")
    query = FlightQuery(
        origins=trip.origin.airports,
        destinations=trip.destination.airports,
        dates=trip.dates,
        travellers=trip.travellers,
        direct=trip.wishes.direct,
        currency=trip.currency,
    )
    offers = await ctx.delegate(team.search_flights, query, returns=list[FlightOffer])
    if not (fitting := [offer for offer in offers if flight_fits(offer, trip)]):
        kind = "direct flights" if trip.wishes.direct else "flights"
        raise CheckFailed(
            f"There are no {kind} from {trip.origin.name} to {trip.destination.name} for "
            f"{counted(trip.travellers, 'traveller')} on those dates. Nothing was booked.",
            suggestion="Try other dates, or allow a stop." if trip.wishes.direct else "Try other dates.",
        )
    return sorted(fitting, key=lambda offer: offer.price)[:_SHORTLIST]


async def choose_trip(ctx: Context[Any], team: Team, trip: Trip, shortlist: list[FlightOffer]) -> Choice:
    """The cheapest of these flights with rooms, if it is within the budget. It is put on the board."""
    choices = await _add_rooms(ctx, team, trip, shortlist)
    if not choices:
        raise CheckFailed(
            f"No hotel in {trip.destination.name} has rooms as wished on those nights. Nothing stays booked.",
            suggestion="Try other dates, or fewer wishes.",
        )
    choice = min(choices, key=lambda choice: choice.total)
    total, budget = written(choice.total, trip.currency), written(trip.budget, trip.currency)
    if choice.total > trip.budget:
        raise BudgetExhausted(
            f"Nothing fits within {budget}: the cheapest trip costs {total} ({describe_choice(choice)}).",
            suggestion="Nothing is booked. Raise the budget, shorten the trip or try another month.",
            facts={"meter": trip.currency, "limit": str(trip.budget), "cheapest": str(choice.total)},
        )
    await ctx.emit(
        f"Checked {counted(len(choices), 'trip')} for dates, wishes and total: {total} of {budget}."
    )
    await ctx.board.put(CHOICE, choice)
    return choice


async def _add_rooms(ctx: Context[Any], team: Team, trip: Trip, shortlist: list[FlightOffer]) -> list[Choice]:
    landings = ", ".join(f"{flight.stay[0]:%d %b}" for flight in shortlist)
    await ctx.emit(f"Searching hotels in {trip.destination.name} from the day of landing: {landings}.")
    searches = [
        await ctx.spawn(team.search_rooms, _query(trip, flight), returns=RoomCount) for flight in shortlist
    ]
    choices = []
    for flight, search in zip(shortlist, searches, strict=True):
        async for room in search.stream(RoomOffer):
            if room_fits(room, flight, trip):
                choices.append(Choice(flight=flight, room=room))
        await search.result()
    return choices


def _query(trip: Trip, flight: FlightOffer) -> RoomQuery:
    check_in, check_out = flight.stay
    return RoomQuery(
        place=trip.destination,
        check_in=check_in,
        check_out=check_out,
        travellers=trip.travellers,
        wishes=trip.wishes,
        currency=trip.currency,
    )
