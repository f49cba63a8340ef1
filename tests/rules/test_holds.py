"""Reserving the worst case, and settling for what was really spent."""

import asyncio

import pytest

from tallyward import Budget, NotDone, Risk
from tests.rules.helpers import (
    Door,
    Vendor,
    caught,
    ended,
    euros,
    forever,
    item,
    output_of,
    run_once,
    serving,
    waiting_for,
)

HELD = "budget that other steps hold"


def haggling(agent, door=None):
    @agent.tool(risk=Risk.READ, spend=lambda worst, real: {"EUR": worst})
    async def haggle(ctx, worst: int, real: int):
        if door:
            await door()
        ctx.settle({"EUR": real})
        return real

    return haggle


@pytest.mark.parametrize(("first_costs", "second_gets"), [(40, 60), (41, "budget_exhausted")])
async def test_a_step_queues_behind_a_hold_and_is_judged_by_what_that_settles_for(
    shop, first_costs, second_gets
):
    door = Door()
    haggle = haggling(shop, door)

    @shop.skill
    async def work(ctx):
        return await asyncio.gather(haggle(ctx, 90, first_costs), caught(haggle(ctx, 60, 60)))

    async with serving(shop) as client:
        run = await client.start(work, budget=euros(100))
        assert (await waiting_for(client, run, HELD)).spent["EUR"] == 0
        door.open()
        assert output_of(await client.wait(run)) == [first_costs, second_gets]


async def test_a_step_reserves_against_all_its_limits_or_none(shop):
    @shop.skill
    async def work(ctx):
        return [
            await caught(ctx.step("both", lambda: "ran", reserve={"EUR": 100, "tokens": 11})),
            await caught(ctx.step("one", lambda: "ran", reserve={"EUR": 100})),
        ]

    run = await run_once(work, shop, within=euros(100, tokens=10))
    assert output_of(run) == ["budget_exhausted", "ran"]
    assert (run.spent["steps"], run.spent["tokens"], run.spent["EUR"]) == (1, 0, 100)


async def test_a_hold_on_the_day_makes_another_run_queue_until_it_is_given_up(shop):
    door = Door()
    haggle = haggling(shop, door)

    @shop.skill
    async def work(ctx, real: int):
        return await haggle(ctx, 80, real)

    async with serving(shop, budget={"day": {"EUR": 100}}) as client:
        first = await client.start(work, 20)
        await door.reached()
        second = await waiting_for(client, await client.start(work, 80), HELD)
        door.open()
        assert [output_of(await client.wait(run)) for run in (first, second)] == [20, 80]


async def test_a_queued_step_whose_task_is_canceled_never_runs_and_holds_nothing(shop):
    vendor = Vendor(shop)
    door = vendor.door("book first")

    @shop.skill
    async def work(ctx, thing: str):
        await vendor.book(ctx, thing, 60)

    async with serving(shop, budget={"day": {"EUR": 100}}) as client:
        first = await client.start(work, "first")
        await door.reached()
        second = await waiting_for(client, await client.start(work, "second"), HELD)
        await client.cancel(second)
        await client.cancel(first)
        door.open()
        await client.wait(first)
        assert (await client.wait(second)).spent["steps"] == 0
        assert (await client.run(work, "third")).stop == "success"
    assert vendor.log == ["book first", "undo first", "book third"]


async def test_nothing_is_held_while_a_person_thinks_and_the_budget_is_checked_again_after(shop):
    vendor, haggle = Vendor(shop, Risk.HIGH), haggling(shop)
    asked, spent = Door(), asyncio.Event()

    @shop.skill
    async def work(ctx):
        booking = asyncio.create_task(caught(vendor.book(ctx, "suite", 80)))
        await asked()
        await haggle(ctx, 50, 50)
        spent.set()
        return await booking

    async with serving(shop) as client:
        run = await client.start(work, budget=euros(100))
        approval = await item(client, "approval")
        asked.open()
        await spent.wait()
        await client.approve(approval)
        assert output_of(await ended(client, run)) == "budget_exhausted"
    assert vendor.log == []


