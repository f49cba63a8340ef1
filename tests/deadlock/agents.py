"""Agents for the deadlock tests that run in real processes."""

from tallyward import Agent

clerk = Agent("clerk", "Takes locks and waits for keys.")
flights = Agent("flights", "Has one desk.", max_open_tasks=1)
hotels = Agent("hotels", "Has one desk.", max_open_tasks=1)


async def gate(ctx, name):
    await ctx.shared("gates").wait(name)


@clerk.skill
async def cross(ctx, plan: tuple[str, str, str]):
    mine, theirs, when = plan
    async with ctx.shared("depot").lock(mine):
        await gate(ctx, when)
        async with ctx.shared("depot").lock(theirs):
            pass


@clerk.skill
async def forget(ctx):
    await gate(ctx, "last")


@clerk.skill
async def hope(ctx):
    await ctx.spawn(forget)
    await ctx.board.wait("quote")


@flights.skill
async def fly(ctx, when: str):
    if when:
        await gate(ctx, when)
        await ctx.delegate("hotels", "")


@hotels.skill
async def stay(ctx, when: str):
    if when:
        await gate(ctx, when)
        await ctx.delegate("flights", "")
