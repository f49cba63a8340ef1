"""Time limits, which stand still for a person, and deadlines, which do not."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tallyward import Budget, BudgetExhausted, Risk
from tests.rules.helpers import (
    Vendor,
    caught,
    ended,
    forever,
    item,
    output_of,
    run_once,
    run_when,
    serving,
    until,
    waiting_for,
)

ENOUGH = 1
"""Seconds in which a few steps fit, even on a busy machine."""


async def test_time_runs_again_after_an_answer_and_a_run_that_is_out_of_it_is_undone(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, await ctx.ask("What shall I book?"))
        await ctx.sleep("1h")

    async with serving(shop) as client:
        run = await client.run(work, budget=Budget(time=ENOUGH))
        await client.answer(await item(client, "question"), "flight")
        run = await client.wait(run)
    assert (run.stop, run.error.facts["meter"]) == ("budget", "time")
    assert vendor.log == ["book flight", "undo flight"]


@pytest.mark.parametrize(
    ("budget", "config"),
    [
        (Budget(time="50ms"), {}),
        (None, {"agents": {"bank": {"budget": {"time": "50ms"}}}}),
        (Budget(time="1h"), {"budget": {"level": {"1": {"time": "50ms"}}}}),
    ],
    ids=["task", "agent", "level"],
)
async def test_a_child_that_is_out_of_time_raises_in_its_parent(shop, bank, budget, config):
    @bank.skill
    async def hang(ctx):
        await forever()

    @shop.skill
    async def work(ctx):
        return await caught(ctx.delegate(hang, budget=budget))

    assert output_of(await run_once(work, shop, bank, **config)) == "budget_exhausted"


async def test_a_task_can_put_itself_on_the_clock(shop):
    @shop.skill
    async def work(ctx):
        await ctx.limit(Budget(time="50ms"))
        await forever()

    run = await run_once(work, shop, on_exhausted="ask")
    assert run.stop == "budget"
    assert "ctx.limit" in run.error.suggestion


async def test_time_stands_still_at_every_level_while_only_a_person_is_awaited(shop, bank):
    risky, flaky = Vendor(shop, Risk.HIGH), Vendor(bank)
    flaky.fail("book seat", ConnectionError())

    @shop.skill
    async def approval(ctx):
        async with ctx.board.lock("room"):
            await risky.book(ctx, "room")

    @shop.skill
    async def behind_it(ctx):
        async with ctx.board.lock("room"):
            await ctx.ask("Which floor?")

    @bank.skill
    async def unknown(ctx):
        await flaky.book(ctx, "seat")

    @shop.skill
    async def work(ctx):
        await asyncio.gather(*map(ctx.delegate, (approval, behind_it, unknown)))

    @shop.skill
    async def hang(ctx):
        await forever()

    async with serving(shop, bank, budget={"time": ENOUGH}) as client:
        run = await client.run(work)
        assert (await client.run(hang)).stop == "budget"
        await client.settle((await item(client, "unknown_outcome")).effect, "done", result="seat")
        for _ in range(2):
            (first,) = await until(client.inbox)
            await (client.approve(first) if first.kind == "approval" else client.answer(first, "3"))
        assert (await ended(client, run)).stop == "success"


async def test_time_runs_while_anything_else_is_at_work(shop):
    @shop.skill
    async def hang(ctx):
        await forever()

    @shop.skill
    async def work(ctx):
        await ctx.spawn(hang)
        await ctx.ask("Anybody there?")

    async with serving(shop) as client:
        run = await ended(client, await client.start(work, budget=Budget(time="300ms")))
        assert (run.stop, await client.inbox()) == ("budget", [])


async def test_time_stands_still_while_a_run_is_paused(shop):
    @shop.skill
    async def work(ctx):
        await ctx.sleep("1h")

    async with serving(shop) as client:
        run = await waiting_for(client, await client.start(work), "a timer")
        await client.pause(run)
        before = await client.wait(run)
        await waiting_for(client, await client.start(work), "a timer")
        assert (await client.get(run)).tasks[0].seconds == before.tasks[0].seconds
        await client.resume(run)
        await run_when(client, run, lambda run: run.tasks[0].seconds > before.tasks[0].seconds)


async def test_a_deadline_passes_even_while_a_person_is_awaited(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def work(ctx):
        await ctx.limit(Budget(deadline=await ctx.now() + timedelta(milliseconds=300)))
        await vendor.book(ctx, "room")

    async with serving(shop) as client:
        run = await ended(client, await client.start(work))
        assert (run.stop, run.error.facts["meter"], await client.inbox()) == ("budget", "deadline", [])


async def test_nothing_acts_under_a_deadline_that_has_already_passed(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "room")

    run = await run_once(work, shop, within=Budget(deadline=datetime(2020, 1, 1, tzinfo=UTC)))
    assert (run.stop, vendor.log) == ("budget", [])


async def test_a_step_right_after_a_task_runs_out_its_own_clock_does_not_act(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def work(ctx):
        past = Budget(deadline=datetime(2020, 1, 1, tzinfo=UTC))
        await asyncio.gather(ctx.limit(past), vendor.book(ctx, "room"))

    run = await run_once(work, shop)
    assert (run.stop, vendor.log) == ("budget", [])


async def test_of_five_children_three_hang_and_the_parent_has_two_results_by_its_deadline(shop):
    vendor = Vendor(shop)
    late = asyncio.Event()

    @shop.skill
    async def child(ctx, number: int):
        if number >= 2:
            await late.wait()
        return await vendor.book(ctx, f"room {number}")

    @shop.skill
    async def work(ctx):
        deadline = await ctx.now() + timedelta(seconds=ENOUGH)
        results = await ctx.map(child, range(5), budget=Budget(deadline=deadline))
        late.set()
        await ctx.now()
        return [each for each in results if not isinstance(each, BudgetExhausted)]

    assert output_of(await run_once(work, shop)) == ["room 0", "room 1"]
    assert sorted(vendor.log) == ["book room 0", "book room 1"]
