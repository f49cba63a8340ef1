"""Errors keep their code, path and facts across every hop, and say what to do next."""

import asyncio

import pytest

import tallyward
from tallyward import Risk, TallywardError
from tests.rules.helpers import caught, output_of, run_once, serving

CODES = {
    "AgentError": "agent_error",
    "BudgetExhausted": "budget_exhausted",
    "CheckFailed": "check_failed",
    "Conflict": "conflict",
    "Deadlock": "deadlock",
    "Denied": "denied",
    "Forbidden": "forbidden",
    "InvalidInput": "invalid_input",
    "Loop": "loop",
    "NoAgent": "no_agent",
}


class Mute(Exception):
    def __str__(self):
        return self.never_set


@pytest.mark.parametrize(("name", "code"), CODES.items())
async def test_an_error_crosses_every_hop_whole_and_ends_each_parent_with_its_code(shop, bank, name, code):
    kind, seen = getattr(tallyward, name), []

    @bank.skill
    async def pay(ctx):
        raise kind("No.", suggestion="Try later.", facts={"card": "visa"}, field="card", retryable=True)

    @shop.skill
    async def middle(ctx):
        await ctx.delegate(pay)

    @shop.skill
    async def work(ctx):
        try:
            await ctx.delegate(middle)
        except TallywardError as error:
            seen.append(error)
            raise

    run = await run_once(work, shop, bank)
    assert [type(error) for error in seen] == [kind]
    for error in (seen[0], run.error):
        assert (error.code, error.message, str(error)) == (code, "No.", "No.\nTry later.")
        assert (error.facts, error.field, error.retryable) == ({"card": "visa"}, "card", True)
        assert error.path == ("shop/work", "shop/middle", "bank/pay")
    assert {task.stop for task in run.tasks} == {"budget" if code == "budget_exhausted" else "failure"}


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (KeyError("sku"), "KeyError: 'sku'"),
        (SystemExit(3), "SystemExit: 3"),
        (asyncio.CancelledError(), "ancelled"),
        (ValueError("caf\udce9"), "ValueError: caf"),
        (ValueError("x" * 10**7), "ValueError: xxx"),
        (Mute(), "Mute"),
        (BaseException("as pytest.fail raises"), "as pytest.fail raises"),
    ],
    ids=["plain", "exit", "cancelled", "not unicode", "huge", "broken str", "base"],
)
@pytest.mark.parametrize("where", ["skill", "tool"])
async def test_any_other_exception_is_an_agent_error_and_the_worker_lives_on(
    caplog, shop, error, text, where
):
    # Parallel pytest cannot pass on a log line that is not valid Unicode.
    caplog.set_level("ERROR", "tallyward")

    @shop.tool(risk=Risk.READ)
    async def look(ctx):
        raise error

    @shop.skill
    async def work(ctx, fail: bool):
        if fail and where == "skill":
            raise error
        if fail:
            await look(ctx)

    async with serving(shop) as client:
        run = await client.run(work, True)
        assert (run.stop, run.error.code) == ("failure", "agent_error")
        assert text in run.error.message
        assert (await client.run(work, False)).stop == "success"


async def test_an_error_keeps_its_code_through_a_task_group(shop):
    @shop.skill
    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.sleep("1h"))
            group.create_task(ctx.delegate("nobody"))

    assert (await run_once(work, shop)).error.code == "no_agent"


async def test_an_error_whose_message_is_mostly_facts_still_ends_its_task(shop):
    @shop.skill
    async def work(ctx):
        raise tallyward.AgentError("Rejected rows.", facts={f"row {n}": "x" * 5000 for n in range(2000)})

    run = await run_once(work, shop)
    assert (run.stop, run.error.message) == ("failure", "Rejected rows.")


@pytest.mark.parametrize(
    ("target", "hint"),
    [("bnak/pay", "Did you mean 'bank'"), ("bank/pya", "bank/pay"), ("bank", "bank/pay, bank/refund")],
)
async def test_an_unknown_target_says_what_there_is_and_costs_nothing(shop, bank, target, hint):
    @bank.skill
    async def pay(ctx):
        pass

    @bank.skill
    async def refund(ctx):
        pass

    @shop.skill
    async def work(ctx):
        await ctx.delegate(target)

    run = await run_once(work, shop, bank)
    assert (run.error.code, run.error.path, run.spent["steps"]) == ("no_agent", ("shop/work",), 0)
    assert hint in str(run.error)


async def test_an_input_that_does_not_fit_names_its_field_and_never_reaches_the_skill(shop):
    seen = []

    @shop.skill
    async def child(ctx, counts: dict[str, int]):
        seen.append(counts)

    @shop.skill
    async def work(ctx):
        await ctx.delegate(child, {"pens": "many"})

    error = (await run_once(work, shop)).error
    assert (error.code, error.field, seen) == ("invalid_input", "pens", [])
    assert "shop/child" in error.message


async def test_a_tools_result_must_fit_its_type(shop):
    @shop.tool(risk=Risk.READ)
    async def count(ctx) -> int:
        return "many"

    @shop.skill
    async def work(ctx):
        return [await caught(count(ctx)), await caught(ctx.step("guess", lambda: "many", returns=int))]

    assert output_of(await run_once(work, shop)) == ["check_failed"] * 2
