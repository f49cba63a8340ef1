"""Only transient failures are tried again, a bounded number of times, and each try is charged."""

import asyncio
from collections import Counter

import pytest

from tallyward import AgentError, Budget, NotDone, Risk
from tests.rules.helpers import Door, Vendor, ended, euros, forever, item, output_of, run_once, serving, trace

BUSY = NotDone("Busy.", retryable=True)


def flaky(agent, errors, risk=Risk.READ, **options):
    """The agent's one skill calls a tool that raises `errors` in turn, then works. Gives each try's key."""
    keys = []

    @agent.tool(risk=risk, **options)
    async def call(ctx):
        keys.append(ctx.key)
        if len(keys) <= len(errors):
            raise errors[len(keys) - 1]
        return "worked"

    @agent.skill
    async def work(ctx):
        return await call(ctx)

    return keys


@pytest.mark.parametrize("error", [ConnectionError(), TimeoutError(), AgentError("503", retryable=True)])
async def test_a_transient_failure_is_tried_again_with_the_same_key_and_each_try_is_charged(shop, error):
    keys = flaky(shop, [error], spend={"EUR": 3})
    run = await run_once("shop", shop)
    assert (output_of(run), run.spent["steps"], run.spent["EUR"]) == ("worked", 2, 6)
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize("error", [ValueError("bad"), AgentError("400"), NotDone("Sold out.")])
async def test_any_other_failure_is_not(shop, error):
    keys = flaky(shop, [error])
    run = await run_once("shop", shop)
    assert (run.stop, run.error.retryable, len(keys)) == ("failure", False, 1)


@pytest.mark.parametrize(("options", "tries"), [({"retries": 0}, 1), ({"retries": 1}, 2), ({}, 3)])
async def test_retries_are_bounded_and_the_last_error_comes_through(shop, options, tries):
    keys = flaky(shop, [ConnectionError(f"try {n}") for n in range(1, 9)], **options)
    error = (await run_once("shop", shop)).error
    assert (len(keys), error.message, error.retryable) == (tries, f"ConnectionError: try {tries}", True)
    assert error.facts["type"] == "ConnectionError"


async def test_a_tools_error_keeps_its_field_and_suggested_action(shop):
    flaky(shop, [NotDone("No such day.", field="date", suggestion="Pick a weekday.")], Risk.REVERSIBLE)
    run = await run_once("shop", shop)
    assert (run.error.code, run.error.field, run.error.suggestion) == ("not_done", "date", "Pick a weekday.")
    assert run.effects == []


async def test_the_budget_bounds_retries(shop):
    keys = flaky(shop, [ConnectionError()] * 9, retries=9)
    run = await run_once("shop", shop, within=Budget(steps=2))
    assert (run.stop, len(keys)) == ("budget", 2)


async def test_the_budget_bounds_repeats_of_a_write(shop):
    keys = flaky(shop, [ConnectionError()] * 9, Risk.REVERSIBLE, idempotent=True, retries=9)
    run = await run_once("shop", shop, within=Budget(steps=2))
    assert (run.state, run.effects[0].state, run.spent["steps"], len(keys)) == ("waiting", "unknown", 2, 2)


async def test_a_write_that_did_nothing_is_tried_again_and_paid_for_once(shop):
    keys = flaky(shop, [BUSY], Risk.REVERSIBLE, spend={"EUR": 100})
    run = await run_once("shop", shop, within=euros(100))
    assert (output_of(run), len(keys), run.spent["EUR"], len(run.effects)) == ("worked", 2, 100, 1)


@pytest.mark.parametrize("error", [BUSY, ConnectionError()], ids=["not done", "unknown"])
@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_high_risk_call_is_tried_again_only_if_idempotent_and_on_the_same_approval(
    shop, error, idempotent
):
    keys = flaky(shop, [error], Risk.HIGH, idempotent=idempotent)
    async with serving(shop) as client:
        run = await client.run("shop", budget=Budget(risk=1))
        await client.approve(await item(client, "approval"))
        run = await client.wait(run)
    assert (run.stop == "success", len(keys), run.spent["risk"]) == (idempotent, 1 + idempotent, 1)


async def test_a_tool_that_hangs_is_timed_out(shop):
    @shop.tool(risk=Risk.READ, timeout="200ms", retries=0)
    async def look(ctx):
        await forever()

    @shop.skill
    async def work(ctx):
        await look(ctx)

    error = (await run_once(work, shop)).error
    assert ("did not finish within 0.2 s" in error.message, error.retryable) == (True, True)


async def test_a_failed_child_is_not_run_again(shop):
    calls = []

    @shop.skill
    async def child(ctx):
        calls.append(ctx)
        raise ConnectionError

    @shop.skill
    async def work(ctx):
        await ctx.delegate(child)

    assert ((await run_once(work, shop)).stop, len(calls)) == ("failure", 1)


async def test_a_canceled_run_makes_no_further_try(shop):
    door, tries = Door(), []

    @shop.tool(risk=Risk.REVERSIBLE, retries=9)
    async def write(ctx):
        tries.append(ctx.key)
        await door()
        raise BUSY

    @shop.skill
    async def work(ctx):
        await write(ctx)

    async with serving(shop) as client:
        run = await client.start(work)
        await door.reached()
        await client.cancel(run)
        door.open()
        run = await ended(client, run)
        assert (len(tries), len(await trace(client, run, "try_failed")), run.effects) == (1, 1, [])


async def test_every_call_has_a_key_of_its_own(shop):
    @shop.tool(risk=Risk.REVERSIBLE)
    async def write(ctx):
        return ctx.key

    @shop.skill
    async def child(ctx):
        return [await write(ctx), await write(ctx)]

    @shop.skill
    async def work(ctx):
        return [*await ctx.delegate(child), *await ctx.delegate(child)]

    async with serving(shop) as client:
        keys = [*output_of(await client.run(work)), *output_of(await client.run(work))]
    keys += output_of(await run_once(work, shop))
    assert len(set(keys)) == 12


@pytest.mark.parametrize("risk", [Risk.READ, Risk.REVERSIBLE], ids=["retry", "repeat"])
async def test_every_try_gets_the_arguments_that_were_journaled(shop, risk):
    seen = []

    @shop.tool(risk=risk, idempotent=True)
    async def send(ctx, payment: dict):
        seen.append(payment.pop("currency", "none given"))
        if len(seen) == 1:
            raise ConnectionError

    @shop.skill
    async def work(ctx):
        await send(ctx, {"amount": 5000, "currency": "JPY"})

    assert ((await run_once(work, shop)).stop, seen) == ("success", ["JPY", "JPY"])


async def test_a_reconcile_or_an_undo_that_keeps_failing_ends_with_a_person(shop, bank):
    tries = Counter()

    def broken(name):
        async def errand(ctx, *given):
            tries[name] += 1
            raise ConnectionError(f"No {name} today")

        return errand

    keys = flaky(bank, [ValueError()], Risk.REVERSIBLE, reconcile=broken("reconcile"), timeout="200ms")
    vendor = Vendor(shop, undo=broken("undo"))

    @shop.skill
    async def regret(ctx):
        await vendor.book(ctx, "room")
        raise RuntimeError

    async with serving(shop, bank) as client:
        await asyncio.gather(client.run("bank"), client.run(regret))
        assert "No reconcile today" in (await item(client, "unknown_outcome")).text
        assert "No undo today" in (await item(client, "undo_failed")).text
    assert (tries, len(keys)) == ({"reconcile": 5, "undo": 5}, 1)
