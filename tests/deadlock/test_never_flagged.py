"""Waits that look like a deadlock and are none, however long they last."""

import asyncio

import pytest

from tallyward import Agent, Budget, Risk
from tests.boards.office import in_virtual_time, open_office
from tests.rules.helpers import Door, output_of

LONG = 600
"""Virtual seconds: far longer than a waiting task stays on its worker."""


async def spared(office, run, restart=False):
    """Let a long time pass, in which nothing may end or fail."""
    await asyncio.sleep(LONG / 4)
    if restart:
        await office.restart()
    await asyncio.sleep(LONG / 4)
    run = await office.client.get(run)
    assert run.state != "ended"
    assert [task.error for task in run.tasks if task.error] == []


def patient_office(*agents):
    return open_office(*agents, patience=3 * LONG)


@pytest.fixture
def locked_out(shop):
    @shop.skill
    async def locked_out(ctx):
        async with ctx.board.lock("till"):
            return "got in"

    return locked_out


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("way_out", ["ctx.wait", "asyncio.wait", "as_completed"])
@in_virtual_time
async def test_a_cycle_with_an_any_of_way_out(shop, locked_out, way_out, restart):
    @shop.skill
    async def slow(ctx):
        await ctx.sleep(LONG)

    @shop.skill
    async def lead(ctx):
        async with ctx.board.lock("till"):
            handles = [await ctx.spawn(locked_out), await ctx.spawn(slow)]
            if way_out == "ctx.wait":
                await ctx.wait(handles, need=1)
            else:
                branches = [asyncio.create_task(handle.result()) for handle in handles]
                if way_out == "asyncio.wait":
                    await asyncio.wait(branches, return_when=asyncio.FIRST_COMPLETED)
                else:
                    await next(asyncio.as_completed(branches))
        return await handles[0].result()

    async with patient_office(shop) as office:
        await spared(office, run := await office.client.start(lead), restart)
        assert output_of(await office.client.wait(run)) == "got in"


@in_virtual_time
async def test_a_wait_for_two_of_three_when_only_one_needs_the_waiters_lock(shop, locked_out):
    @shop.skill
    async def slow(ctx, seconds: int):
        await ctx.sleep(seconds)

    @shop.skill
    async def lead(ctx):
        async with ctx.board.lock("till"):
            handles = [await ctx.spawn(locked_out), await ctx.spawn(slow, 1), await ctx.spawn(slow, LONG)]
            await ctx.wait(handles, need=2)
        return await handles[0].result()

    async with patient_office(shop) as office:
        await spared(office, run := await office.client.start(lead))
        assert output_of(await office.client.wait(run)) == "got in"


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("on", ["an answer", "an approval", "a timer", "a tool", "a timeout", "an operator"])
@in_virtual_time
async def test_a_holder_that_waits_on_something_outside_the_graph(shop, locked_out, on, restart):
    @shop.tool(risk=Risk.READ, timeout=2 * LONG)
    async def slow(ctx):
        await asyncio.sleep(LONG)

    @shop.tool(risk=Risk.REVERSIBLE, approve_if=lambda: True)
    async def gated(ctx):
        pass

    async def time_out(ctx):
        with pytest.raises(TimeoutError):
            await ctx.board.wait("never", timeout=LONG)

    waits = {
        "an answer": lambda ctx: ctx.ask("Ready?"),
        "an approval": gated,
        "a timer": lambda ctx: ctx.sleep(LONG),
        "a tool": slow,
        "a timeout": time_out,
        "an operator": lambda ctx: ctx.shared("depot").wait("open"),
    }

    @shop.skill
    async def reader(ctx):
        return (await ctx.board.wait("news")).value

    @shop.skill
    async def lead(ctx):
        async with ctx.board.lock("till"):
            handles = [await ctx.spawn(locked_out), await ctx.spawn(reader)]
            await waits[on](ctx)
        await ctx.board.put("news", "heard")
        return [await handle.result() for handle in handles]

    async with patient_office(shop) as office:
        client = office.client
        await spared(office, run := await client.start(lead), restart)
        await office.put("depot", "open")
        for item in await client.inbox():
            await (client.approve(item) if item.kind == "approval" else client.answer(item, "yes"))
        assert output_of(await client.wait(run)) == ["got in", "heard"]


