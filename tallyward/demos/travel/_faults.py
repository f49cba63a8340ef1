"""Misbehaviour on request, chosen by the run's label `fault`. Without that label nothing here acts.

No error is raised here. The agents do the wrong thing, and it is the controller that stops them. Every fault
comes after the flight is booked and the rooms are reserved, so that there is something to undo.
"""

from typing import Any

from tallyward import Context
from tallyward.demos.travel._messages import CHOICE, TRIP, Charge, Choice, Confirmation, Trip

FAULTS = ("overspend", "loop", "deadlock")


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
