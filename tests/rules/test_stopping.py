"""How tasks end: success leaks nothing, a cancel reaches everything, and a handoff undoes nothing."""

import asyncio
from contextlib import suppress

import pytest

from tallyward import Conflict, Handoff, Risk
from tests.rules.helpers import (
    Door,
    Vendor,
    caught,
    ended,
    forever,
    item,
    output_of,
    run_once,
    run_when,
    serving,
    states,
)


@pytest.fixture
def vendor(shop):
    """With the skill shop/take, which books a thing and says so."""
    vendor = Vendor(shop)

    @shop.skill
    async def take(ctx, thing: str):
        await vendor.book(ctx, thing)
        await ctx.emit(thing)
        return thing

    return vendor


async def to_its_end(handle):
    """Wait for a child without taking its result."""
    async for _ in handle.stream():
        pass
    return handle


def three_deep(agent, bottom):
    @agent.skill
    async def middle(ctx):
        await ctx.delegate(bottom)

    @agent.skill
    async def top(ctx):
        await ctx.delegate(middle)

    return top


@pytest.mark.parametrize("output", ["many", None, object()], ids=["wrong", "missing", "not JSON"])
async def test_an_output_that_does_not_fit_its_schema_is_no_success(shop, vendor, output):
    @shop.skill
    async def work(ctx) -> int:
        await vendor.book(ctx, "room")
        return output

    run = await run_once(work, shop)
    assert (run.stop, run.error.code, states(run)) == ("failure", "check_failed", {"room": "undone"})


async def refuse(result):
    return False


@pytest.mark.parametrize(
    "options",
    [{"returns": int}, {"check": lambda result: False}, {"check": refuse}, {"check": lambda result: 1 / 0}],
    ids=["returns", "check", "async check", "check raises"],
)
@pytest.mark.parametrize("spawn", [False, True])
async def test_a_child_that_fails_its_callers_check_is_undone_before_the_caller_hears(
    shop, vendor, options, spawn
):
    @shop.skill
    async def work(ctx):
        if spawn:
            code = await caught((await ctx.spawn("shop/take", "room", **options)).result())
        else:
            code = await caught(ctx.delegate("shop/take", "room", **options))
        return [code, *vendor.log]

    assert output_of(await run_once(work, shop)) == ["check_failed", "book room", "undo room"]


async def test_a_child_whose_check_is_abandoned_is_undone(shop, vendor):
    checking = Door()

    @shop.skill
    async def work(ctx):
        booking = asyncio.create_task(ctx.delegate("shop/take", "room", check=lambda room: checking()))
        await checking.reached()
        booking.cancel()
        await asyncio.wait([booking])

    run = await run_once(work, shop)
    assert (run.stop, states(run)) == ("success", {"room": "undone"})


async def test_two_children_book_and_the_one_that_is_not_taken_is_undone(shop, vendor):
    @shop.skill
    async def work(ctx):
        handles = [await to_its_end(await ctx.spawn("shop/take", thing)) for thing in ("first", "second")]
        await ctx.wait(handles, need=1)

    run = await run_once(work, shop)
    assert (run.stop, states(run)) == ("success", {"first": "standing", "second": "undone"})


@pytest.mark.parametrize("second", [{"input": 7}, {"input": "bad", "check": refuse}], ids=["fails", "check"])
async def test_a_wait_that_raises_takes_no_result(shop, vendor, second):
    @shop.skill
    async def work(ctx):
        handles = [await to_its_end(await ctx.spawn("shop/take", "good"))]
        handles.append(await ctx.spawn("shop/take", **second))
        return await caught(ctx.wait(handles, need=2))

    run = await run_once(work, shop)
    assert output_of(run) in ("invalid_input", "check_failed")
    assert states(run)["good"] == "undone"


async def test_a_run_succeeds_only_once_an_untaken_childs_write_has_landed_and_been_undone(shop, vendor):
    door = vendor.door("book room")

    @shop.skill
    async def work(ctx):
        await ctx.spawn("shop/take", "room")
        await door.reached()
        return "done"

    async with serving(shop) as client:
        run = await client.start(work)
        run = await run_when(client, run, lambda run: run.tasks[-1].state == "stopping")
        assert (run.stop, run.output) == (None, None)
        door.open()
        assert output_of(await client.wait(run)) == "done"
    assert vendor.log == ["book room", "undo room"]


