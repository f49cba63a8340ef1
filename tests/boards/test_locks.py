"""Locks on a named board: one holder among all runs, through restarts, and never for longer than its task."""

import asyncio

import pytest

from tallyward import Budget, Handoff
from tests.boards.office import in_virtual_time, open_office
from tests.rules.helpers import Vendor, forever, output_of

ENDINGS = {
    "returns without releasing": "success",
    "returns while a branch holds it": "success",
    "raises": "failure",
    "hands off": "handoff",
    "is canceled": "canceled",
    "runs out of time": "budget",
    "runs out of steps": "budget",
    "is a deadlock's victim": "failure",
    "is abandoned by its parent": "canceled",
    "loses its parent": "canceled",
}


@pytest.fixture
def rival(shop):
    @shop.skill
    async def rival(ctx, name: str):
        async with ctx.shared("depot").lock("till"):
            await ctx.shared("depot").append("served", name)
            await ctx.sleep(1)

    return rival


async def start(office, skill, input=None, **options):
    run = await office.client.start(skill, input, **options)
    await office.settled()
    return run


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("how", ENDINGS)
@in_virtual_time
async def test_a_lock_is_freed_however_its_task_ends(shop, rival, how, restart):
    vendor, never_released = Vendor(shop), []

    async def hold(lock):
        async with lock:
            await forever()

    @shop.skill
    async def holder(ctx):
        lock = ctx.shared("depot").lock("till")
        if how == "returns while a branch holds it":
            never_released.append(asyncio.create_task(hold(lock)))
        else:
            never_released.append(lock)
            await lock.__aenter__()
        await ctx.shared("gates").wait("go")
        match how:
            case "raises":
                raise RuntimeError
            case "hands off":
                raise Handoff("Too hard.")
            case "runs out of steps":
                await vendor.book(ctx, "room")
            case "is a deadlock's victim":
                await ctx.board.wait("never")
            case _ if not how.startswith("returns"):
                await forever()

    @shop.skill
    async def parent(ctx):
        await ctx.spawn(holder)
        await ctx.shared("gates").wait("go")
        if how == "loses its parent":
            raise RuntimeError

    async with open_office(shop) as office:
        client = office.client
        first = await start(
            office, parent if "parent" in how else holder, budget=Budget(time=30, steps=int("parent" in how))
        )
        second = await start(office, rival, "next")
        if restart:
            await office.restart()
            await office.settled()
        [waiting] = (await client.get(second)).tasks
        assert "lock 'till' on board 'depot', held by shop/holder" in waiting.waiting_on[0]
        await (client.cancel(first) if how == "is canceled" else office.put("gates", "go"))
        output_of(await client.wait(second))
        assert (await client.get(first)).tasks[-1].stop == ENDINGS[how]


@in_virtual_time
async def test_runs_get_a_lock_in_the_order_they_asked_through_restarts_and_one_that_leaves_is_passed_over(
    shop, rival
):
    @shop.skill
    async def late(ctx, name: str):
        await ctx.shared("gates").wait(name)
        await ctx.delegate(rival, name)

    @shop.skill
    async def holder(ctx):
        async with ctx.shared("depot").lock("till"):
            await ctx.shared("gates").wait("go")

    async with open_office(shop) as office:
        runs = {name: await start(office, late, name) for name in "abcd"}
        await start(office, holder)
        for name in "cadb":
            await office.put("gates", name)
            await office.restart()
            await office.settled()
        await office.client.cancel(runs.pop("d"))
        await office.put("gates", "go")
        await office.settled()
        await office.restart()
        for run in runs.values():
            output_of(await office.client.wait(run))
        assert (await office.read("entry", "depot", "served"))["value"] == list("cab")
