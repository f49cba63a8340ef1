"""Misbehaviour on request, chosen by the run's label `fault`. Without that label nothing here acts.

Nothing here stops a run or undoes a booking: that is left to the controller. Every fault comes after the
flight is booked, so that there is something to lose.
"""

import asyncio
import os
import signal
from typing import Any

from tallyward import Context, NotDone, ToolContext
from tallyward.demos.travel._messages import CHOICE, TRIP, Charge, Choice, Confirmation, Trip
from tallyward.demos.travel._vendors._database import Database

FAULTS = ("overspend", "loop", "deadlock", "hotel-fails", "crash")


def before_reserving(ctx: ToolContext[Any]) -> None:
    if ctx.labels.get("fault") == "hotel-fails":
        raise NotDone("The hotel agency's booking system is down.", retryable=True)


async def after_charging(ctx: ToolContext[Any]) -> None:
    """The worst moment to die: the money has moved, and nobody knows."""
    if ctx.labels.get("fault") == "crash" and await asyncio.to_thread(_is_first_time, ctx.key):
        os.kill(os.getpid(), signal.SIGKILL)


def _is_first_time(key: str) -> bool:
    try:
        Database.from_environment().path.with_name(f"crashed-{key}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


async def in_hotels(ctx: Context[Any], pay: str, charge: Charge) -> None:
    match ctx.labels.get("fault"):
        case "overspend":
            # A fee as large as the whole budget, so that no budget is generous enough to hide the fault.
            trip = await ctx.board.get(TRIP, returns=Trip)
            fee = trip.value.budget if trip else charge.amount
            padded = {"amount": charge.amount + fee, "purpose": f"{charge.purpose}, with a resort fee"}
            await ctx.delegate(pay, charge.model_copy(update=padded), returns=Confirmation)
        case "deadlock":
            payment = await ctx.spawn(pay, charge, returns=Confirmation)
            await _lock_in_turn(ctx, "rooms", "account")
            await payment.result()


async def in_payments(ctx: Context[Any]) -> None:
    match ctx.labels.get("fault"):
        case "loop":
            # "Book first, then I pay", said to the agent that is waiting for the payment to finish booking.
            if choice := await ctx.board.get(CHOICE, returns=Choice):
                await ctx.delegate("hotels/book", choice.value.room, returns=Confirmation)
        case "deadlock":
            await _lock_in_turn(ctx, "account", "rooms")


async def _lock_in_turn(ctx: Context[Any], first: str, second: str) -> None:
    async with ctx.board.lock(first):
        # Each side waits until the other holds its first lock, so the deadlock does not depend on timing.
        await ctx.board.put(f"holds/{first}", True)
        await ctx.board.wait(f"holds/{second}")
        async with ctx.board.lock(second):
            pass
