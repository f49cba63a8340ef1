"""The run's board: versions, waits, locks, and deadlocks over locks."""

import asyncio
from datetime import date

import pytest

from tallyward import Conflict, Deadlock, Entry, Trust
from tests.rules.helpers import (
    Door,
    Vendor,
    caught,
    ended,
    forever,
    item,
    output_of,
    run_once,
    serving,
    unloaded,
    waiting_for,
)


async def test_an_entry_has_its_value_version_author_and_trust(shop, bank):
    seen = []

    @bank.skill
    async def write(ctx):
        seen.append(await ctx.board.put("due", date(2027, 3, 2)))

    @shop.skill
    async def work(ctx):
        seen.append(await ctx.board.get("due"))
        await ctx.board.put("due", None)
        seen.append(await ctx.board.get("due"))
        await ctx.delegate(write)
        seen.append(await ctx.board.get("due", returns=date))
        return await caught(ctx.board.get("due", returns=int))

    run = await run_once(work, shop, bank)
    root, child = (task.id for task in run.tasks)
    assert output_of(run) == "check_failed"
    assert seen == [
        None,
        Entry("due", None, 1, "shop", root, Trust.MEDIUM),
        Entry("due", "2027-03-02", 2, "bank", child, Trust.MEDIUM),
        Entry("due", date(2027, 3, 2), 2, "bank", child, Trust.MEDIUM),
    ]


async def test_each_run_has_a_board_of_its_own(shop):
    @shop.skill
    async def work(ctx):
        return (await ctx.board.put("key", 1, expect=0)).version

    async with serving(shop) as client:
        assert [output_of(await client.run(work)) for _ in range(2)] == [1, 1]


async def test_a_write_that_expects_another_version_conflicts_and_changes_nothing(shop):
    @shop.skill
    async def work(ctx):
        assert await caught(ctx.board.put("key", "early", expect=1)) == "conflict"
        await ctx.board.put("key", "first", expect=0)
        with pytest.raises(Conflict, match="shop wrote version 1"):
            await ctx.board.put("key", "late", expect=0)
        return [(await ctx.board.get("key")).value, (await ctx.board.put("key", "next", expect=1)).version]

    assert output_of(await run_once(work, shop)) == ["first", 2]


async def test_racing_writers_lose_no_update_and_appends_never_conflict(shop):
    @shop.skill
    async def child(ctx, number: int):
        await ctx.board.append("seen", number)
        while True:
            entry = await ctx.board.get("count")
            if await caught(ctx.board.put("count", entry.value + 1, expect=entry.version)) != "conflict":
                return

    @shop.skill
    async def work(ctx):
        await ctx.board.put("count", 0)
        await ctx.map(child, range(8))
        return [(await ctx.board.get("count")).value, sorted((await ctx.board.get("seen")).value)]

    assert output_of(await run_once(work, shop)) == [8, list(range(8))]