@pytest.mark.parametrize("how", ["canceled", "left behind"])
@pytest.mark.parametrize("what", ["tool", "child"])
async def test_a_call_that_its_caller_abandons_is_undone(shop, vendor, how, what):
    door = vendor.door("book room")

    @shop.skill
    async def work(ctx):
        call = vendor.book(ctx, "room") if what == "tool" else ctx.delegate("shop/take", "room")
        booking = asyncio.create_task(call)
        await door.reached()
        if how == "canceled":
            booking.cancel()
        door.open()

    run = await run_once(work, shop)
    assert (run.stop, vendor.log) == ("success", ["book room", "undo room"])


async def test_a_failed_child_is_undone_before_its_parent_hears_and_its_siblings_stand(shop, vendor):
    @shop.skill
    async def child(ctx):
        await ctx.delegate("shop/take", "hotel")
        raise RuntimeError

    @shop.skill
    async def work(ctx):
        await ctx.delegate("shop/take", "flight")
        return [await caught(ctx.delegate(child)), *vendor.log]

    run = await run_once(work, shop)
    assert output_of(run) == ["agent_error", "book flight", "book hotel", "undo hotel"]
    assert states(run) == {"flight": "standing", "hotel": "undone"}


async def test_a_cancel_reaches_a_running_grandchild_and_it_begins_nothing_more(shop, vendor):
    door, seen = Door(), []

    @shop.skill
    async def bottom(ctx):
        await vendor.book(ctx, "flight")
        try:
            await door()
        except Exception as error:
            seen.append(error)
        finally:
            await vendor.book(ctx, "parting shot")

    top = three_deep(shop, bottom)
    async with serving(shop) as client:
        run = await client.start(top)
        await door.reached()
        run = await client.cancel(run, by="ana")
        assert {task.state for task in run.tasks} == {"stopping"}
        run = await client.wait(run)
    assert (run.error.code, run.error.facts["by"]) == ("canceled", "ana")
    assert [task.stop for task in run.tasks] == ["canceled"] * 3
    assert (vendor.log, seen) == (["book flight", "undo flight"], [])


async def test_code_that_swallows_its_cancellation_can_still_do_nothing(shop, vendor):
    door, gave_up = Door(), asyncio.Event()

    @shop.skill
    async def work(ctx):
        for call in (door, lambda: vendor.book(ctx, "room"), lambda: ctx.delegate("shop/take", "car")):
            with suppress(BaseException):
                await call()
        gave_up.set()
        return "fine"

    async with serving(shop) as client:
        run = await client.start(work)
        await door.reached()
        await client.cancel(run)
        await gave_up.wait()
        run = await client.wait(run)
    assert (run.stop, run.output, len(run.tasks), vendor.log) == ("canceled", None, 1, [])


