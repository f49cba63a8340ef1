"""A skill gives up on a call with asyncio's own timeouts and cancellation."""

import asyncio
from contextlib import suppress

import pytest

from tallyward import Risk
from tests.rules.helpers import (
    Door,
    Vendor,
    ended,
    item,
    output_of,
    run_once,
    run_when,
    serving,
    states,
    unloaded,
    waiting_for,
)


async def give_up(awaitable):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(awaitable, 0.02)


async def test_giving_up_on_a_person_takes_the_item_out_of_the_inbox(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def work(ctx):
        await give_up(vendor.book(ctx, "room"))
        await give_up(ctx.ask("Anybody there?"))
        await ctx.sleep("1h")

    async with serving(shop) as client:
        run = await client.start(work)
        await run_when(client, run, lambda run: run.tasks[0].waiting_on == ["a timer"])
        assert ((await client.get(run)).state, await client.inbox(), vendor.log) == ("running", [], [])


async def test_a_result_that_was_given_up_on_can_be_taken_later(shop):
    vendor = Vendor(shop)
    door = vendor.door("book room")

    @shop.skill
    async def child(ctx):
        return await vendor.book(ctx, "room")

    @shop.skill
    async def work(ctx):
        handle = await ctx.spawn(child)
        await give_up(handle.result())
        await give_up(ctx.wait([handle]))
        door.open()
        return await handle.result()

    run = await run_once(work, shop)
    assert (output_of(run), states(run)) == ("room", {"room": "standing"})


async def test_a_stream_loses_no_item_to_a_read_that_was_given_up(shop):
    door = Door()

    @shop.skill
    async def child(ctx):
        await door()
        await ctx.emit("first")
        await ctx.emit("second")

    @shop.skill
    async def work(ctx):
        stream = (await ctx.spawn(child)).stream()
        await give_up(anext(stream))
        door.open()
        return [each async for each in stream]

    assert output_of(await run_once(work, shop)) == ["first", "second"]


async def test_a_timeout_that_fired_just_as_the_result_came_fires_on_replay_too(shop):
    timeouts = []

    @shop.tool(risk=Risk.READ)
    async def look(ctx):
        with suppress(RuntimeError):
            timeouts[0].reschedule(0)

    @shop.skill
    async def work(ctx):
        with suppress(TimeoutError):
            async with asyncio.timeout(0.3) as timeout:
                timeouts.append(timeout)
                await look(ctx)
        await ctx.ask("Go on?")
        return timeout.expired()

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        await client.answer(await unloaded(client, await item(client, "question")), "yes")
        assert output_of(await client.wait(run)) is True


async def test_a_write_that_was_given_up_on_is_still_settled_before_the_task_succeeds(shop):
    vendor, door = Vendor(shop), Door()

    async def lose_the_reply():
        await door()
        raise ConnectionError

    vendor.hooks["book room"] = lose_the_reply

    @shop.skill
    async def work(ctx):
        booking = asyncio.create_task(vendor.book(ctx, "room"))
        await door.reached()
        booking.cancel()
        await asyncio.wait([booking])
        door.open()

    async with serving(shop) as client:
        run = await client.run(work)
        await client.settle((await item(client, "unknown_outcome")).effect, "done", result="room")
        run = await client.wait(run)
    assert (run.stop, states(run)) == ("success", {"room": "undone"})


async def test_a_lock_held_by_a_branch_that_is_left_behind_is_released_with_its_task(shop):
    @shop.skill
    async def child(ctx):
        held = asyncio.Event()

        async def hold():
            async with ctx.board.lock("till"):
                held.set()
                await ctx.sleep("1h")

        holding = asyncio.create_task(hold())
        await held.wait()
        return holding.done()

    @shop.skill
    async def work(ctx):
        return [await ctx.delegate(child), await ctx.delegate(child)]

    assert output_of(await run_once(work, shop)) == [False, False]


async def test_a_cancel_while_a_successful_task_cleans_up_undoes_its_own_work_too(shop):
    vendor = Vendor(shop)
    door = vendor.door("undo spare")

    @shop.skill
    async def child(ctx):
        await ctx.emit(await vendor.book(ctx, "spare"))

    @shop.skill
    async def work(ctx):
        await anext((await ctx.spawn(child)).stream())
        return await vendor.book(ctx, "room")

    async with serving(shop) as client:
        run = await waiting_for(client, await client.start(work), "the undo of book")
        await client.cancel(run)
        door.open()
        run = await ended(client, run)
    assert (run.stop, run.output, vendor.log[2:]) == ("canceled", None, ["undo spare", "undo room"])


async def test_an_undo_goes_on_when_the_parent_stops_waiting_for_it(shop):
    vendor = Vendor(shop)
    door = vendor.door("undo hotel")

    @shop.skill
    async def child(ctx):
        return [await vendor.book(ctx, "flight"), await vendor.book(ctx, "hotel")]

    @shop.skill
    async def work(ctx):
        handle = await ctx.spawn(child)
        await handle.result()
        undoing = asyncio.create_task(handle.undo())
        await door.reached()
        undoing.cancel()
        await asyncio.wait([undoing])
        door.open()

    run = await run_once(work, shop)
    assert (run.stop, vendor.log[2:]) == ("success", ["undo hotel", "undo flight"])
