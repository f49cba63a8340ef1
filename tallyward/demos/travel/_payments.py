"""The agent that pays."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal

from tallyward import Agent, Context, Risk, ToolContext
from tallyward.demos.travel import _faults
from tallyward.demos.travel._messages import Charge, Confirmation
from tallyward.demos.travel._vendors._bank import Bank
from tallyward.demos.travel._vendors._database import Database


@asynccontextmanager
async def _bank() -> AsyncIterator[Bank]:
    yield Bank(Database.from_environment())


payments = Agent(
    "payments", "Pays bills from the traveller's account. The bank is simulated.", lifespan=_bank
)


async def refund(ctx: ToolContext[Bank], receipt: Confirmation) -> None:
    await asyncio.to_thread(ctx.deps.refund, receipt.reference)


@payments.tool(
    risk=Risk.HIGH,
    undo=refund,
    idempotent=True,
    spend=lambda payee, purpose, amount, currency: {currency: amount},
)
async def charge_card(
    ctx: ToolContext[Bank], payee: str, purpose: str, amount: Decimal, currency: str
) -> Confirmation:
    """Charge the traveller's card."""
    receipt = await asyncio.to_thread(ctx.deps.charge, payee, amount, currency, key=ctx.key)
    await _faults.after_charging(ctx)
    return receipt


@payments.skill(tags=["payment"])
async def pay(ctx: Context[Bank], charge: Charge) -> Confirmation:
    """Pay an amount to a payee."""
    await _faults.in_payments(ctx)
    return await charge_card(ctx, charge.payee, charge.purpose, charge.amount, charge.currency)