async def test_a_cancel_voids_an_approval_three_levels_down(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def bottom(ctx):
        await asyncio.gather(vendor.book(ctx, "room"), ctx.ask("Which floor?"))

    top = three_deep(shop, bottom)
    async with serving(shop) as client:
        run = await client.start(top)
        approval, question = await item(client, "approval"), await item(client, "question")
        await client.cancel(run)
        assert await client.inbox() == []
        for late in (lambda: client.approve(approval), lambda: client.answer(question, "3")):
            with pytest.raises(Conflict, match="no longer needed"):
                await late()
        assert {task.stop for task in (await client.wait(run)).tasks} == {"canceled"}
    assert vendor.log == []


async def test_a_cancel_lets_a_begun_write_land_and_then_undoes_it(shop, vendor):
    door = vendor.door("book room")
    async with serving(shop) as client:
        run = await client.start("shop/take", "room")
        await door.reached()
        assert (await client.cancel(run)).state == "stopping"
        door.open()
        assert states(await client.wait(run)) == {"room": "undone"}
    assert vendor.log == ["book room", "undo room"]


async def test_a_cancel_does_not_wait_for_a_read_and_stops_it(shop):
    reading, stopped = asyncio.Event(), asyncio.Event()

    @shop.tool(risk=Risk.READ, timeout="1h")
    async def look(ctx):
        reading.set()
        try:
            await forever()
        finally:
            stopped.set()

    @shop.skill
    async def work(ctx):
        await look(ctx)

    async with serving(shop) as client:
        run = await client.start(work)
        await reading.wait()
        await client.cancel(run)
        await stopped.wait()
        assert (await client.wait(run)).stop == "canceled"


async def test_a_cancel_at_any_moment_leaves_nothing_standing_and_no_task_open(shop, vendor):
    @shop.skill
    async def bottom(ctx):
        await ctx.map("shop/take", ["flight", "hotel"])
        await forever()

    top = three_deep(shop, bottom)
    async with serving(shop) as client:
        for moment in range(25):
            run = await client.start(top)
            for _ in range(moment * 12):
                await asyncio.sleep(0)
            if moment == 24:
                await run_when(client, run, lambda run: len(run.effects) == 2)
            await client.cancel(run)
            assert {task.state for task in (await client.wait(run)).tasks} == {"ended"}
    booked, undone = ([line[5:] for line in vendor.log if line[:4] == verb] for verb in ("book", "undo"))
    assert sorted(booked) == sorted(undone) != []


async def test_canceling_a_run_that_has_succeeded_changes_nothing(shop, vendor):
    async with serving(shop) as client:
        run = await client.run("shop/take", "room")
        assert await client.cancel(run) == run
    assert vendor.log == ["book room"]


async def test_a_handoff_gives_the_work_to_a_person_and_undoes_nothing(shop, vendor):
    @shop.skill
    async def bottom(ctx):
        await ctx.delegate("shop/take", "flight")
        await anext((await ctx.spawn(lingering)).stream())
        raise Handoff("The visa needs a lawyer.")

    @shop.skill
    async def lingering(ctx):
        await ctx.emit(await vendor.book(ctx, "hotel"))
        await forever()

    top = three_deep(shop, bottom)
    async with serving(shop) as client:
        run = await client.run(top)
        (handoff,) = await client.inbox()
        assert (handoff.kind, handoff.text) == ("handoff", "The visa needs a lawyer.")
        assert [task.stop for task in run.tasks] == ["handoff"] * 3 + ["success", "canceled"]
        assert run.error.facts["standing"].count("shop.book") == 2
        await client.answer(handoff, "Dealt with.")
        assert await client.inbox() == []
    assert vendor.log == ["book flight", "book hotel"]


async def test_what_was_handed_off_stands_even_if_the_parent_then_fails(shop, vendor):
    @shop.skill
    async def child(ctx):
        await vendor.book(ctx, "visa")
        raise Handoff

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "flight")
        await caught(ctx.delegate(child))
        raise RuntimeError

    assert states(await run_once(work, shop)) == {"flight": "undone", "visa": "standing"}


async def test_a_parents_own_handoff_reaches_a_person_even_after_a_childs(shop):
    @shop.skill
    async def child(ctx):
        raise Handoff("Check the visa.")

    @shop.skill
    async def work(ctx):
        await caught(ctx.delegate(child))
        raise Handoff("Call the customer.")

    async with serving(shop) as client:
        await ended(client, await client.start(work))
        assert [each.text for each in await client.inbox()] == ["Check the visa.", "Call the customer."]


async def test_a_handoff_does_not_keep_what_was_already_being_undone(shop, vendor):
    door = vendor.door("undo hotel")

    @shop.skill
    async def child(ctx):
        await vendor.book(ctx, "flight")
        await vendor.book(ctx, "hotel")
        raise RuntimeError

    @shop.skill
    async def work(ctx):
        await ctx.spawn(child)
        await door.reached()
        raise Handoff

    async with serving(shop) as client:
        run = await client.start(work)
        await item(client, "handoff")
        door.open()
        assert states(await ended(client, run)) == {"flight": "undone", "hotel": "undone"}
