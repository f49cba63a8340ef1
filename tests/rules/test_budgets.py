"""Who is charged, and where a limit stops the work."""

import asyncio
from collections import Counter
from decimal import Decimal

import pytest

from tallyward import Budget, BudgetExhausted, Risk
from tests.rules.helpers import Vendor, caught, euros, output_of, run_once, serving


def ticker(agent, **options):
    calls = []

    @agent.tool(**{"risk": Risk.READ, **options})
    async def tick(ctx, note=None):
        calls.append(note)

    return tick, calls


async def test_a_run_takes_exactly_as_many_steps_as_its_limit(shop):
    tick, calls = ticker(shop)

    @shop.skill
    async def work(ctx):
        while True:
            await tick(ctx)

    run = await run_once(work, shop, within=Budget(steps=7))
    assert (run.stop, run.error.code) == ("budget", "budget_exhausted")
    assert len(calls) == run.spent["steps"] == 7


async def test_an_exhausted_limit_raises_in_the_task_that_asked_and_gives_the_numbers(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "flight", 70)
        with pytest.raises(BudgetExhausted) as refusal:
            await vendor.book(ctx, "suite", 31)
        await vendor.book(ctx, "hostel", 30)
        return refusal.value.facts

    run = await run_once(work, shop, within=euros(100))
    assert output_of(run) == {
        "meter": "EUR",
        "scope": "run",
        "limit": "100",
        "spent": "70",
        "requested": "31",
    }
    assert vendor.log == ["book flight", "book hostel"]
    assert (run.spent["EUR"], run.spent["steps"]) == (100, 2)


@pytest.mark.parametrize(
    ("scope", "budget", "config"),
    [
        ("run", euros(9), {}),
        ("agent", None, {"agents": {"bank": {"budget": {"EUR": 9}}}}),
        ("level", None, {"budget": {"level": {"1": {"EUR": 9}}}}),
        ("day", None, {"budget": {"day": {"EUR": 9}}}),
    ],
)
async def test_64_children_released_together_make_exactly_9_calls(shop, bank, scope, budget, config):
    tick, calls = ticker(bank, spend={"EUR": 1})
    together = asyncio.Barrier(64)

    @bank.skill
    async def pay(ctx, number: int):
        await together.wait()
        await tick(ctx)

    @shop.skill
    async def work(ctx):
        return Counter(each.facts["scope"] if each else "paid" for each in await ctx.map(pay, range(64), 64))

    run = await run_once(work, shop, bank, within=budget, **config)
    assert output_of(run) == {"paid": 9, scope: 55}
    assert len(calls) == run.spent["EUR"] == 9


async def test_every_worker_spawning_five_more_stays_inside_the_roots_grant(shop):
    tick, calls = ticker(shop)

    @shop.skill
    async def breed(ctx, name: str):
        await tick(ctx)
        await ctx.map(breed, [f"{name}.{n}" for n in range(5)])

    run = await run_once(breed, shop, input="0", within=Budget(steps=60))
    assert len(calls) + len(run.tasks) - 1 == run.spent["steps"] == 60
    assert {task.state for task in run.tasks} == {"ended"}


async def test_a_child_that_needs_30_steps_under_a_grant_of_40_finishes(shop):
    tick, calls = ticker(shop)

    @shop.skill
    async def child(ctx, steps: int):
        for step in range(steps):
            await tick(ctx, step)

    @shop.skill
    async def work(ctx):
        await asyncio.gather(*(ctx.delegate(child, steps) for steps in (30, 1, 1)))

    run = await run_once(work, shop, within=Budget(steps=40))
    assert (run.stop, len(calls), run.spent["steps"]) == ("success", 32, 35)
    assert run.tasks[1].limits == {}