async def test_append_extends_a_list_and_nothing_else(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.put("list", [])
        await ctx.board.put("text", "[not a list]")
        for each in ([], "]", None):
            await ctx.board.append("list", each)
        return [(await ctx.board.get("list")).value, await caught(ctx.board.append("text", 1))]

    assert output_of(await run_once(work, shop)) == [[[], "]", None], "invalid_input"]


async def test_entries_gives_the_newest_of_each_key_under_a_prefix(shop):
    @shop.skill
    async def work(ctx):
        for value, key in enumerate(["offer/b", "offer/a", "other", "offer/b"]):
            await ctx.board.put(key, value)
        offers = [[entry.key, entry.value] for entry in await ctx.board.entries("offer/")]
        return [offers, len(await ctx.board.entries()), await ctx.board.entries("none")]

    assert output_of(await run_once(work, shop)) == [[["offer/a", 1], ["offer/b", 3]], 3, []]


async def test_a_writer_can_lower_trust_and_never_raise_it(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.put("boast", 1, trust=Trust.HIGH)
        await ctx.board.put("doubt", 1, trust=Trust.LOW)
        await ctx.board.append("mixed", 1, trust="low")
        await ctx.board.append("mixed", 2)
        return {entry.key: entry.trust for entry in await ctx.board.entries()}

    assert output_of(await run_once(work, shop)) == {"boast": "medium", "doubt": "low", "mixed": "low"}


async def test_wait_blocks_until_another_task_writes(shop):
    door = Door()

    @shop.skill
    async def child(ctx):
        await door()
        await ctx.board.put("due", "2027-03-02")

    @shop.skill
    async def work(ctx):
        await ctx.spawn(child)
        return (await ctx.board.wait("due", returns=date)).value.month

    async with serving(shop) as client:
        run = await waiting_for(client, await client.start(work), "key 'due'")
        door.open()
        assert output_of(await client.wait(run)) == 3


async def test_wait_gives_the_first_entry_after_a_version_or_times_out(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.put("key", ["a"])
        await ctx.board.append("key", "b")
        await ctx.board.put("key", "c")
        for timeout in (0, "10ms"):
            with pytest.raises(TimeoutError, match="'key'"):
                await ctx.board.wait("key", after=3, timeout=timeout)
        return [(await ctx.board.wait("key", after=version)).value for version in range(3)]

    assert output_of(await run_once(work, shop)) == [["a"], ["a", "b"], "c"]


async def test_a_lock_is_exclusive_and_first_come_first_served(shop):
    doors, log = {name: Door() for name in "abcd"}, []

    @shop.skill
    async def child(ctx, name: str):
        await doors[name]()
        async with ctx.board.lock("till"):
            log.append(f"{name} in")
            await ctx.now()
            log.append(f"{name} out")

    @shop.skill
    async def work(ctx):
        async with ctx.board.lock("till"):
            handles = [await ctx.spawn(child, name) for name in "abc"]
            await doors["d"]()
        await ctx.wait(handles)

    async with serving(shop) as client:
        run = await client.start(work)
        for count, name in enumerate("cab", 1):
            doors[name].open()
            await waiting_for(client, run, "lock 'till'", count)
        doors["d"].open()
        output_of(await client.wait(run))
    assert log == ["c in", "c out", "a in", "a out", "b in", "b out"]


async def test_two_branches_of_one_task_take_turns_at_a_lock(shop):
    @shop.skill
    async def work(ctx):
        async def add():
            async with ctx.board.lock("count"):
                entry = await ctx.board.get("count")
                await ctx.board.put("count", entry.value + 1 if entry else 1)

        await asyncio.gather(add(), add(), add())
        return (await ctx.board.get("count")).value

    assert output_of(await run_once(work, shop)) == 3


async def test_a_lock_is_released_by_an_error_and_a_waiter_that_gives_up_leaves_the_line(shop):
    @shop.skill
    async def work(ctx):
        with pytest.raises(KeyError):
            async with ctx.board.lock("till"):
                with pytest.raises(TimeoutError):
                    async with asyncio.timeout(0.02), ctx.board.lock("till"):
                        pass
                raise KeyError
        async with ctx.board.lock("till"):
            return "free"

    assert output_of(await run_once(work, shop)) == "free"


async def test_a_lock_stays_held_while_its_holder_is_unloaded(shop):
    log = []

    @shop.skill
    async def rival(ctx):
        await ctx.board.wait("held")
        async with ctx.board.lock("till"):
            log.append((await ctx.board.get("held")).value)

    @shop.skill
    async def work(ctx):
        handle = await ctx.spawn(rival)
        async with ctx.board.lock("till"):
            await ctx.board.put("held", "half done")
            await ctx.board.put("held", await ctx.ask("How does it end?"))
        await handle.result()

    async with serving(shop, unload_after="50ms") as client:
        run = await waiting_for(client, await client.start(work), "lock 'till'")
        await client.answer(await unloaded(client, await item(client, "question")), "whole")
        output_of(await client.wait(run))
    assert log == ["whole"]


@pytest.mark.parametrize("how", ["canceled", "raises"])
async def test_a_stopped_tasks_lock_is_released_only_after_its_undo(shop, how):
    vendor, booked, stop = Vendor(shop), asyncio.Event(), Door()

    @shop.skill
    async def holder(ctx):
        async with ctx.board.lock("room"):
            await vendor.book(ctx, "first")
            booked.set()
            await stop()
            raise RuntimeError

    @shop.skill
    async def rival(ctx):
        async with ctx.board.lock("room"):
            await vendor.book(ctx, "second")

    @shop.skill
    async def work(ctx):
        first = await ctx.spawn(holder)
        await booked.wait()
        second = await ctx.spawn(rival)
        await queued()
        if how == "canceled":
            await first.cancel()
        stop.open()
        await second.result()

    queued, undoing = Door(), vendor.door("undo first")
    async with serving(shop) as client:
        run = await waiting_for(client, await client.start(work), "lock 'room'")
        queued.open()
        await undoing.reached()
        rival_waits = " ".join((await client.get(run)).tasks[2].waiting_on)
        undoing.open()
        output_of(await client.wait(run))
    assert vendor.log == ["book first", "undo first", "book second"]
    assert "lock 'room'" in rival_waits


async def test_a_lock_is_not_reentrant_and_says_so_at_once(shop):
    @shop.skill
    async def work(ctx):
        async with ctx.board.lock("till"), ctx.board.lock("till"):
            pass

    error = (await run_once(work, shop)).error
    assert error.code == "deadlock"
    assert "holds lock 'till' and waits for lock 'till'" in error.message


async def test_holding_a_lock_while_waiting_for_a_child_that_needs_it_is_a_deadlock(shop):
    @shop.skill
    async def child(ctx):
        async with ctx.board.lock("till"):
            return "got it"

    @shop.skill
    async def work(ctx):
        async with ctx.board.lock("till"):
            first = await caught(ctx.delegate(child))
        return [first, await ctx.delegate(child)]

    assert output_of(await run_once(work, shop)) == ["deadlock", "got it"]


def crossing(agent, vendor):
    """Skills that take two locks in opposite orders, after booking what they are told to."""

    @agent.skill
    async def cross(ctx, plan: tuple[str, str, list[str]]):
        mine, theirs, things = plan
        for thing in things:
            await vendor.book(ctx, thing)
        async with ctx.board.lock(mine):
            await ctx.board.put(mine, "held")
            await ctx.board.wait(theirs)
            await ctx.board.wait("go")
            async with ctx.board.lock(theirs):
                return "through"

    return cross


@pytest.mark.parametrize(
    ("older", "younger", "victim"), [([], [], 1), ([], ["b1"], 0), (["a1", "a2"], ["b1"], 1)]
)
async def test_the_victim_of_a_deadlock_has_the_least_to_undo_and_then_is_youngest(
    shop, older, younger, victim
):
    vendor = Vendor(shop)
    cross = crossing(shop, vendor)

    @shop.skill
    async def work(ctx):
        await ctx.board.put("go", True)
        results = await ctx.map(cross, [("a", "b", older), ("b", "a", younger)])
        assert (type(results[victim]), results[1 - victim]) == (Deadlock, "through")
        return str(results[victim])

    run = await run_once(work, shop)
    explanation = output_of(run)
    assert "holds lock 'a' and waits for lock 'b'" in explanation
    assert "holds lock 'b' and waits for lock 'a'" in explanation
    assert "same order" in explanation
    assert [effect.result for effect in run.effects if effect.state == "undone"] == [older, younger][victim]


async def test_a_task_that_only_queues_behind_a_deadlock_is_never_its_victim(shop):
    cross, door = crossing(shop, Vendor(shop)), Door()

    @shop.skill
    async def bystander(ctx):
        await ctx.board.wait("a")
        async with ctx.board.lock("a"):
            return "through"

    @shop.skill
    async def work(ctx):
        handles = [await ctx.spawn(cross, plan) for plan in (("a", "b", ["a1"]), ("b", "a", ["b1"]))]
        handles.append(await ctx.spawn(bystander))
        await door()
        await ctx.board.put("go", True)
        return [await caught(handle.result()) for handle in handles]

    async with serving(shop) as client:
        run = await waiting_for(client, await client.start(work), "lock 'a'")
        door.open()
        assert output_of(await client.wait(run)) == ["through", "deadlock", "through"]


async def test_a_holder_that_waits_for_a_person_or_works_is_in_no_deadlock(shop):
    @shop.skill
    async def child(ctx):
        async with ctx.board.lock("till"):
            await forever()

    @shop.skill
    async def work(ctx):
        async with ctx.board.lock("till"):
            handle = await ctx.spawn(child)
            waiting = asyncio.create_task(caught(handle.result()))
            await ctx.ask("Give up?")
            await handle.cancel()
            return await waiting

    async with serving(shop) as client:
        run = await waiting_for(client, await client.start(work), "lock 'till'")
        await client.answer(await item(client, "question"), "yes")
        assert output_of(await ended(client, run)) == "canceled"
