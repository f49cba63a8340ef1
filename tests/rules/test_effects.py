"""A write whose outcome is unknown is repeated, reconciled, or settled by a person. It happens once."""

import asyncio
from contextlib import suppress

import pytest
from pydantic import BaseModel

from tallyward import Budget, BudgetExhausted, Conflict, InvalidInput, NotDone, NotFound, Risk
from tests.rules.helpers import (
    Door,
    caught,
    ended,
    euros,
    forever,
    item,
    items,
    output_of,
    run_once,
    serving,
    trace,
)

QUICK = "200ms"


class Receipt(BaseModel):
    number: int


class Till:
    """The agent's one skill charges a card. Each try follows the next word of `script`, and then works."""

    def __init__(self, agent, *script, honours_keys=False, reconcile=False, **options):
        self.charges, self.refunds, self.keys, self.lookups = [], [], [], []
        script = iter(script)

        async def refund(ctx, receipt):
            self.refunds.append(receipt.number)

        async def look_up(ctx, amount):
            self.lookups.append((ctx.key, amount))
            if ctx.key not in self.charges:
                raise NotDone("The bank has no such charge.")
            return Receipt(number=self.charges.index(ctx.key) + 1)

        if reconcile:
            options |= {"reconcile": look_up if reconcile is True else reconcile, "timeout": QUICK}

        @agent.tool(risk=Risk.REVERSIBLE, undo=refund, spend=lambda amount: {"EUR": amount}, **options)
        async def charge(ctx, amount: int) -> Receipt:
            self.keys.append(ctx.key)
            fate = next(script, "works")
            if fate == "request lost":
                raise ConnectionError(fate)
            if fate == "refused":
                raise NotDone(fate)
            if not (honours_keys and ctx.key in self.charges):
                self.charges.append(ctx.key)
            if fate == "hangs":
                await forever()
            if fate == "reply lost":
                raise ValueError(fate)
            return "garbled" if fate == "garbled" else Receipt(number=len(self.charges))

        @agent.skill
        async def pay(ctx):
            return await charge(ctx, 40)


async def test_intent_is_journaled_before_the_act(bank):
    door = Door()

    @bank.tool(risk=Risk.REVERSIBLE)
    async def charge(ctx, amount: int):
        await door()

    @bank.skill
    async def pay(ctx):
        await charge(ctx, 40)

    async with serving(bank) as client:
        run = await client.start(pay)
        await door.reached()
        (intent,) = await trace(client, run, "tool_called")
        assert (intent.data["tool"], intent.data["arguments"]) == ("charge", {"amount": 40})


@pytest.mark.parametrize("fate", ["reply lost", "request lost", "hangs"])
async def test_an_idempotent_write_is_repeated_with_its_key_and_paid_for_once(bank, fate):
    till = Till(bank, fate, honours_keys=True, idempotent=True, timeout=QUICK if fate == "hangs" else 60)
    run = await run_once("bank", bank, within=euros(40))
    assert (output_of(run), run.spent["EUR"], run.spent["steps"]) == ({"number": 1}, 40, 2)
    assert till.keys == till.charges * 2
    assert [(effect.tool, effect.state) for effect in run.effects] == [("charge", "standing")]


async def test_a_repeat_that_is_refused_says_nothing_about_the_first_try(bank):
    Till(bank, "reply lost", "refused", idempotent=True)
    run = await run_once("bank", bank)
    assert (run.state, run.effects[0].state, run.spent["EUR"]) == ("waiting", "unknown", 40)


@pytest.mark.parametrize("fate", ["reply lost", "hangs", "garbled"])
async def test_reconcile_finds_the_result_of_a_write_that_happened(bank, fate):
    till = Till(bank, fate, reconcile=True)
    run = await run_once("bank", bank)
    assert (output_of(run), run.spent["EUR"]) == ({"number": 1}, 40)
    assert (till.keys, till.lookups) == (till.charges, [(till.charges[0], 40)])


async def test_reconcile_finds_that_a_write_did_not_happen(bank):
    till = Till(bank, "request lost", reconcile=True)
    run = await run_once("bank", bank)
    assert (run.error.code, run.spent["EUR"], run.effects, till.charges) == ("not_done", 0, [], [])


async def test_reconcile_is_not_asked_before_the_writes_timeout_has_passed(bank):
    async def look_up(ctx):
        raise NotDone

    @bank.tool(risk=Risk.REVERSIBLE, reconcile=look_up, timeout="1h")
    async def charge(ctx):
        raise ConnectionError

    @bank.skill
    async def pay(ctx):
        charging = asyncio.create_task(charge(ctx))
        await ctx.sleep("300ms")
        await ctx.ask(f"Done: {charging.done()}")

    async with serving(bank) as client:
        run = await client.run(pay)
        assert ((await item(client, "question")).text, run.effects[0].state) == ("Done: False", "unknown")


async def test_reconcile_is_asked_when_repeats_have_not_helped(bank):
    till = Till(bank, *["reply lost"] * 9, honours_keys=True, idempotent=True, retries=1, reconcile=True)
    assert output_of(await run_once("bank", bank)) == {"number": 1}
    assert (len(till.keys), len(till.charges), len(till.lookups)) == (2, 1, 1)


