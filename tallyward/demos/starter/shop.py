"""Two agents: a buyer that finds a store by its card, and a store that takes pretend orders.

Start them with `tallyward up`, then try:

    tallyward run buyer coffee                  # asks you before it spends
    tallyward run buyer coffee --budget EUR=5   # is refused, and spends nothing
"""

from decimal import Decimal

from pydantic import BaseModel

from tallyward import Agent, Context, NoAgent, Risk, ToolContext

PRICES = {"coffee": Decimal("12.50"), "tea": Decimal("7.90")}
OTHER = Decimal("9.99")

buyer = Agent("buyer", "Buys things for people.")
store = Agent("store", "Sells groceries.")


class Receipt(BaseModel):
    reference: str
    item: str
    price: Decimal


async def refund(ctx: ToolContext, receipt: Receipt) -> None:
    """Runs if the run fails or is canceled after the order was placed."""
    print(f"Refunded {receipt.reference}", flush=True)


@store.tool(risk=Risk.HIGH, undo=refund, idempotent=True, spend=lambda item, price: {"EUR": price})
async def place_order(ctx: ToolContext, item: str, price: Decimal) -> Receipt:
    # Give a real vendor ctx.key as the idempotency key: it is the same on every try.
    return Receipt(reference=f"ORDER-{ctx.key[:6].upper()}", item=item, price=price)


@store.skill(tags=["shopping"])
async def sell(ctx: Context, item: str) -> Receipt:
    """Sell one item, such as coffee or tea."""
    return await place_order(ctx, item, PRICES.get(item.lower(), OTHER))


@buyer.skill
async def buy(ctx: Context, item: str) -> str:
    """Buy an item from whoever sells it."""
    stores = await ctx.discover(item, tags=["shopping"])
    if not stores:
        raise NoAgent("No agent has a skill tagged 'shopping'.")
    receipt = await ctx.delegate(stores[0], item, returns=Receipt)
    return f"Bought {receipt.item} for EUR {receipt.price} ({receipt.reference})."