async def test_totals_agree_at_every_level_with_a_count_taken_inside_the_tools(shop, bank):
    sell, sold = ticker(shop, spend={"EUR": "0.10"})
    move, moved = ticker(bank, spend={"EUR": "0.01"})

    @bank.skill
    async def leaf(ctx, times: int):
        await asyncio.gather(*(move(ctx) for _ in range(times)))

    @shop.skill
    async def middle(ctx, times: int):
        await sell(ctx, 1)
        await ctx.map(leaf, range(1, times + 1))

    @shop.skill
    async def work(ctx):
        await sell(ctx, 0)
        await ctx.map(middle, [2, 3])

    run = await run_once(work, shop, bank)
    assert (Counter(sold), len(moved)) == ({0: 1, 1: 2}, 9)
    assert run.spent == run.tasks[0].spent == {"steps": 19, "EUR": Decimal("0.39"), "cost": 0}
    assert run.spent_by_level == [
        {"steps": 3, "EUR": Decimal("0.10")},
        {"steps": 7, "EUR": Decimal("0.20")},
        {"steps": 9, "EUR": Decimal("0.09")},
    ]
    assert run.spent_by_agent == {
        "shop": {"steps": 10, "EUR": Decimal("0.30")},
        "bank": {"steps": 9, "EUR": Decimal("0.09")},
    }
    assert [task.spent["steps"] for task in run.tasks if task.level == 1] == [6, 10]


