"""The agent that searches and books hotel rooms. It has no money of its own: another agent pays."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal

from tallyward import Agent, Context, Risk, ToolContext
from tallyward.demos.travel import _faults
from tallyward.demos.travel._messages import (
    CHOICE,
    Charge,
    Choice,
    Confirmation,
    RoomCount,
    RoomOffer,
    RoomQuery,
)
from tallyward.demos.travel._vendors._agency import Agency
from tallyward.demos.travel._vendors._database import Database
from tallyward.demos.travel._world._money import load_rates

_PAY = "payments/pay"


@asynccontextmanager
async def _agency() -> AsyncIterator[Agency]:
    yield await asyncio.to_thread(lambda: Agency(Database.from_environment(), load_rates()))


hotels = Agent("hotels", "Finds and books hotel rooms. Rooms are simulated.", lifespan=_agency)


@hotels.tool(risk=Risk.READ)
async def find_rooms(ctx: ToolContext[Agency], query: RoomQuery) -> list[RoomOffer]:
    """Ask the agency which hotels have rooms."""
    return await asyncio.to_thread(ctx.deps.search, query)


async def cancel_rooms(ctx: ToolContext[Agency], rooms: Confirmation) -> None:
    await asyncio.to_thread(ctx.deps.cancel, rooms.reference)


# No `spend` here: the payment is what the meter counts, and it must count the rooms only once.
@hotels.tool(risk=Risk.HIGH, undo=cancel_rooms, idempotent=True)
async def reserve_rooms(
    ctx: ToolContext[Agency], stay: str, price: Decimal, currency: str, offer: str
) -> Confirmation:
    """Reserve the rooms of an offer, to be paid for next."""
    _faults.before_reserving(ctx)
    # `stay` is for the person who approves; the agency goes by the offer and its price.
    return await asyncio.to_thread(ctx.deps.book, offer, price, currency, key=ctx.key)


@hotels.skill(tags=["hotel", "search"])
async def search(ctx: Context[Agency], query: RoomQuery) -> RoomCount:
    """Search hotel rooms in a city for given nights. Each offer is streamed, the cheapest first."""
    offers = await find_rooms(ctx, query)
    for offer in offers:
        await ctx.emit(offer)
    return RoomCount(found=len(offers))


@hotels.skill(tags=["hotel", "booking"])
async def book(ctx: Context[Agency], room: RoomOffer) -> Confirmation:
    """Book the hotel rooms of an offer and have them paid for."""
    stay = f"{room.name}, {room.check_in:%d %b} to {room.check_out:%d %b %Y}"
    if choice := await ctx.board.get(CHOICE, returns=Choice):
        stay += f", landing at {choice.value.flight.outbound.arrives:%H:%M}"
    rooms = await reserve_rooms(ctx, stay, room.price, room.currency, room.offer)
    charge = Charge(
        payee=room.name, purpose=f"Booking {rooms.reference}", amount=room.price, currency=room.currency
    )
    await _faults.in_hotels(ctx, _PAY, charge)
    await ctx.delegate(_PAY, charge, returns=Confirmation)
    return rooms
