"""Which calls go ahead, which are refused, and which wait for a person."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

from tallyward import Conflict, Denied, Risk
from tests.rules.helpers import (
    Vendor,
    caught,
    ended,
    euros,
    item,
    items,
    output_of,
    run_once,
    serving,
    trace,
)


def buying(agent, risk=Risk.HIGH, **options):
    """The agent's one skill books a room at the price it is given."""
    vendor = Vendor(agent, risk, **options)

    @agent.skill
    async def buy(ctx, price=0):
        return await vendor.book(ctx, "room", price)

    return vendor


@pytest.mark.parametrize(
    ("autonomy", "fates"),
    [
        ("in-the-loop", ["success", "waiting", "waiting", "waiting", "forbidden"]),
        ("on-the-loop", ["success", "success", "success", "waiting", "forbidden"]),
        ("autonomous", ["success", "success", "success", "waiting", "forbidden"]),
        (None, ["success", "success", "success", "waiting", "forbidden"]),
    ],
)
@pytest.mark.parametrize("risk", Risk, ids=lambda risk: risk.name)
async def test_risk_and_autonomy_decide_who_is_asked(shop, autonomy, fates, risk):
    vendor = buying(shop, risk, undo=None)
    run = await run_once("shop", shop, **{"autonomy": autonomy} if autonomy else {})
    assert (run.error.code if run.error else run.stop or run.state) == fates[risk]
    assert len(vendor.log) == run.spent["steps"] == (fates[risk] == "success")


async def test_in_the_loop_asks_nobody_about_delegations_or_model_steps(shop):
    @shop.skill
    async def child(ctx):
        return await ctx.step("think", lambda: "thought")

    @shop.skill
    async def work(ctx):
        return await ctx.delegate(child)

    assert output_of(await run_once(work, shop, autonomy="in-the-loop")) == "thought"


@pytest.mark.parametrize("autonomy", ["on-the-loop", "autonomous"])
async def test_approve_if_picks_further_calls_for_a_person(shop, autonomy):
    buying(shop, Risk.REVERSIBLE, approve_if=lambda thing, price: price > 100)
    async with serving(shop, autonomy=autonomy) as client:
        assert [(await client.run("shop", price)).state for price in (100, 101)] == ["ended", "waiting"]


async def test_approve_if_cannot_exempt_a_high_risk_call(shop):
    buying(shop, approve_if=lambda thing, price: False)
    assert (await run_once("shop", shop)).state == "waiting"


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (lambda thing, price: price < 5, "not allowed"),
        (lambda thing, price: None if price < 5 else "Ask purchasing.", "Ask purchasing."),
        (lambda thing, price: 1 / (5 - price) > 0, "ZeroDivisionError"),
    ],
    ids=["false", "reason", "raises"],
)
async def test_a_rule_refuses_a_call_and_says_why(shop, rule, reason):
    vendor = buying(shop, Risk.REVERSIBLE, rule=rule)
    async with serving(shop) as client:
        allowed, refused = await client.run("shop", 4), await client.run("shop", 5)
    assert (allowed.stop, refused.error.code, vendor.log) == ("success", "forbidden", ["book room"])
    assert reason in refused.error.message


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_rule_that_gives_a_coroutine_allows_nothing(shop):
    async def allowed(price):
        return False

    vendor = buying(shop, Risk.REVERSIBLE, rule=lambda thing, price: allowed(price))
    run = await run_once("shop", shop)
    assert (run.stop, vendor.log) == ("failure", [])


@pytest.mark.parametrize(
    ("risk", "price", "code", "text"),
    [
        (Risk.FORBIDDEN, "dear", "invalid_input", "price"),
        (Risk.FORBIDDEN, 999, "forbidden", "R4"),
        (Risk.HIGH, 999, "forbidden", "rule"),
        (Risk.HIGH, -5, "forbidden", "rule"),
        (Risk.HIGH, 200, "budget_exhausted", "EUR"),
    ],
)
async def test_the_order_is_schema_permission_rule_budget_and_only_then_a_person(
    shop, risk, price, code, text
):
    buying(shop, risk, rule=lambda thing, price: 0 < price < 500)
    run = await run_once("shop", shop, input=price, within=euros(100))
    assert (run.state, run.error.code) == ("ended", code)
    assert text in run.error.message


@pytest.mark.parametrize(
    ("may_call", "fates"),
    [
        (["bank"], ["paid", "emptied"]),
        (["bank/pay"], ["paid", "forbidden"]),
        (["shop"], ["forbidden", "forbidden"]),
        ([], ["forbidden", "forbidden"]),
    ],
)
async def test_an_agent_calls_only_those_on_its_list(shop, bank, may_call, fates):
    @bank.skill
    async def pay(ctx):
        return "paid"

    @bank.skill
    async def empty(ctx):
        return "emptied"

    @shop.skill
    async def work(ctx):
        return [await caught(ctx.delegate(pay)), await caught(ctx.spawn(empty)) == "forbidden"]

    run = await run_once(work, shop, bank, agents={"shop": {"may_call": may_call}})
    assert output_of(run) == [fates[0], fates[1] == "forbidden"]
    assert len(run.tasks) == 3 - fates.count("forbidden")


