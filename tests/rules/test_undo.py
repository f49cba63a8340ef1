"""Taking effects back: in which order, at whose cost, and what happens when that fails."""

import asyncio

import pytest

from tallyward import Agent, Budget, NotDone, Risk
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
    run_when,
    serving,
    states,
)


def regretting(agent, vendor):
    """The agent's one skill books each thing that it is given, and then fails."""

    @agent.skill
    async def regret(ctx, things: list[str]):
        for thing in things:
            await vendor.book(ctx, thing, 10)
        raise RuntimeError("changed my mind")


async def test_effects_are_undone_newest_first_across_tasks(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def child(ctx):
        await vendor.book(ctx, "hotel")
        await ctx.board.put("hotel", True)
        await ctx.board.wait("car")
        await vendor.book(ctx, "dinner")

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "flight")
        handle = await ctx.spawn(child)
        await ctx.board.wait("hotel")
        await vendor.book(ctx, "car")
        await ctx.board.put("car", True)
        await handle.result()
        raise RuntimeError

    run = await run_once(work, shop)
    assert vendor.log[4:] == ["undo dinner", "undo car", "undo hotel", "undo flight"]
    assert set(states(run).values()) == {"undone"}


async def test_the_ending_says_what_was_undone_and_what_stands(shop):
    vendor = Vendor(shop)

    @shop.tool(risk=Risk.REVERSIBLE)
    async def email(ctx):
        return "email"

    @shop.skill
    async def child(ctx):
        await vendor.book(ctx, "hotel")
        raise RuntimeError

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "flight")
        await email(ctx)
        await ctx.delegate(child)

    run = await run_once(work, shop)
    flight, sent, hotel = (effect.id for effect in run.effects)
    assert states(run) == {"flight": "undone", "email": "standing", "hotel": "undone"}
    assert run.error.facts["undone"] == f"shop.book ({flight}), shop.book ({hotel})"
    assert run.error.facts["standing"] == f"shop.email ({sent})"
    assert "standing" not in run.tasks[1].error.facts


@pytest.mark.parametrize(
    ("budget", "config"),
    [(Budget(steps=1), {}), (euros(10), {}), (None, {"budget": {"day": {"steps": 1}}})],
    ids=["steps", "money", "day"],
)
async def test_a_spent_budget_does_not_starve_the_undo(shop, budget, config):
    vendor = Vendor(shop)
    regretting(shop, vendor)
    run = await run_once("shop", shop, input=["flight", "hotel"], within=budget, **config)
    assert (run.stop, run.spent["steps"], vendor.log) == ("budget", 1, ["book flight", "undo flight"])


async def test_an_undo_needs_no_approval(shop):
    vendor = Vendor(shop, Risk.HIGH)
    regretting(shop, vendor)
    async with serving(shop, autonomy="in-the-loop") as client:
        run = await client.run("shop", ["flight"], budget=Budget(risk=1))
        await client.approve(await item(client, "approval"))
        assert states(await client.wait(run)) == {"flight": "undone"}


async def test_an_undo_needs_no_slot_and_no_replay(shop):
    desk, occupied, passes = Agent("desk", max_open_tasks=1), Door(), []
    vendor = Vendor(desk)

    @desk.skill
    async def book(ctx):
        passes.append(ctx)
        await vendor.book(ctx, "room")

    @desk.skill
    async def occupy(ctx):
        await occupied()

    @shop.skill
    async def work(ctx):
        await ctx.delegate(book)
        await occupied.reached()
        raise RuntimeError

    booking = vendor.door("book room")
    async with serving(shop, desk) as client:
        run = await client.start(work)
        await booking.reached()
        await client.start(occupy)
        booking.open()
        assert (states(await client.wait(run)), len(passes)) == ({"room": "undone"}, 1)


async def test_an_undo_gets_the_journaled_result_and_a_stable_key_of_its_own(shop):
    undos, keys = [], []

    async def release(ctx, seats):
        undos.append((ctx.key, seats, dict(ctx.labels)))
        if len(undos) == 1:
            raise ConnectionError

    @shop.tool(risk=Risk.REVERSIBLE, undo=release)
    async def hold(ctx) -> set[int]:
        keys.append(ctx.key)
        return {4, 5}

    @shop.skill
    async def work(ctx):
        (await hold(ctx)).clear()
        raise RuntimeError

    async with serving(shop) as client:
        run = await client.run(work, labels={"customer": "c9"})
    assert undos == [(undos[0][0], {4, 5}, {"customer": "c9"})] * 2
    assert (undos[0][0] in keys, run.effects[0].state) == (False, "undone")