async def test_a_childs_limit_is_a_cap_and_not_a_carve_out(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def child(ctx, price: int):
        return await caught(vendor.book(ctx, "room", price))

    @shop.skill
    async def work(ctx):
        return [
            await ctx.delegate(child, 11, budget=euros(10)),
            await ctx.delegate(child, 10, budget=euros(100)),
            await ctx.delegate(child, 91, budget=euros(1000)),
            await ctx.delegate(child, 90, budget=euros(100)),
        ]

    run = await run_once(work, shop, within=euros(100))
    assert output_of(run) == ["budget_exhausted", "room", "budget_exhausted", "room"]


async def test_a_tasks_limit_covers_its_subtree(shop):
    tick, calls = ticker(shop)

    @shop.skill
    async def grandchild(ctx):
        while True:
            await tick(ctx)

    @shop.skill
    async def child(ctx):
        await ctx.delegate(grandchild)

    @shop.skill
    async def work(ctx):
        return await caught(ctx.delegate(child, budget=Budget(steps=4)))

    run = await run_once(work, shop)
    assert (output_of(run), len(calls)) == ("budget_exhausted", 3)
    assert [task.stop for task in run.tasks] == ["success", "budget", "budget"]


async def test_an_agents_limit_leaves_out_what_it_delegates_and_starts_afresh_in_each_run(shop, bank):
    tick, calls = ticker(bank)

    @bank.skill
    async def pay(ctx):
        for _ in range(3):
            await tick(ctx)
        return "paid"

    @shop.skill
    async def work(ctx):
        return [await caught(ctx.delegate(pay)) for _ in range(2)]

    async with serving(shop, bank, agents={"shop": {"budget": {"steps": 1}}}) as client:
        for _ in range(2):
            assert output_of(await client.run(work)) == ["paid", "budget_exhausted"]
    assert len(calls) == 6


async def test_a_days_limit_spans_runs_and_gets_back_what_is_undone(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def work(ctx, regret: bool):
        await vendor.book(ctx, "room", 60)
        assert not regret

    async with serving(shop, budget={"day": {"EUR": 100}}) as client:
        runs = [await client.run(work, regret) for regret in (True, False, False)]
    assert [run.stop for run in runs] == ["failure", "success", "budget"]
    assert "[budget.day]" in runs[2].error.suggestion


async def test_given_limits_replace_the_defaults_one_by_one(shop):
    @shop.skill
    async def work(ctx):
        pass

    plain = await run_once(work, shop)
    given = await run_once(work, shop, within=euros(20, steps=5000))
    assert plain.limits == {"steps": 1000, "time": 1800, "cost": 5, "depth": 8}
    assert given.limits == {**plain.limits, "steps": 5000, "EUR": 20}


async def test_a_task_can_tighten_its_own_limits_and_never_loosen_them(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def child(ctx):
        await ctx.limit(euros(1000))
        return await caught(vendor.book(ctx, "suite", 31))

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "flight", 20)
        await ctx.limit(euros(50))
        await ctx.limit(euros(1000, steps=10**6))
        return [await ctx.delegate(child), await caught(vendor.book(ctx, "room", 30))]

    run = await run_once(work, shop, within=euros(100))
    assert output_of(run) == ["budget_exhausted", "room"]
    assert (run.limits["EUR"], run.limits["steps"]) == (50, 1000)


async def test_a_task_and_its_tools_see_what_is_left_under_the_tightest_limit(shop):
    @shop.tool(risk=Risk.READ, spend={"EUR": 30})
    async def look(ctx):
        return int(ctx.budget.meters["EUR"])

    @shop.skill
    async def child(ctx):
        before = ctx.budget
        inside = await look(ctx)
        return [before.steps, before.depth, before.tokens, inside, int(ctx.budget.meters["EUR"])]

    @shop.skill
    async def work(ctx):
        return await ctx.delegate(child, budget=euros(50, steps=100))

    run = await run_once(work, shop, within=euros(80, steps=10))
    assert output_of(run) == [9, 7, None, 50, 20]


async def test_depth_counts_levels_below_the_task_that_has_the_limit(shop):
    @shop.skill
    async def dive(ctx, level: int):
        try:
            return await ctx.delegate(dive, level + 1, budget=Budget(depth=2) if level == 0 else None)
        except BudgetExhausted as error:
            return [level, error.facts["meter"]]

    assert output_of(await run_once(dive, shop, input=0)) == [3, "depth"]
    assert output_of(await run_once(dive, shop, input=1, within=Budget(depth=0))) == [1, "depth"]


async def test_risk_counts_only_high_risk_steps(shop):
    look, looks = ticker(shop)
    vendor = Vendor(shop, Risk.HIGH, evidence="result == null && args.price == 0")

    @shop.skill
    async def work(ctx):
        await look(ctx)
        return [await caught(vendor.book(ctx, thing)) for thing in "abc"], await look(ctx)

    run = await run_once(work, shop, within=Budget(risk=2), autonomy="autonomous")
    assert output_of(run)[0] == ["a", "b", "budget_exhausted"]
    assert (run.spent["risk"], len(looks)) == (2, 2)


@pytest.mark.parametrize("budget", [Budget(model_calls=2), Budget(tokens=1200), Budget(cost="0.025")])
async def test_a_step_is_metered_by_what_it_reserves_and_settles(shop, budget):
    async def think(ctx):
        ctx.settle({"tokens": 150})
        return "thought"

    @shop.skill
    async def work(ctx):
        worst = {"model_calls": 1, "tokens": 1000, "cost": "0.01"}
        return [await caught(ctx.step("think", think, reserve=worst)) for _ in range(3)]

    run = await run_once(work, shop, within=budget)
    assert output_of(run) == ["thought", "thought", "budget_exhausted"]
    assert run.spent == {"steps": 2, "model_calls": 2, "tokens": 300, "cost": Decimal("0.02")}


async def test_money_adds_up_exactly(shop):
    tick, calls = ticker(shop, spend=lambda note: {"EUR": note})

    @shop.skill
    async def work(ctx):
        for amount in ("0.10", "0.20", "99999999999999.99", "0.01"):
            await tick(ctx, amount)

    run = await run_once(work, shop, within=euros("100000000000000.29"))
    assert (run.stop, len(calls), run.spent["EUR"]) == ("budget", 3, Decimal("100000000000000.29"))


async def test_only_tools_steps_and_delegations_cost_a_step(shop):
    @shop.skill
    async def work(ctx):
        async with ctx.board.lock("door"):
            await ctx.board.put("key", 1)
        await ctx.emit(await ctx.now())
        await ctx.sleep(0)
        await ctx.discover("things")

    run = await run_once(work, shop, within=Budget(steps=0))
    assert (run.stop, run.spent["steps"]) == ("success", 0)


async def test_what_is_left_can_be_handed_to_a_child_as_its_budget(shop):
    @shop.skill
    async def child(ctx):
        return [ctx.budget.steps, ctx.budget.depth, ctx.budget.deadline.year]

    @shop.skill
    async def work(ctx):
        return await ctx.delegate(child, budget=ctx.budget)

    run = await run_once(work, shop, within=euros(5, steps=9, deadline="2100-01-01T00:00:00Z"))
    assert output_of(run) == [8, 7, 2100]