async def test_a_native_delegation_holds_nothing(shop):
    haggle = haggling(shop)

    @shop.skill
    async def idle(ctx):
        await forever()

    @shop.skill
    async def work(ctx):
        await ctx.spawn(idle, budget=euros(100))
        return await haggle(ctx, 100, 100)

    assert output_of(await run_once(work, shop, within=euros(100))) == 100


async def test_an_overrun_is_recorded_and_stops_further_spending(shop):
    haggle = haggling(shop)

    @shop.skill
    async def work(ctx):
        await haggle(ctx, 10, 150)
        return [int(ctx.budget.meters["EUR"]), await caught(haggle(ctx, 1, 1))]

    run = await run_once(work, shop, within=euros(100))
    assert (output_of(run), run.spent["EUR"]) == ([0, "budget_exhausted"], 150)


async def test_spend_that_was_never_reserved_is_recorded_too(shop):
    @shop.skill
    async def work(ctx):
        await ctx.step("surprise", lambda tool: tool.settle({"tokens": 70, "Stamps": 2}))

    run = await run_once(work, shop, within=Budget(tokens=50))
    assert (run.spent["tokens"], run.spent["Stamps"]) == (70, 2)


async def test_a_write_that_did_nothing_costs_only_its_step(shop):
    vendor = Vendor(shop)
    vendor.fail("book suite", NotDone("Sold out."))

    @shop.skill
    async def work(ctx):
        return [await caught(vendor.book(ctx, thing, 100)) for thing in ("suite", "room")]

    run = await run_once(work, shop, within=euros(100))
    assert output_of(run) == ["not_done", "room"]
    assert (run.spent["EUR"], run.spent["steps"]) == (100, 2)


async def test_an_unknown_outcome_is_charged_in_full_until_it_is_known_not_done(shop):
    vendor = Vendor(shop)
    vendor.fail("book room", ConnectionError())

    @shop.skill
    async def work(ctx):
        return await caught(vendor.book(ctx, "room", 80))

    async with serving(shop) as client:
        run = await client.run(work, budget=euros(100))
        assert (run.state, run.spent["EUR"]) == ("waiting", 80)
        await client.settle(run.effects[0].id, "not_done")
        assert (await client.wait(run)).spent["EUR"] == 0


async def test_a_read_that_is_cut_off_is_charged_in_full(shop):
    door = Door()
    haggle = haggling(shop, door)

    @shop.skill
    async def work(ctx):
        await haggle(ctx, 80, 1)

    async with serving(shop) as client:
        run = await client.start(work)
        await door.reached()
        await client.cancel(run)
        assert (await client.wait(run)).spent["EUR"] == 80


@pytest.mark.parametrize(("refund", "kept"), [({}, 0), ({"EUR": 60}, 40), ({"EUR": 500}, 0)])
async def test_an_undo_gives_back_named_meters_only_and_no_more_than_was_paid(shop, refund, kept):
    async def undo(ctx, thing):
        ctx.settle(refund)

    vendor = Vendor(shop, undo=undo, spend={"EUR": 100, "cost": 1, "tokens": 5})

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "room")
        raise RuntimeError

    assert (await run_once(work, shop)).spent == {"steps": 1, "cost": 1, "tokens": 5, "EUR": kept}


async def test_what_an_undo_gives_back_can_be_spent_again(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def child(ctx, thing: str):
        return await vendor.book(ctx, thing, 100)

    @shop.skill
    async def work(ctx):
        first = await ctx.spawn(child, "suite")
        await first.result()
        await first.undo()
        return await ctx.delegate(child, "room")

    run = await run_once(work, shop, within=euros(100))
    assert (output_of(run), run.spent["EUR"], run.spent_by_level[1]["EUR"]) == ("room", 100, 100)
