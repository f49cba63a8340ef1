"""Giving work to children, and taking what they give back."""

import asyncio
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from tallyward import Agent, AgentError, Budget, InvalidInput
from tests.rules.helpers import (
    Door,
    caught,
    forever,
    output_of,
    run_once,
    serving,
    trace,
    waiting_for,
)


class Invoice(BaseModel):
    due: date
    amount: Decimal


INVOICE = Invoice(due=date(2027, 3, 1), amount=Decimal("19.90"))


async def test_a_target_is_a_path_an_agent_with_one_skill_a_skill_or_a_match(shop, bank):
    @bank.skill
    async def double(ctx, number: int) -> int:
        """Double a deposit."""
        return number * 2

    @shop.skill
    async def work(ctx):
        targets = ["bank/double", "bank", double, (await ctx.discover("double a deposit"))[0]]
        return [await ctx.delegate(target, 21) for target in targets]

    run = await run_once(work, shop, bank)
    assert output_of(run) == [42] * 4
    assert [(task.parent, task.agent, task.skill, task.level) for task in run.tasks] == [
        (None, "shop", "work", 0),
        *[(run.tasks[0].id, "bank", "double", 1)] * 4,
    ]


async def test_inputs_and_outputs_arrive_as_their_declared_types(shop):
    seen = []

    @shop.skill
    async def echo(ctx, invoice: Invoice) -> Invoice:
        seen.append(invoice)
        return invoice

    @shop.skill
    async def work(ctx):
        seen.append(await ctx.delegate(echo, INVOICE))
        seen.append(await ctx.delegate("shop/echo", INVOICE, returns=Invoice))
        return await ctx.delegate("shop/echo", INVOICE)

    assert output_of(await run_once(work, shop)) == {"due": "2027-03-01", "amount": "19.90"}
    assert seen == [INVOICE] * 5


async def test_big_whole_numbers_cross_every_hop_unchanged(shop):
    @shop.skill
    async def echo(ctx, number: int) -> int:
        return (await ctx.board.put("number", number)).value

    @shop.skill
    async def work(ctx, number: int) -> int:
        return await ctx.delegate(echo, number)

    for number in (2**53 + 1, 10**30 + 1):
        assert output_of(await run_once(work, shop, input=number)) == number


async def test_spawned_children_run_beside_their_parent_and_each_other(shop):
    together = asyncio.Barrier(3)

    @shop.skill
    async def child(ctx, name: str):
        await together.wait()
        return name

    @shop.skill
    async def work(ctx):
        first, second = await ctx.spawn(child, "a"), await ctx.spawn(child, "b")
        await together.wait()
        return [await second.result(), await first.result(), await first.result()]

    assert output_of(await run_once(work, shop)) == ["b", "a", "a"]


@pytest.fixture
def racer(shop):
    @shop.skill
    async def racer(ctx, fate: str):
        if fate == "hang":
            await forever()
        if fate == "fail":
            raise RuntimeError("fell over")
        return fate

    return racer


async def test_wait_gives_the_first_to_succeed_and_passes_over_failures(shop, racer):
    @shop.skill
    async def work(ctx):
        handles = [await ctx.spawn(racer, fate) for fate in ("hang", "fail", "a", "b")]
        return [await winner.result() for winner in await ctx.wait(handles, need=2)]

    run = await run_once(work, shop)
    assert sorted(output_of(run)) == ["a", "b"]
    assert run.tasks[1].stop == "canceled"


async def test_wait_raises_as_soon_as_enough_successes_are_out_of_reach(shop, racer):
    @shop.skill
    async def work(ctx):
        await ctx.wait([await ctx.spawn(racer, fate) for fate in ("hang", "fail", "fail")], need=2)

    assert "fell over" in (await run_once(work, shop)).error.message


async def test_wait_needs_all_by_default_and_none_of_none(shop, racer):
    @shop.skill
    async def work(ctx):
        handles = [await ctx.spawn(racer, fate) for fate in "abc"]
        return [len(await ctx.wait(handles)), await ctx.wait([]), await ctx.wait(handles, need=0)]

    assert output_of(await run_once(work, shop)) == [3, [], []]


async def test_wait_passes_over_a_result_that_fails_its_check(shop, racer):
    door = Door()

    @shop.skill
    async def slow(ctx):
        await door()
        return "good"

    def check(result):
        door.open()
        return result == "good"

    @shop.skill
    async def work(ctx):
        handles = [await ctx.spawn(racer, "bad", check=check), await ctx.spawn(slow, check=check)]
        (winner,) = await ctx.wait(handles, need=1)
        return await winner.result()

    assert output_of(await run_once(work, shop)) == "good"


async def test_map_gives_results_or_errors_in_the_order_of_its_inputs(shop):
    last_is_done = asyncio.Event()

    @shop.skill
    async def invert(ctx, number: int) -> float:
        if number == 1:
            await last_is_done.wait()
        elif number == 4:
            last_is_done.set()
        return 1 / number

    @shop.skill
    async def work(ctx):
        results = await ctx.map(invert, iter([1, 0, "two", 4]))
        assert [type(each) for each in results] == [float, AgentError, InvalidInput, float]
        return [results[0], results[3], await ctx.map(invert, [])]

    assert output_of(await run_once(work, shop)) == [1, 0.25, []]


