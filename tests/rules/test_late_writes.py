"""Writes at the edges: one that outlasts its timeout in a thread, and one that nobody wants any more."""

import asyncio
import threading

import pytest
from pydantic import BaseModel

from tallyward import NotDone, Risk
from tests.rules.helpers import Door, ended, euros, item, output_of, run_once, serving


async def test_a_write_that_outlasts_its_timeout_in_a_thread_keeps_its_receipt(bank):
    vendor_replies, charges = threading.Event(), []

    def pay():
        assert vendor_replies.wait(15)
        charges.append("charged")
        return "receipt"

    async def look_up(ctx):
        if not charges:
            raise NotDone
        return "receipt"

    @bank.tool(risk=Risk.REVERSIBLE, timeout=0.05, reconcile=look_up, spend={"EUR": 5})
    async def charge(ctx) -> str:
        return await asyncio.to_thread(pay)

    @bank.skill
    async def work(ctx):
        return await charge(ctx)

    async with serving(bank) as client:
        run = await client.start(work)
        reconciles = 0
        async for event in client.events(run):
            reconciles += event.kind == "try_begun" and event.data["mode"] == "reconcile"
            if reconciles == 2:
                vendor_replies.set()
        run = await client.get(run)
    vendor_replies.set()
    assert (output_of(run), run.spent["EUR"], charges) == ("receipt", 5, ["charged"])


@pytest.mark.parametrize("can_reconcile", [True, False])
async def test_a_canceled_write_with_no_undo_is_not_made_to_happen_by_a_repeat(bank, can_reconcile):
    door, tries = Door(), []

    async def look_up(ctx):
        raise NotDone

    @bank.tool(risk=Risk.REVERSIBLE, idempotent=True, timeout=1, reconcile=look_up if can_reconcile else None)
    async def charge(ctx):
        tries.append(ctx.key)
        await door()
        raise ConnectionError

    @bank.skill
    async def work(ctx):
        await charge(ctx)

    async with serving(bank) as client:
        run = await client.start(work)
        await door.reached()
        await client.cancel(run)
        door.open()
        if not can_reconcile:
            await client.settle((await item(client, "unknown_outcome")).effect, "not_done")
        run = await ended(client, run)
    assert (run.stop, run.effects, len(tries)) == ("canceled", [], 1)


class Booking(BaseModel):
    reference: str


async def test_an_undo_gets_the_type_that_it_declares_if_its_tool_declares_none(shop):
    canceled = []

    async def cancel(ctx, booking: Booking):
        canceled.append(booking.reference)

    @shop.tool(risk=Risk.REVERSIBLE, undo=cancel)
    async def book(ctx):
        return Booking(reference="B1")

    @shop.skill
    async def work(ctx):
        await book(ctx)
        raise ValueError("No.")

    await run_once(work, shop)
    assert canceled == ["B1"]


async def test_a_price_that_was_worked_out_in_floats_fits_its_exact_limit(shop):
    @shop.tool(risk=Risk.REVERSIBLE, spend={"EUR": 0.1 + 0.2})
    async def book(ctx):
        return "booked"

    @shop.skill
    async def work(ctx):
        return await book(ctx)

    assert output_of(await run_once(work, shop, within=euros("0.3"))) == "booked"


@pytest.mark.parametrize(("reads_between", "state"), [(150, "ended"), (250, "waiting")])
async def test_evidence_is_sought_among_the_newest_results_and_then_a_person_is_asked(
    shop, reads_between, state
):
    @shop.tool(risk=Risk.READ)
    async def quote(ctx, id: int) -> int:
        return id

    @shop.tool(risk=Risk.HIGH, evidence="result == args.id")
    async def book(ctx, id: int):
        pass

    @shop.skill
    async def work(ctx):
        await quote(ctx, -1)
        await asyncio.gather(*(quote(ctx, id) for id in range(reads_between)))
        await book(ctx, -1)

    assert (await run_once(work, shop, autonomy="autonomous")).state == state


def test_a_skill_that_forgets_its_context_is_refused(shop):
    async def greet(name: str):
        return f"Hello, {name}."

    with pytest.raises(TypeError, match="context"):
        shop.skill(greet)
