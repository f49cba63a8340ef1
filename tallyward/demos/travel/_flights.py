"""The agent that searches and books flights."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal

from tallyward import Agent, Context, Risk, ToolContext
from tallyward.demos.travel._messages import Confirmation, FlightOffer, FlightQuery
from tallyward.demos.travel._vendors._airline import Airline
from tallyward.demos.travel._vendors._database import Database
from tallyward.demos.travel._world._airports import load_airports
from tallyward.demos.travel._world._money import load_rates


@asynccontextmanager
async def _airline() -> AsyncIterator[Airline]:
    yield await asyncio.to_thread(lambda: Airline(Database.from_environment(), load_airports(), load_rates()))


flights = Agent("flights", "Finds and books return flights. Fares are simulated.", lifespan=_airline)


@flights.tool(risk=Risk.READ)
async def find_fares(ctx: ToolContext[Airline], query: FlightQuery) -> list[FlightOffer]:
    """Ask the airline for its cheapest fares."""
    return await asyncio.to_thread(ctx.deps.search, query)


async def cancel_tickets(ctx: ToolContext[Airline], tickets: Confirmation) -> None:
    await asyncio.to_thread(ctx.deps.cancel, tickets.reference)


@flights.tool(
    risk=Risk.HIGH,
    undo=cancel_tickets,
    idempotent=True,
    spend=lambda journey, price, currency, offer: {currency: price},
)
async def buy_tickets(
    ctx: ToolContext[Airline], journey: str, price: Decimal, currency: str, offer: str
) -> Confirmation:
    """Buy the tickets of an offer."""
    # `journey` is for the person who approves; the airline goes by the offer and its price.
    return await asyncio.to_thread(ctx.deps.book, offer, price, currency, key=ctx.key)


@flights.skill(tags=["flight", "search"])
async def search(ctx: Context[Airline], query: FlightQuery) -> list[FlightOffer]:
    """Search return flights between airports on given days, the cheapest first."""
    return await find_fares(ctx, query)


@flights.skill(tags=["flight", "booking"])
async def book(ctx: Context[Airline], flight: FlightOffer) -> Confirmation:
    """Book and pay for the tickets of a flight offer."""
    out, back = flight.outbound, flight.inbound
    journey = (
        f"{out.origin} to {out.destination} on {out.departs:%d %b %Y}, "
        f"back on {back.departs:%d %b %Y}, for {flight.travellers}"
    )
    return await buy_tickets(ctx, journey, flight.price, flight.currency, flight.offer)
