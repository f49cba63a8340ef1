"""The program that wrote the stored journals. It stands for users' code, so it must never change."""

import asyncio
from decimal import Decimal

from pydantic import BaseModel

from tallyward import Agent, Budget, Conflict, Risk

shop = Agent("shop", "Sells things.")
log = []
"""What reached the vendor, each with its key."""
broken = set()


class Order(BaseModel):
    thing: str
    price: Decimal
    extras: frozenset[str] = frozenset()


async def take_back(ctx, thing):
    await _reach(f"undo {thing}", ctx.key)


async def _reach(line, key):
    log.append([line, key])
    if line in broken:
        await asyncio.Event().wait()


@shop.tool(risk=Risk.REVERSIBLE, undo=take_back, idempotent=True, spend=lambda order: {"EUR": order.price})
async def hold(ctx, order: Order) -> str:
    await _reach(f"hold {order.thing}", ctx.key)
    return order.thing


@shop.tool(risk=Risk.HIGH, undo=take_back, spend=lambda order: {"EUR": order.price})
async def pay(ctx, order: Order) -> str:
    await _reach(f"pay {order.thing}", ctx.key)
    return order.thing


@shop.skill
async def buy(ctx, thing: str) -> str:
    order = Order(thing=thing, price=Decimal("19.90"), extras=frozenset({"wrapped", "insured"}))
    await ctx.emit(await hold(ctx, order))
    if thing.startswith("paid"):
        await pay(ctx, order)
    if thing.startswith("broken"):
        raise ValueError("It is broken.")
    return thing


@shop.skill
async def resell(ctx, thing: str) -> str:
    return await ctx.delegate(buy, thing, budget=Budget(steps=5))


@shop.skill
async def everything(ctx) -> list:
    await ctx.limit(Budget(meters={"EUR": 100}))
    seen = [
        ctx.random.random(),
        str(await ctx.now()),
        [match.skill for match in await ctx.discover("resell")],
    ]
    seen.append(await ctx.step("think", lambda: "a thought", {"tokens": 7}))
    kept, dropped = await ctx.spawn(buy, "kept"), await ctx.spawn(buy, "dropped")
    seen.append([item async for item in dropped.stream(str)])
    await ctx.wait([kept], need=1)
    await dropped.undo()
    await asyncio.gather(ctx.board.put("a", {"é": 1}), ctx.board.append("b", 2), ctx.sleep(0))
    try:
        await ctx.board.put("a", 2, expect=0)
    except Conflict:
        seen.append([entry.value for entry in await ctx.board.entries()])
    seen.append((await ctx.board.wait("a")).version)
    async with ctx.shared("depot").lock("stock"):
        await ctx.shared("depot").append("seen", seen)
        answer = await ctx.ask("How many?", returns=int)
    return [seen == (await ctx.shared("depot").get("seen")).value[0], answer]
