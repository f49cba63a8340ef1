"""A run says what each of its waiting tasks waits on."""

import asyncio

import pytest

from tallyward import Agent, Risk
from tests.boards.office import in_virtual_time, open_office
from tests.rules.helpers import Vendor, forever


async def waits(office, run):
    await office.settled()
    return [list(task.waiting_on) for task in (await office.client.get(run)).tasks]


@pytest.mark.parametrize("when", ["on its worker", "unloaded", "after a restart"])
@in_virtual_time
async def test_every_kind_of_wait_is_named(shop, when):
    bank = Agent("bank", "Has one desk.", max_open_tasks=1)

    @bank.skill
    async def nap(ctx):
        await ctx.sleep("10m")

    @shop.tool(risk=Risk.READ, timeout="10m")
    async def look(ctx):
        await forever()

    async def lock(board):
        async with board.lock("till"):
            pass

    async def first_of_two(ctx):
        await ctx.wait([await ctx.spawn(nap), await ctx.spawn(nap)], need=1)

    kinds = {
        "lock": lambda ctx: lock(ctx.board),
        "named lock": lambda ctx: lock(ctx.shared("depot")),
        "key": lambda ctx: ctx.board.wait("news"),
        "named key": lambda ctx: ctx.shared("depot").wait("news"),
        "timeout": lambda ctx: ctx.board.wait("news", timeout="10m"),
        "person": lambda ctx: ctx.ask("Well?"),
        "tool": look,
        "two at once": lambda ctx: asyncio.gather(ctx.sleep("10m"), lock(ctx.board)),
        "first of two": first_of_two,
    }

    @shop.skill
    async def child(ctx, kind: str):
        await kinds[kind](ctx)

    @shop.skill
    async def lead(ctx):
        async with ctx.board.lock("till"), ctx.shared("depot").lock("till"):
            handles = [await ctx.spawn(child, kind) for kind in kinds]
            await handles[5].result()

    async with open_office(shop, bank) as office:
        run = await office.client.start(lead)
        await (asyncio.sleep(60) if when == "unloaded" else office.settled())
        if when == "after a restart":
            await office.restart()
        assert await waits(office, run) == [
            ["shop/child (r1.t7)"],
            ["lock 'till', held by shop/lead (r1.t1)"],
            ["lock 'till' on board 'depot', held by shop/lead (r1.t1)"],
            [
                "key 'news', which shop/lead (r1.t1), shop/child (r1.t2), "
                "shop/child (r1.t3) and 8 more could write"
            ],
            ["key 'news' on board 'depot'"],
            ["key 'news', or its timeout"],
            ["a person: question r1.i1"],
            ["the tool look"],
            ["a timer", "lock 'till', held by shop/lead (r1.t1)"],
            ["1 of bank/nap (r1.t11), bank/nap (r1.t12)"],
            ["a timer"],
            ["a slot of bank (all 1 taken), held by bank/nap (r1.t11)"],
        ]


@in_virtual_time
async def test_a_paused_a_stopping_and_an_ended_run_say_what_they_wait_on(shop):
    vendor = Vendor(shop)
    undoing = vendor.door("undo room")

    @shop.skill
    async def child(ctx):
        await vendor.book(ctx, "room")
        await ctx.shared("gates").wait("go")
        await vendor.book(ctx, "seat")

    @shop.skill
    async def lead(ctx):
        await ctx.delegate(child)

    async with open_office(shop) as office:
        run = await office.client.start(lead)
        await office.settled()
        await office.client.pause(run)
        await office.put("gates", "go")
        assert await waits(office, run) == [["shop/child (r1.t2)"], ["the run to be resumed"]]
        await office.client.cancel(run)
        assert await waits(office, run) == [["the tasks around it to wind down"], ["the undo of book"]]
        undoing.open()
        assert await waits(office, run) == [[], []]


@in_virtual_time
async def test_a_task_that_computes_waits_on_nothing(shop):
    @shop.skill
    async def lead(ctx):
        async with ctx.board.lock("till"):
            await forever()

    async with open_office(shop) as office:
        assert await waits(office, await office.client.start(lead)) == [[]]
