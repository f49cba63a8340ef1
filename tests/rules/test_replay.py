"""A task that left its worker runs again from the top, sees what it saw before, and repeats nothing."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from itertools import count

import pytest

from tallyward import Budget, NotDone, Risk, TallywardError
from tests.rules.helpers import (
    Vendor,
    caught,
    ended,
    euros,
    forever,
    item,
    output_of,
    serving,
    trace,
    unloaded,
    until,
)


async def replayed(agent, body, *others):
    """Run `body(ctx)` live and then twice more under replay. Gives what it returned, and the run."""
    passes = []

    @agent.skill
    async def twice_interrupted(ctx):
        passes.append(await body(ctx))
        await ctx.ask("Once more?")
        await ctx.ask("And again?")

    async with serving(agent, *others, unload_after="50ms") as client:
        run = await client.start(twice_interrupted)
        for _ in range(2):
            (question,) = await until(client.inbox)
            assert question.kind == "question", question.text
            await client.answer(await unloaded(client, question), "yes")
        run = await client.wait(run)
    output_of(run)
    assert len(passes) >= 3
    assert passes == [passes[0]] * len(passes)
    return passes[0], run


async def all_unloaded(client, run, tasks):
    await until(
        lambda: trace(client, run, "task_unloaded"), lambda left: len({e.task for e in left}) == tasks
    )


@pytest.fixture
def after(shop):
    """A tool that finishes only after the call that it names, so that outcomes come out of order."""
    done = defaultdict(asyncio.Event)

    @shop.tool(risk=Risk.READ)
    async def after(ctx, name: str, other: str | None = None):
        if other:
            await done[other].wait()
        assert not done[name].is_set(), f"{name} ran twice"
        asyncio.get_running_loop().call_soon(done[name].set)
        return name

    return after


async def test_recorded_results_are_handed_back_by_occurrence_and_charged_once(shop):
    numbers = count(1)

    @shop.tool(risk=Risk.REVERSIBLE, spend={"EUR": 5})
    async def draw(ctx):
        return next(numbers)

    async def body(ctx):
        return [await draw(ctx), await draw(ctx), await ctx.step("think", lambda: next(numbers))]

    seen, run = await replayed(shop, body)
    assert (seen, next(numbers), run.spent["steps"], run.spent["EUR"]) == ([1, 2, 3], 4, 3, 10)


async def test_recorded_errors_are_raised_again(shop):
    vendor = Vendor(shop)
    vendor.fail("book room", NotDone("Sold out.", facts={"left": "0"}))

    @shop.skill
    async def child(ctx):
        raise KeyError("sku")

    async def body(ctx):
        errors = []
        await ctx.limit(euros(5))
        for call in (
            vendor.book(ctx, "room"),
            vendor.book(ctx, "suite", 6),
            ctx.delegate(child),
            ctx.delegate("nobody"),
            ctx.board.put("key", 1, expect=7),
        ):
            try:
                await call
            except TallywardError as error:
                errors.append((error.code, str(error), error.facts, error.path))
        vendor.hooks.clear()
        return errors

    seen, _ = await replayed(shop, body)
    assert [code for code, *_ in seen] == [
        "not_done",
        "budget_exhausted",
        "agent_error",
        "no_agent",
        "conflict",
    ]
    assert vendor.log == []


async def test_time_randomness_budget_and_matches_are_the_same_on_replay(shop, after):
    async def body(ctx):
        first = ctx.budget, await ctx.now(), ctx.random.random()
        await after(ctx, "a")
        await ctx.sleep("1ms")
        return first, (ctx.budget, await ctx.now(), ctx.random.random()), await ctx.discover("things")

    (first, second, matches), _ = await replayed(shop, body)
    assert (first[0].steps, second[0].steps, matches[0].agent) == (1000, 999, "shop")
    assert (first[1] < second[1], first[2] != second[2]) == (True, True)


async def test_each_task_has_random_numbers_of_its_own(shop):
    @shop.skill
    async def roll(ctx, children: int):
        return [ctx.random.random(), *(each for (each,) in await ctx.map(roll, [0] * children))]

    async with serving(shop) as client:
        assert len({*output_of(await client.run(roll, 2)), *output_of(await client.run(roll, 2))}) == 6


async def test_board_reads_give_what_they_gave_then_and_writes_are_not_repeated(shop):
    async def body(ctx):
        board = ctx.board
        before = await board.get("key"), await board.entries()
        with suppress(TimeoutError):
            await board.wait("key", timeout=0)
            return "read the future"
        async with board.lock("key"):
            await board.put("key", 1, expect=0)
            await board.append("list", "once")
        return before, (await board.wait("list")).value

    assert (await replayed(shop, body))[0] == ((None, []), ["once"])


async def with_gather(branches):
    await asyncio.gather(*branches)


async def with_task_group(branches):
    async with asyncio.TaskGroup() as group:
        for branch in branches:
            group.create_task(branch)


async def with_as_completed(branches):
    for branch in asyncio.as_completed([asyncio.create_task(branch) for branch in branches]):
        await branch


@pytest.mark.parametrize("join", [with_gather, with_task_group, with_as_completed])
async def test_concurrent_branches_interleave_the_same_way_on_replay(shop, after, join):
    numbers = count()

    async def body(ctx):
        order = []

        async def branch(name, other):
            await after(ctx, name, other)
            order.append((name, ctx.random.random(), await ctx.step("number", lambda: next(numbers))))

        await join([branch("a", "b"), branch("b", "c"), branch("c", None)])
        return order

    seen, _ = await replayed(shop, body)
    assert ([name for name, *_ in seen], next(numbers)) == (["c", "b", "a"], 3)


async def test_the_winner_of_a_race_wins_again_and_the_loser_is_not_revived(shop, after):
    async def body(ctx):
        slow, fast = (asyncio.create_task(after(ctx, *names)) for names in (("slow", "never"), ("fast",)))
        (winner,), _ = await asyncio.wait([slow, fast], return_when=asyncio.FIRST_COMPLETED)
        slow.cancel()
        return winner.result()

    seen, run = await replayed(shop, body)
    assert (seen, run.spent["steps"]) == ("fast", 2)


async def test_a_call_that_timed_out_times_out_again(shop):
    @shop.skill
    async def hang(ctx):
        await forever()

    async def body(ctx):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ctx.delegate(hang), 0.02)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.02):
                await ctx.sleep("1h")

    _, run = await replayed(shop, body)
    assert [task.stop for task in run.tasks] == ["success", "canceled"]


async def test_wait_names_the_same_winner_although_all_have_since_finished(shop):
    @shop.skill
    async def child(ctx, slow: bool):
        if slow:
            await ctx.board.wait("decided")

    async def body(ctx):
        handles = [await ctx.spawn(child, slow) for slow in (True, False)]
        (winner,) = await ctx.wait(handles, need=1)
        await ctx.board.put("decided", True)
        await ctx.wait(handles)
        return handles.index(winner)

    seen, run = await replayed(shop, body)
    assert (seen, len(run.tasks)) == (1, 3)


async def test_map_is_replayed_without_new_children(shop):
    @shop.skill
    async def invert(ctx, number: int):
        await ctx.sleep(number / 1000)
        return 1 / number

    async def body(ctx):
        return [str(each) for each in await ctx.map(invert, [8, 0, 8, 1, 2, 8], limit=3)]

    seen, run = await replayed(shop, body)
    assert (seen[2:], len(run.tasks)) == (["0.125", "1.0", "0.5", "0.125"], 7)


async def test_what_was_rejected_or_undone_is_not_undone_again_on_replay(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def take(ctx, thing: str):
        return await vendor.book(ctx, thing)

    async def body(ctx):
        handle = await ctx.spawn(take, "car")
        taken = await handle.result()
        await handle.undo()
        return [taken, await caught(ctx.delegate(take, "room", check=lambda room: False))]

    assert (await replayed(shop, body))[0] == ["car", "check_failed"]
    assert vendor.log == ["book car", "undo car", "book room", "undo room"]


async def test_a_deadlock_that_was_caught_is_raised_again(shop):
    async def body(ctx):
        try:
            async with ctx.board.lock("till"), ctx.board.lock("till"):
                pass
        except TallywardError as error:
            async with ctx.board.lock("till"):
                return error.code

    assert (await replayed(shop, body))[0] == "deadlock"


async def test_a_stream_is_in_order_and_once_when_both_ends_are_replayed(shop):
    @shop.skill
    async def child(ctx):
        await ctx.emit("a")
        await ctx.emit("a")
        await ctx.emit(await ctx.ask("What comes next?"))

    @shop.skill
    async def work(ctx):
        return [each async for each in (await ctx.spawn(child)).stream(str)]

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        question = await item(client, "question")
        await all_unloaded(client, run, 2)
        await client.answer(question, "b")
        assert output_of(await client.wait(run)) == ["a", "a", "b"]
        assert len(await trace(client, run, "emitted")) == 3


async def test_a_long_sleep_leaves_the_worker_and_wakes_by_itself(shop):
    passes = []

    @shop.skill
    async def work(ctx):
        passes.append(await ctx.now())
        await ctx.sleep("1s")

    async with serving(shop, unload_after="50ms") as client:
        run = await client.run(work)
        assert (run.stop, passes) == ("success", [passes[0]] * 2)
        assert [event.data["attempt"] for event in await trace(client, run, "task_delivered")] == [2]


async def test_unloading_cannot_be_swallowed_and_finally_blocks_record_nothing(shop):
    vendor, swallowed = Vendor(shop), []

    @shop.skill
    async def work(ctx):
        try:
            await ctx.ask("Ready?")
        except Exception as error:
            swallowed.append(error)
        finally:
            await vendor.book(ctx, "farewell")

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        question = await unloaded(client, await item(client, "question"))
        assert await trace(client, run, "tool_called") == []
        await client.answer(question, "yes")
        output_of(await client.wait(run))
    assert (vendor.log, swallowed) == (["book farewell"], [])


async def test_an_approval_resumes_an_unloaded_task_three_levels_down(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def dive(ctx, level: int):
        return await (vendor.book(ctx, "room") if level == 2 else ctx.delegate(dive, level + 1))

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(dive, 0, budget=Budget(steps=3))
        await all_unloaded(client, run, 3)
        await client.approve(await item(client, "approval"))
        run = await client.wait(run)
    assert (output_of(run), len(run.tasks), vendor.log) == ("room", 3, ["book room"])


async def test_an_unloaded_task_is_canceled_and_undone_without_running_again(shop):
    vendor, passes = Vendor(shop), []

    @shop.skill
    async def work(ctx):
        passes.append(await vendor.book(ctx, "room"))
        await ctx.ask("Keep it?")

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        await unloaded(client, await item(client, "question"))
        await client.cancel(run)
        await ended(client, run)
    assert (len(passes), vendor.log) == (1, ["book room", "undo room"])


async def test_a_spawned_child_that_was_never_taken_is_undone_after_a_replay_too(shop):
    vendor = Vendor(shop)

    @shop.skill
    async def take(ctx, thing: str):
        await ctx.emit(await vendor.book(ctx, thing))

    async def body(ctx):
        await ctx.delegate(take, "kept")
        await anext((await ctx.spawn(take, "spare")).stream())

    await replayed(shop, body)
    assert vendor.log == ["book kept", "book spare", "undo spare"]


async def test_a_deadlock_with_a_task_that_has_left_its_worker_is_found(shop):
    @shop.skill
    async def child(ctx):
        async with ctx.board.lock("b"), ctx.board.lock("a"):
            pass

    @shop.skill
    async def work(ctx):
        async with ctx.board.lock("a"):
            handle = await ctx.spawn(child)
            await ctx.ask("Go on?")
            async with ctx.board.lock("b"):
                return await caught(handle.result())

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        await all_unloaded(client, run, 2)
        await client.answer(await item(client, "question"), "yes")
        assert output_of(await client.wait(run)) == "deadlock"