async def test_a_failed_undo_goes_to_the_inbox_and_blocks_no_other(shop):
    vendor = Vendor(shop)
    vendor.fail("undo hotel", NotDone("Not refundable."))
    regretting(shop, vendor)
    async with serving(shop) as client:
        run = await client.run("shop", ["flight", "hotel", "car"])
        failed = await item(client, "undo_failed")
    assert (run.state, run.stop, run.spent["EUR"]) == ("ended", "failure", 10)
    assert states(run) == {"flight": "undone", "hotel": "undo_failed", "car": "undone"}
    assert "Not refundable" in failed.text
    assert failed.effect in run.error.facts["standing"]


@pytest.mark.parametrize(
    ("verdict", "state", "spent", "undos"),
    [("done", "undone", 0, 0), ("retry", "undone", 0, 1), ("not_done", "undo_failed", 10, 0)],
)
async def test_a_person_settles_a_failed_undo_after_the_run_has_ended(shop, verdict, state, spent, undos):
    vendor = Vendor(shop)
    vendor.fail("undo hotel", NotDone("The desk is closed."))
    regretting(shop, vendor)
    async with serving(shop) as client:
        run = await client.run("shop", ["hotel"])
        vendor.hooks.clear()
        await client.settle(run.effects[0].id, verdict)
        run = await run_when(client, run, lambda run: run.effects[0].state != "undoing")
        assert (run.effects[0].state, run.spent["EUR"], await client.inbox()) == (state, spent, [])
    assert vendor.log.count("undo hotel") == undos


async def test_a_handle_undoes_a_result_that_was_taken_and_only_once(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def grandchild(ctx):
        await vendor.book(ctx, "deposit")

    @shop.skill
    async def child(ctx):
        await ctx.delegate(grandchild)
        return await vendor.book(ctx, "room")

    @shop.skill
    async def work(ctx):
        handle = await ctx.spawn(child)
        await handle.result()
        await asyncio.gather(handle.undo(), handle.undo())
        assert vendor.log[2:] == ["undo room", "undo deposit"]
        assert await caught(handle.result()) == "canceled"
        await handle.undo()
        raise RuntimeError("and then it failed")

    assert "and then it failed" in (await run_once(work, shop)).error.message
    assert len(vendor.log) == 4


async def test_cancel_leaves_a_result_that_was_taken_and_undoes_one_that_was_not(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def child(ctx, thing: str):
        await vendor.book(ctx, thing)
        await ctx.emit("booked")
        if thing == "open":
            await forever()

    @shop.skill
    async def work(ctx):
        handles = [await ctx.spawn(child, thing) for thing in ("taken", "ended", "open")]
        await handles[0].result()
        assert [each async for each in handles[1].stream()] == [await anext(handles[2].stream())]
        for handle in handles:
            await handle.cancel()
        return [await caught(handle.result()) for handle in handles]

    run = await run_once(work, shop)
    assert output_of(run) == [None, "canceled", "canceled"]
    assert states(run) == {"taken": "standing", "ended": "undone", "open": "undone"}


async def test_a_cancel_during_an_undo_changes_neither_the_undo_nor_the_reason(shop):
    vendor = Vendor(shop)
    door = vendor.door("undo hotel")
    regretting(shop, vendor)
    async with serving(shop) as client:
        run = await client.start("shop", ["flight", "hotel"])
        await door.reached()
        run = await client.cancel(run)
        assert (run.state, states(run)) == ("stopping", {"flight": "standing", "hotel": "undoing"})
        door.open()
        assert (await client.wait(run)).stop == "failure"
    assert vendor.log[2:] == ["undo hotel", "undo flight"]


@pytest.mark.parametrize("command", ["cancel", "pause"])
async def test_a_childs_undo_is_seen_through_whatever_happens_to_the_run(shop, bank, command):
    vendor = Vendor(bank)
    door = vendor.door("undo hotel")
    regretting(bank, vendor)

    @shop.skill
    async def work(ctx):
        await ctx.delegate("bank", ["flight", "hotel"])

    async with serving(shop, bank) as client:
        run = await client.start(work)
        await door.reached()
        await getattr(client, command)(run)
        door.open()
        run = await ended(client, run)
    assert vendor.log[2:] == ["undo hotel", "undo flight"]
    assert [task.stop for task in run.tasks] == ["canceled" if command == "cancel" else "failure", "failure"]