@pytest.mark.parametrize("can_undo", [True, False])
async def test_an_approval_shows_who_asks_for_what_at_what_cost(shop, bank, can_undo):
    buying(bank, **{} if can_undo else {"undo": None})

    @shop.skill
    async def middle(ctx):
        return await ctx.delegate("bank", 120)

    @shop.skill
    async def work(ctx):
        return await ctx.delegate(middle)

    async with serving(shop, bank, approval_timeout="8h") as client:
        run = await client.run(work, labels={"customer": "c9"})
        (approval,) = await client.inbox()
        assert (approval.kind, approval.run, approval.agent) == ("approval", run.id, "bank")
        assert approval.path == ["shop/work", "shop/middle", "bank/buy"]
        assert (approval.tool, approval.arguments) == ("book", {"thing": "room", "price": 120})
        assert (approval.spend, approval.labels) == ({"EUR": 120}, {"customer": "c9"})
        assert approval.can_undo is can_undo
        assert ("cannot be undone" in approval.text) is not can_undo
        assert abs(approval.expires_at - approval.created_at - timedelta(hours=8)) < timedelta(seconds=1)
        await client.approve(approval.id)
        assert output_of(await client.wait(run)) == "room"


async def test_a_second_approval_does_nothing_and_the_journal_names_the_first(shop):
    vendor = buying(shop)
    async with serving(shop) as client:
        run = await client.run("shop")
        approval = await item(client, "approval")
        await client.approve(approval, by="ana")
        await client.approve(approval, by="ben")
        await client.wait(run)
        assert (await client.approve(approval, by="cy")).stop == "success"
        (closed,) = await trace(client, run, "item_closed")
    assert (closed.data["how"], closed.data["by"], vendor.log) == ("approved", "ana", ["book room"])


async def test_an_approval_is_for_one_step_even_if_another_has_the_same_arguments(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def work(ctx):
        both = await asyncio.gather(caught(vendor.book(ctx, "room")), caught(vendor.book(ctx, "room")))
        return [*both, await caught(vendor.book(ctx, "room"))]

    async with serving(shop) as client:
        run = await client.start(work)
        first, second = await items(client, "approval", 2)
        await client.approve(second)
        await client.deny(first)
        await client.deny(await item(client, "approval"))
        assert output_of(await client.wait(run)) == ["denied", "room", "denied"]
    assert vendor.log == ["book room"]


async def test_what_acts_is_what_was_approved(shop):
    class Order(BaseModel):
        things: list[str]

    changed = asyncio.Event()

    @shop.tool(risk=Risk.HIGH)
    async def order(ctx, wanted: Order):
        return wanted.things

    @shop.skill
    async def work(ctx):
        wanted = Order(things=["pen"])
        ordering = asyncio.create_task(order(ctx, wanted))
        await ctx.now()
        wanted.things.append("yacht")
        changed.set()
        return await ordering

    async with serving(shop) as client:
        run = await client.start(work)
        await changed.wait()
        await client.approve(await item(client, "approval"))
        assert output_of(await client.wait(run)) == ["pen"]


async def test_a_denial_raises_in_the_task_with_who_and_why_and_is_final(shop):
    vendor = buying(shop)
    async with serving(shop) as client:
        run = await client.run("shop", 50)
        approval = await item(client, "approval")
        await client.deny(approval, by="ana", reason="too dear")
        with pytest.raises(Conflict, match="denied by ana"):
            await client.approve(approval)
        run = await client.wait(run)
    assert (run.stop, run.error.code, run.error.facts["by"]) == ("failure", Denied.code, "ana")
    assert "too dear" in run.error.message
    assert (vendor.log, run.spent["steps"]) == ([], 0)


async def test_an_approval_cannot_be_taken_back_by_denying(shop):
    buying(shop)
    async with serving(shop) as client:
        await client.run("shop")
        approval = await item(client, "approval")
        await client.approve(approval, by="ana")
        with pytest.raises(Conflict, match="approved by ana"):
            await client.deny(approval)


async def test_of_three_pending_one_approved_one_denied_and_one_expired_each_ends_rightly(shop, bank):
    vendor = buying(bank)

    @shop.skill
    async def work(ctx):
        return [str(each) for each in await ctx.map("bank", [1, 2, 3])]

    async with serving(shop, bank, approval_timeout="1500ms", unload_after="50ms") as client:
        run = await client.start(work)
        by_price = {each.arguments["price"]: each for each in await items(client, "approval", 3)}
        await client.deny(by_price[3], by="ana")
        await client.approve(by_price[2])
        expired, approved, denied = output_of(await ended(client, run))
        with pytest.raises(Conflict, match="expired"):
            await client.approve(by_price[1])
    assert ("in time" in expired, approved, "ana denied" in denied) == (True, "room", True)
    assert vendor.log == ["book room"]
