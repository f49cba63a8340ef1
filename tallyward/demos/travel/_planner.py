"""The agent that turns a request into a booked trip. It knows no other agent by name."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import date
from functools import partial

from tallyward import Agent, Budget, Context, Risk, ToolContext
from tallyward.demos.travel._messages import TRIP, Trip
from tallyward.demos.travel._planning._booking import book_trip
from tallyward.demos.travel._planning._outcome import BookedTrip, write_up
from tallyward.demos.travel._planning._team import find_team
from tallyward.demos.travel._planning._wording import describe_trip
from tallyward.demos.travel._reading import Question, read_request
from tallyward.demos.travel._world._atlas import load_atlas
from tallyward.demos.travel._world._money import load_rates

Reader = Callable[[str, Sequence[str], date], Trip | Question]


@asynccontextmanager
async def _reader() -> AsyncIterator[Reader]:
    yield await asyncio.to_thread(lambda: partial(read_request, atlas=load_atlas(), rates=load_rates()))


planner = Agent("planner", "Plans and books a whole trip from a request in plain words.", lifespan=_reader)


# A tool, so that the reading is journaled: a replay on newer airport data must not see another trip.
@planner.tool(risk=Risk.PURE)
async def read(ctx: ToolContext[Reader], request: str, answers: list[str], today: date) -> Trip | str:
    """Read a request into a trip, or into the question that has to be answered first."""
    reading = await asyncio.to_thread(ctx.deps, request, answers, today)
    return reading if isinstance(reading, Trip) else str(reading)


@planner.skill(tags=["travel", "itinerary"])
async def plan(ctx: Context[Reader], request: str) -> BookedTrip:
    """Plan and book a trip from a request such as "A week in Rome in May from Oslo, €900"."""
    trip = await _understand(ctx, request)
    await ctx.emit(f"Split the request: {describe_trip(trip)}.")
    await ctx.limit(Budget(meters={trip.currency: trip.budget}))
    await ctx.board.put(TRIP, trip)
    team = await find_team(ctx)
    choice, tickets, rooms = await book_trip(ctx, team, trip)
    await ctx.emit("Writing up the bookings and the itinerary.")
    return write_up(trip, choice, tickets, rooms)


async def _understand(ctx: Context[Reader], request: str) -> Trip:
    answers: list[str] = []
    today = (await ctx.now()).date()
    while isinstance(reading := await read(ctx, request, answers, today), str):
        answers = [*answers, await ctx.ask(reading, returns=str)]
    return reading