@pytest.mark.parametrize(("options", "most"), [({"limit": 3}, 3), ({}, 20)])
async def test_map_keeps_as_many_children_open_as_its_limit(shop, options, most):
    together = asyncio.Barrier(most)

    @shop.skill
    async def child(ctx, number: int):
        await together.wait()

    @shop.skill
    async def work(ctx):
        await ctx.map(child, range(2 * most), **options)

    async with serving(shop) as client:
        run, now, peak = await client.start(work), 0, 0
        async for event in client.events(run):
            if event.level == 1:
                now += {"task_started": 1, "task_ended": -1}.get(event.kind, 0)
                peak = max(peak, now)
    assert (peak, now) == (most, 0)


async def test_an_agent_opens_no_more_tasks_than_it_has_slots():
    desk, door, order = Agent("desk", max_open_tasks=1), Door(), []

    @desk.skill
    async def serve(ctx, name: str):
        order.append(name)
        await door()

    async with serving(desk) as client:
        runs = [await client.start(serve, name) for name in "abc"]
        await door.reached()
        assert (await waiting_for(client, runs[1], "a slot")).tasks[0].state == "queued"
        assert order == ["a"]
        await client.cancel(runs[1])
        door.open()
        assert [(await client.wait(run)).stop for run in runs] == ["success", "canceled", "success"]
    assert order == ["a", "c"]


async def test_a_stream_arrives_in_order_while_the_child_still_works(shop):
    door = Door()

    @shop.skill
    async def bill(ctx):
        await ctx.emit(INVOICE)
        await door()
        await ctx.emit(INVOICE.model_copy(update={"amount": Decimal(5)}))
        return "done"

    @shop.skill
    async def work(ctx):
        handle, amounts = await ctx.spawn(bill), []
        async for invoice in handle.stream(Invoice):
            door.open()
            amounts.append(invoice.amount)
        return [sum(amounts), await handle.result(), len([each async for each in handle.stream()])]

    assert output_of(await run_once(work, shop)) == ["24.90", "done", 2]


async def test_a_stream_gives_its_items_and_then_the_childs_error(shop):
    seen = []

    @shop.skill
    async def child(ctx):
        for each in (None, [], 1, 1):
            await ctx.emit(each)
        raise RuntimeError("ran dry")

    @shop.skill
    async def work(ctx):
        async for each in (await ctx.spawn(child)).stream():
            seen.append(each)

    assert "ran dry" in (await run_once(work, shop)).error.message
    assert seen == [None, [], 1, 1]


async def test_an_item_of_the_wrong_type_fails_the_readers_check(shop):
    @shop.skill
    async def child(ctx):
        await ctx.emit("many")

    @shop.skill
    async def work(ctx):
        return await caught(anext((await ctx.spawn(child)).stream(int)))

    assert output_of(await run_once(work, shop)) == "check_failed"


async def test_discover_ranks_skills_and_filters_by_tag(shop, bank):
    @bank.skill(tags=["money"])
    async def refund(ctx, invoice: Invoice) -> bool:
        """Refund a card payment."""

    @bank.skill(tags=["money", "fx"])
    async def convert(ctx):
        """Convert a payment between currencies."""

    @shop.skill
    async def work(ctx):
        best = (await ctx.discover("refunding card payments"))[0]
        assert (best.agent, best.skill, best.online) == ("bank", "refund", True)
        assert set(best.input_schema["properties"]) == {"due", "amount"}
        tagged = await ctx.discover("payment", tags=["money", "fx"])
        return [[match.skill for match in tagged], await ctx.discover("zebra")]

    assert output_of(await run_once(work, shop, bank)) == [["convert"], []]


async def test_a_grandchilds_success_never_hides_its_parents_failure(shop):
    @shop.skill
    async def grandchild(ctx):
        return "all is well"

    @shop.skill
    async def child(ctx):
        await ctx.emit(await ctx.delegate(grandchild))
        raise RuntimeError("it is not")

    @shop.skill
    async def work(ctx):
        return await ctx.delegate(child)

    run = await run_once(work, shop)
    assert (run.stop, run.output) == ("failure", None)
    assert [task.stop for task in run.tasks] == ["failure", "failure", "success"]


async def test_a_delegation_cycle_is_stopped_at_once_and_explained(shop, bank):
    @bank.skill
    async def check(ctx, order: dict):
        return await ctx.delegate("shop/sell", dict(reversed(order.items())))

    @shop.skill
    async def sell(ctx, order: dict):
        return await ctx.delegate(check, order)

    run = await run_once(sell, shop, bank, input={"thing": "pen", "count": 2})
    assert (run.stop, run.error.code, len(run.tasks)) == ("failure", "loop", 2)
    assert "shop/sell > bank/check > shop/sell" in run.error.message
    assert run.error.suggestion


async def test_recursion_on_smaller_work_and_repeats_among_siblings_are_no_cycle(shop):
    @shop.skill
    async def fibonacci(ctx, n: int) -> int:
        return n if n < 2 else sum(await ctx.map(fibonacci, [n - 1, n - 2]))

    assert output_of(await run_once(fibonacci, shop, input=6)) == 8


async def test_recursion_without_end_is_bounded_by_the_default_depth(shop):
    @shop.skill
    async def dive(ctx, level: int):
        await ctx.delegate(dive, level + 1)

    run = await run_once(dive, shop, input=0)
    assert (run.stop, run.error.facts["meter"], len(run.tasks)) == ("budget", "depth", 9)


async def test_a_failure_at_the_greatest_depth_reaches_the_root(shop):
    @shop.skill
    async def dive(ctx, level: int):
        await ctx.delegate(dive, level + 1)

    async with serving(shop) as client:
        run = await client.run(dive, 0, budget=Budget(depth=100))
        assert len(await trace(client, run, "task_ended")) == len(run.error.path) == 101
