"""Booking the chosen trip, though an offer may expire or sell out while a person makes up their mind.

Nothing here cancels anything. If the planner gives up, the controller undoes what was booked.
"""

from typing import Any

from tallyward import Context, Match, NotDone
from tallyward.demos.travel._messages import Choice, Confirmation, FlightOffer, RoomOffer, Trip
from tallyward.demos.travel._planning._search import choose_trip, find_flights
from tallyward.demos.travel._planning._team import Team
from tallyward.demos.travel._world._money import written

_MOST_LOST_OFFERS = 4


async def book_trip(ctx: Context[Any], team: Team, trip: Trip) -> tuple[Choice, Confirmation, Confirmation]:
    """What was booked in the end, with the confirmations of its tickets and its rooms."""
    shortlist: list[FlightOffer] = []
    tickets: Confirmation | None = None
    for _ in range(_MOST_LOST_OFFERS):
        if tickets is None:
            shortlist = await find_flights(ctx, team, trip)
        choice = await choose_trip(ctx, team, trip, shortlist)
        tickets = tickets or await _book(ctx, team.book_flight, choice.flight, "the flights")
        if tickets is None:
            continue
        # From here on the flights are kept, and only other rooms for the same nights will do.
        shortlist = [choice.flight]
        if rooms := await _book(ctx, team.book_room, choice.room, choice.room.name):
            return choice, tickets, rooms
    raise NotDone(
        f"{_MOST_LOST_OFFERS} offers expired or sold out before they could be booked. Nothing stays booked.",
        suggestion="Ask again, and approve sooner.",
    )


async def _book(
    ctx: Context[Any], target: Match, offer: FlightOffer | RoomOffer, what: str
) -> Confirmation | None:
    """None if the offer is gone."""

    def is_as_quoted(booked: Confirmation) -> bool:
        return (booked.amount, booked.currency) == (offer.price, offer.currency)

    await ctx.emit(f"Booking {what} for {written(offer.price, offer.currency)}.")
    try:
        return await ctx.delegate(target, offer, returns=Confirmation, check=is_as_quoted)
    except NotDone as error:
        if error.facts.get("reason") not in ("expired", "sold_out"):
            raise
        await ctx.emit(f"Could not book {what}. {error.message}")
        return None