@pytest.mark.parametrize("work", ["asyncio.sleep", "an event", "asyncio.timeout"])
@in_virtual_time
async def test_a_task_that_computes_beside_a_background_wait(shop, work):
    door = Door()

    async def time_out(ctx):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(LONG):
                await ctx.board.wait("never")

    @shop.skill
    async def lead(ctx):
        background = asyncio.create_task(ctx.board.wait("result"))
        if work == "asyncio.timeout":
            await time_out(ctx)
        else:
            await (door() if work == "an event" else asyncio.sleep(LONG))
        await ctx.board.put("result", 42)
        return (await background).value

    async with patient_office(shop) as office:
        await spared(office, run := await office.client.start(lead))
        door.open()
        assert output_of(await office.client.wait(run)) == 42


@in_virtual_time
async def test_a_reply_that_arrives_before_the_wait_begins(shop):
    @shop.skill
    async def quick(ctx):
        await ctx.board.put("reply", "early")
        return "done"

    @shop.skill
    async def lead(ctx):
        handle = await ctx.spawn(quick)
        await ctx.sleep(1)
        return [(await ctx.board.wait("reply")).value, len(await ctx.wait([handle])), await handle.result()]

    async with open_office(shop) as office:
        assert output_of(await office.client.run(lead)) == ["early", 1, "done"]


@in_virtual_time
async def test_two_tasks_whose_replies_cross_their_waits(shop):
    @shop.skill
    async def talk(ctx, keys: tuple[str, str]):
        for turn in range(20):
            await asyncio.gather(
                ctx.board.wait(f"{keys[1]}/{turn}"), ctx.board.put(f"{keys[0]}/{turn}", turn)
            )
        return turn

    @shop.skill
    async def lead(ctx):
        return await asyncio.gather(ctx.delegate(talk, ("a", "b")), ctx.delegate(talk, ("b", "a")))

    async with open_office(shop) as office:
        assert output_of(await office.client.run(lead)) == [19, 19]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("queue", ["slot", "lock"])
@in_virtual_time
async def test_a_long_queue_that_moves(shop, queue, restart):
    bank, length = Agent("bank", "Serves one at a time.", max_open_tasks=1 if queue == "slot" else None), 60

    @bank.skill
    async def serve(ctx, number: int):
        async with ctx.shared("bank").lock("till"):
            await ctx.sleep(LONG / length)
            await ctx.board.append("served", number)

    @shop.skill
    async def lead(ctx):
        await ctx.map(serve, range(length), limit=length)
        return (await ctx.board.get("served")).value

    async with patient_office(shop, bank) as office:
        await spared(office, run := await office.client.start(lead, budget=Budget(time="1h")), restart)
        assert output_of(await office.client.wait(run)) == list(range(length))


@in_virtual_time
async def test_a_key_that_a_task_in_line_for_a_slot_will_write(shop):
    bank = Agent("bank", "Has one desk.", max_open_tasks=1)

    @bank.skill
    async def dawdle(ctx):
        await ctx.sleep(LONG)

    @bank.skill
    async def pay(ctx):
        await ctx.board.put("paid", True)

    @shop.skill
    async def lead(ctx):
        await ctx.spawn(pay)
        return (await ctx.board.wait("paid")).value

    async with patient_office(shop, bank) as office:
        await office.client.start(dawdle)
        await spared(office, run := await office.client.start(lead))
        assert output_of(await office.client.wait(run)) is True


@in_virtual_time
async def test_locks_of_one_name_on_different_boards(shop):
    @shop.skill
    async def cross(ctx, keys: tuple[str, str]):
        async with ctx.board.lock(keys[0]), ctx.shared(keys[0]).lock(keys[0]):
            await ctx.sleep(1)
            async with ctx.board.lock(keys[1]), ctx.shared(keys[0]).lock(keys[1]):
                return "through"

    async with open_office(shop) as office:
        runs = await asyncio.gather(*(office.client.run(cross, keys) for keys in [("a", "b"), ("b", "a")]))
    assert [output_of(run) for run in runs] == ["through", "through"]
