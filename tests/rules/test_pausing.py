"""Pausing and resuming a run, and asking for a top-up."""

import asyncio

import pytest

from tallyward import Budget, Conflict, InvalidInput, Risk
from tests.rules.helpers import (
    Door,
    Vendor,
    caught,
    ended,
    euros,
    item,
    output_of,
    run_once,
    run_when,
    serving,
    trace,
    waiting_for,
)

RESUMED = "the run to be resumed"


@pytest.fixture
def vendor(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def trip(ctx):
        return [await vendor.book(ctx, "flight", 80), await vendor.book(ctx, "hotel", 50)]

    return vendor


async def test_a_paused_run_finishes_its_step_and_begins_no_other(shop, vendor):
    door = vendor.door("book flight")
    async with serving(shop) as client:
        run = await client.start("shop/trip")
        await door.reached()
        assert (await client.pause(run, by="ana")).state == "paused"
        door.open()
        await waiting_for(client, run, RESUMED)
        assert vendor.log == ["book flight"]
        await client.resume(run, by="ben")
        assert output_of(await client.wait(run)) == ["flight", "hotel"]
        assert [event.data["by"] for event in await trace(client, run, "run_paused")] == ["ana"]
        assert [event.data["by"] for event in await trace(client, run, "run_resumed")] == ["ben"]


async def test_a_paused_run_does_not_delegate(shop, vendor):
    door = Door()

    @shop.skill
    async def work(ctx):
        await door()
        return await ctx.delegate("shop/trip")

    async with serving(shop) as client:
        run = await client.pause(await client.start(work))
        door.open()
        assert len((await waiting_for(client, run, RESUMED)).tasks) == 1
        await client.resume(run)
        assert (await client.wait(run)).stop == "success"


async def test_an_approval_given_during_a_pause_acts_once_after_the_resume(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "room")

    async with serving(shop, unload_after="50ms") as client:
        run = await client.pause(await client.run(work))
        await client.approve(await item(client, "approval"))
        await waiting_for(client, run, RESUMED)
        assert vendor.log == []
        await client.resume(run)
        assert ((await client.wait(run)).stop, vendor.log) == ("success", ["book room"])


async def test_resuming_approves_nothing(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "room")

    async with serving(shop) as client:
        run = await client.run(work)
        before = await client.inbox()
        await client.pause(run)
        assert (await client.resume(run)).state == "waiting"
        assert (await client.inbox(), vendor.log) == (before, [])


async def test_a_paused_run_can_be_canceled_and_is_undone(shop, vendor):
    async with serving(shop, on_exhausted="ask") as client:
        run = await client.run("shop/trip", budget=euros(100))
        await client.cancel(run)
        assert ((await client.wait(run)).stop, await client.inbox()) == ("canceled", [])
    assert vendor.log == ["book flight", "undo flight"]


async def test_an_ended_run_can_be_neither_paused_nor_resumed(shop, vendor):
    async with serving(shop) as client:
        run = await client.run("shop/trip")
        for command in (client.pause, client.resume):
            with pytest.raises(Conflict, match="has ended"):
                await command(run)


async def test_a_run_that_is_out_of_budget_pauses_and_goes_on_after_a_top_up(shop, vendor):
    async with serving(shop, on_exhausted="ask") as client:
        run = await client.run("shop/trip", budget=euros(100))
        top_up = await item(client, "top_up")
        assert (run.state, vendor.log) == ("paused", ["book flight"])
        assert "needs EUR 50" in top_up.text
        assert f"tallyward resume {run.id} --budget" in top_up.suggestion
        await client.resume(run, budget=euros(130))
        run = await client.wait(run)
        assert (run.stop, run.spent["EUR"], run.limits["EUR"]) == ("success", 130, 130)
        assert await client.inbox() == []


async def test_a_top_up_that_is_too_small_asks_again(shop, vendor):
    async with serving(shop, on_exhausted="ask") as client:
        run = await client.run("shop/trip", budget=euros(100))
        first = await item(client, "top_up")
        await client.resume(run, budget=euros(129))
        assert (await item(client, "top_up")).id != first.id
        assert ((await client.wait(run)).state, vendor.log) == ("paused", ["book flight"])


async def test_a_top_up_is_the_new_total_and_cannot_be_given_by_approving(shop, vendor):
    async with serving(shop, on_exhausted="ask") as client:
        run = await client.run("shop/trip", budget=euros(100))
        with pytest.raises(InvalidInput, match="new total"):
            await client.resume(run, budget=euros(30))
        with pytest.raises(InvalidInput, match="tallyward resume"):
            await client.approve(await item(client, "top_up"))
        assert (await client.get(run)).state == "paused"


async def test_a_denied_top_up_stops_the_run_for_budget_and_undoes_it(shop, vendor):
    async with serving(shop, on_exhausted="ask") as client:
        run = await client.run("shop/trip", budget=euros(100))
        await client.deny(await item(client, "top_up"), by="ana", reason="too dear")
        run = await client.wait(run)
    assert (run.stop, vendor.log) == ("budget", ["book flight", "undo flight"])
    assert "too dear" in run.error.message


async def test_many_children_out_of_budget_ask_for_one_top_up(shop, vendor):
    @shop.skill
    async def child(ctx, number: int):
        await vendor.book(ctx, f"room {number}", 10)

    @shop.skill
    async def work(ctx):
        return await ctx.map(child, range(8))

    async with serving(shop, on_exhausted="ask") as client:
        run = await client.start(work, budget=euros(30))
        await item(client, "top_up")
        await run_when(client, run, lambda run: run.spent["EUR"] == 30)
        assert len(await client.inbox()) == 1
        await client.resume(run, budget=euros(80))
        assert output_of(await client.wait(run)) == [None] * 8
    assert len(set(vendor.log)) == len(vendor.log) == 8


async def test_a_run_that_is_out_of_time_can_be_given_more(shop):
    door = Door()

    @shop.skill
    async def work(ctx):
        await door()

    async with serving(shop, on_exhausted="ask") as client:
        run = await client.run(work, budget=Budget(time="50ms"))
        assert "time" in (await item(client, "top_up")).text
        await client.resume(run, budget=Budget(time="1h"))
        door.open()
        assert (await client.wait(run)).stop == "success"


@pytest.mark.parametrize(
    ("budget", "config"),
    [
        (euros(100), {}),
        (None, {"agents": {"shop": {"budget": {"EUR": 100}}}}),
        (None, {"budget": {"level": {"1": {"EUR": 100}}}}),
        (None, {"budget": {"day": {"EUR": 100}}}),
    ],
    ids=["task", "agent", "level", "day"],
)
async def test_only_a_runs_own_limit_asks_for_a_top_up(shop, vendor, budget, config):
    @shop.skill
    async def work(ctx):
        return await caught(ctx.delegate("shop/trip", budget=budget))

    async with serving(shop, on_exhausted="ask", **config) as client:
        assert output_of(await client.run(work, budget=euros(100))) == "budget_exhausted"


async def test_a_limit_that_the_run_set_itself_is_not_topped_up(shop, vendor):
    @shop.skill
    async def work(ctx):
        await ctx.limit(euros(100))
        await ctx.ask("Go on?")
        await ctx.delegate("shop/trip")

    async with serving(shop, on_exhausted="ask") as client:
        run = await client.run(work)
        with pytest.raises(Conflict, match="its own limit"):
            await client.resume(run, budget=euros(500))
        await client.answer(await item(client, "question"), "yes")
        assert (await client.wait(run)).stop == "budget"


async def test_a_run_that_ends_without_its_top_up_leaves_no_request_behind(shop, vendor):
    door = Door()

    @shop.skill
    async def work(ctx):
        await ctx.spawn("shop/trip")
        await door()

    async with serving(shop, on_exhausted="ask") as client:
        run = await client.start(work, budget=euros(100))
        await item(client, "top_up")
        door.open()
        assert ((await ended(client, run)).stop, await client.inbox()) == ("success", [])


async def test_a_run_goes_on_when_the_step_that_wanted_a_top_up_is_given_up(shop, vendor):
    door, went_on = Door(), asyncio.Event()

    @shop.skill
    async def work(ctx):
        dear = await ctx.spawn("shop/trip")
        await door()
        await dear.cancel()
        went_on.set()
        return await vendor.book(ctx, "hostel", 10)

    async with serving(shop, on_exhausted="ask") as client:
        run = await client.start(work, budget=euros(100))
        await item(client, "top_up")
        door.open()
        await went_on.wait()
        assert await client.inbox() == []
        assert output_of(await client.wait(run)) == "hostel"


async def test_by_default_nobody_is_asked_for_a_top_up(shop, vendor):
    assert (await run_once("shop/trip", shop, within=euros(100))).stop == "budget"


async def test_tasks_held_up_by_a_pause_are_in_no_deadlock(shop, vendor):
    door = Door()

    @shop.skill
    async def child(ctx, thing: str):
        async with ctx.board.lock("till"):
            await door()
            return await vendor.book(ctx, thing)

    @shop.skill
    async def work(ctx):
        return await ctx.map(child, ["flight", "hotel"])

    async with serving(shop, unload_after="50ms") as client:
        run = await client.pause(await waiting_for(client, await client.start(work), "lock 'till'"))
        door.open()
        await waiting_for(client, run, RESUMED)
        await client.resume(run)
        assert output_of(await client.wait(run)) == ["flight", "hotel"]


async def test_a_paused_run_that_is_canceled_shows_that_it_needs_a_person(shop, vendor):
    vendor.fail("book flight", ConnectionError())
    async with serving(shop) as client:
        run = await client.pause(await client.run("shop/trip"))
        assert (await client.cancel(run)).state == "waiting"
        await client.settle(run.effects[0].id, "done", result="flight")
        assert ((await client.wait(run)).stop, vendor.log) == ("canceled", ["undo flight"])


async def test_an_approval_outlasts_the_top_up_that_it_turns_out_to_need(shop, bank, vendor):
    risky = Vendor(bank, Risk.HIGH)

    @bank.skill
    async def insure(ctx):
        return await risky.book(ctx, "policy", 60)

    @shop.skill
    async def work(ctx):
        policy = await ctx.spawn(insure)
        await asked()
        await vendor.book(ctx, "flight", 80)
        return await policy.result()

    asked = Door()
    async with serving(shop, bank, on_exhausted="ask") as client:
        run = await client.start(work, budget=euros(100))
        approval = await item(client, "approval")
        asked.open()
        await run_when(client, run, lambda run: run.spent["EUR"] == 80)
        await client.approve(approval)
        await item(client, "top_up")
        await client.resume(run, budget=euros(140))
        assert output_of(await client.wait(run)) == "policy"


async def test_a_top_up_makes_room_to_retry_a_write_of_unknown_outcome(bank):
    vendor = Vendor(bank, idempotent=True)
    vendor.fail("book policy", ConnectionError())

    @bank.skill
    async def insure(ctx):
        return await vendor.book(ctx, "policy")

    async with serving(bank, on_exhausted="ask") as client:
        run = await client.run(insure, budget=Budget(steps=1))
        vendor.hooks.clear()
        await client.resume(run, budget=Budget(steps=2))
        await client.settle(run.effects[0].id, "retry")
        assert output_of(await client.wait(run)) == "policy"