async def test_otherwise_a_person_is_asked_and_the_caller_waits(bank):
    till = Till(bank, "reply lost")
    async with serving(bank) as client:
        run = await client.run("bank")
        unknown = await item(client, "unknown_outcome")
        assert (run.state, run.effects[0].state, unknown.effect) == ("waiting", "unknown", run.effects[0].id)
        assert (unknown.tool, unknown.arguments, unknown.spend) == ("charge", {"amount": 40}, {"EUR": 40})
        assert "reply lost" in unknown.text
        await client.settle(unknown.effect, "done", result=Receipt(number=1), by="ana")
        run = await client.wait(run)
        assert [event.data["by"] for event in await trace(client, run, "item_closed")] == ["ana"]
    assert (output_of(run), run.effects[0].state, len(till.keys)) == ({"number": 1}, "standing", 1)


async def test_a_person_can_find_that_it_was_not_done(bank):
    till = Till(bank, "request lost")
    async with serving(bank) as client:
        run = await client.run("bank")
        await client.settle(run.effects[0].id, "not_done")
        run = await client.wait(run)
    assert (run.error.code, run.effects, till.refunds, len(till.keys)) == ("not_done", [], [], 1)


async def test_a_person_can_have_it_tried_again_with_the_same_key(bank):
    till = Till(bank, "request lost", "request lost")
    async with serving(bank, unload_after="50ms") as client:
        run = await client.run("bank")
        for _ in range(2):
            await client.settle((await item(client, "unknown_outcome")).effect, "retry")
        run = await client.wait(run)
    assert (output_of(run), run.spent["steps"], run.spent["EUR"]) == ({"number": 1}, 3, 40)
    assert till.keys == till.charges * 3


async def test_a_retry_needs_a_step_and_a_verdict_does_not(bank):
    Till(bank, "request lost")
    async with serving(bank) as client:
        run = await client.run("bank", budget=Budget(steps=1))
        with pytest.raises(BudgetExhausted):
            await client.settle(run.effects[0].id, "retry")
        await client.settle(run.effects[0].id, "not_done")
        assert (await client.wait(run)).error.code == "not_done"


async def test_settling_is_refused_where_it_makes_no_sense(bank):
    Till(bank, "reply lost")
    async with serving(bank) as client:
        run = await client.run("bank")
        effect = run.effects[0].id
        with pytest.raises(NotFound):
            await client.settle(f"{run.id}.e9", "done")
        with pytest.raises(InvalidInput, match="maybe"):
            await client.settle(effect, "maybe")
        with pytest.raises(InvalidInput, match="tallyward settle"):
            await client.approve(await item(client, "unknown_outcome"))
        await client.settle(effect, "done", result={"number": 1})
        with pytest.raises(Conflict, match="standing"):
            await client.settle(effect, "not_done")


async def test_a_persons_slip_in_a_settled_result_does_not_fail_the_run(bank):
    Till(bank, "reply lost")
    async with serving(bank) as client:
        run = await client.run("bank")
        with pytest.raises(InvalidInput, match="number"):
            await client.settle(run.effects[0].id, "done", result={"numbr": 1})
        await client.settle(run.effects[0].id, "done", result={"number": 1})
        assert output_of(await client.wait(run)) == {"number": 1}


@pytest.mark.parametrize(("verdict", "refunds"), [("done", [1]), ("not_done", [])])
async def test_a_canceled_run_ends_only_once_its_unknown_write_is_settled(bank, verdict, refunds):
    till = Till(bank, "reply lost")
    async with serving(bank) as client:
        run = await client.run("bank")
        await client.cancel(run)
        assert (await client.wait(run)).state == "waiting"
        result = {"number": 1} if verdict == "done" else None
        await client.settle((await item(client, "unknown_outcome")).effect, verdict, result=result)
        run = await ended(client, run)
    assert (run.stop, till.refunds, run.spent["EUR"]) == ("canceled", refunds, 0)


async def test_a_canceled_run_reconciles_its_write_and_then_undoes_it(bank):
    door = Door()

    async def look_up(ctx, amount):
        await door()
        return {"number": 1}

    till = Till(bank, "reply lost", reconcile=look_up)
    async with serving(bank) as client:
        run = await client.start("bank")
        await door.reached()
        await client.cancel(run)
        door.open()
        assert ((await client.wait(run)).stop, till.refunds) == ("canceled", [1])


async def test_a_write_settled_without_a_result_is_never_undone_with_none(bank):
    till = Till(bank, "reply lost")
    async with serving(bank) as client:
        run = await client.cancel(await client.run("bank"))
        await client.settle(run.effects[0].id, "done")
        failed = await item(client, "undo_failed")
    assert "AttributeError" not in failed.text
    assert "result" in failed.text
    assert till.refunds == []


async def test_a_receipt_that_comes_late_is_kept_and_is_undone_if_its_caller_was_told_otherwise(bank):
    late, refunds = Door(), []

    async def refund(ctx, name):
        refunds.append(name)

    @bank.tool(risk=Risk.REVERSIBLE, undo=refund, timeout=QUICK, spend={"EUR": 40})
    async def charge(ctx, name: str):
        with suppress(asyncio.CancelledError):
            await forever()
        await late()
        return name

    @bank.skill
    async def pay(ctx, name: str):
        result = await caught(charge(ctx, name))
        while name == "written off" and not refunds:
            await ctx.sleep("20ms")
        return result

    async with serving(bank) as client:
        awaited, written_off = [await client.start(pay, name) for name in ("awaited", "written off")]
        await items(client, "unknown_outcome", 2)
        await client.settle((await client.get(written_off)).effects[0].id, "not_done")
        late.open()
        runs = [await ended(client, run) for run in (awaited, written_off)]
        assert [(run.output, run.spent["EUR"]) for run in runs] == [("awaited", 40), ("not_done", 0)]
        assert (refunds, await client.inbox()) == (["written off"], [])
