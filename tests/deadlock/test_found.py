"""Every kind of deadlock is found at its last edge, explained, and broken at one victim.

The last edge waits behind a gate, so that the controller can be restarted with the others in place.
"""

import pytest

from tallyward import Agent, Deadlock
from tests.boards.office import in_virtual_time, open_office
from tests.rules.helpers import Vendor, caught, output_of

either_way = pytest.mark.parametrize("restart", [False, True], ids=["one controller", "after a restart"])


async def gate(ctx, name="last"):
    await ctx.shared("gates").wait(name)


async def start(office, skill, input=None):
    run = await office.client.start(skill, input)
    await office.settled()
    return run


async def add_last_edge(office, runs, restart):
    """The runs once they have ended. No time passes, so no timeout can have found the deadlock."""
    await office.put("gates", "others")
    await office.settled()
    if restart:
        await office.restart()
        await office.settled()
    for run in runs:
        assert not any(task.error for task in (await office.client.get(run)).tasks)
    await office.put("gates", "last")
    await office.settled()
    runs = [await office.client.get(run) for run in runs]
    assert {run.state for run in runs} == {"ended"}
    return runs


def victim_among(runs):
    """The one task that was given a Deadlock of its own. Only those above it may have failed with it."""
    tasks = {task.id: task for run in runs for task in run.tasks}
    (victim,) = [task for task in tasks.values() if task.error and task.error.facts.get("victim") == task.id]
    assert victim.error.code == "deadlock"
    above = [victim]
    while above[-1].parent:
        above.append(tasks[above[-1].parent])
    assert all(task.stop == "success" for task in tasks.values() if task not in above)
    return victim


def ring(size, board):
    """Agents that each hold one lock and want the next one's."""

    def member(number):
        agent = Agent(f"a{number}", "Takes two locks.")

        @agent.skill
        async def work(ctx):
            async with board(ctx).lock(f"k{number}"):
                await gate(ctx, "others" if number else "last")
                async with board(ctx).lock(f"k{(number + 1) % size}"):
                    return number

        return agent

    return [member(number) for number in range(size)]


@either_way
@pytest.mark.parametrize("size", [2, 3, 50])
@in_virtual_time
async def test_a_cycle_of_locks_within_a_run(shop, size, restart):
    @shop.skill
    async def lead(ctx):
        handles = [await ctx.spawn(f"a{number}") for number in range(size)]
        return [await caught(handle.result()) for handle in handles]

    async with open_office(shop, *ring(size, lambda ctx: ctx.board)) as office:
        [run] = await add_last_edge(office, [await start(office, lead)], restart)
    assert output_of(run) == [*range(size - 1), "deadlock"]
    error, labels = victim_among([run]).error, [f"a{n}/work (r1.t{n + 2})" for n in range(size)]
    assert error.message.splitlines() == [
        f"Deadlock: {size} tasks wait on each other.",
        *(
            f"  {labels[n]} holds lock 'k{n}' and waits for lock 'k{(n + 1) % size}', "
            f"held by {labels[(n + 1) % size]}"
            for n in range(size)
        ),
        f"  Ended the wait of {labels[-1]} (nothing to undo); the rest go on.",
    ]
    assert "same order" in error.suggestion


@either_way
@pytest.mark.parametrize("size", [2, 7])
@in_virtual_time
async def test_a_cycle_of_locks_across_runs(size, restart):
    async with open_office(*ring(size, lambda ctx: ctx.shared("depot"))) as office:
        runs = await add_last_edge(office, [await start(office, f"a{n}") for n in range(size)], restart)
    victim = victim_among(runs)
    assert victim.id == f"r{size}.t1"
    for n in range(size):
        assert (
            f"(r{n + 1}.t1) holds lock 'k{n}' on board 'depot' and "
            f"waits for lock 'k{(n + 1) % size}' on board 'depot'"
        ) in victim.error.message
    assert "same order" in victim.error.suggestion


@in_virtual_time
async def test_the_message_for_a_very_long_cycle_is_cut_short_and_still_names_the_victim(shop):
    @shop.skill
    async def link(ctx, number: int):
        async with ctx.board.lock(f"k{number}"):
            await gate(ctx)
            async with ctx.board.lock(f"k{(number + 1) % 53}"):
                pass

    @shop.skill
    async def lead(ctx):
        await ctx.map(link, range(53), limit=53)

    async with open_office(shop) as office:
        victim = victim_among(await add_last_edge(office, [await start(office, lead)], False))
    lines = victim.error.message.splitlines()
    assert (len(lines), lines[-2]) == (53, "  and 3 more")
    assert victim.id in lines[-1]


@either_way
@in_virtual_time
async def test_a_child_that_waits_for_its_parents_lock(shop, bank, restart):
    @bank.skill
    async def pay(ctx):
        await gate(ctx)
        async with ctx.board.lock("till"):
            pass

    @shop.skill
    async def sell(ctx):
        async with ctx.board.lock("till"):
            return await caught(ctx.delegate(pay))

    async with open_office(shop, bank) as office:
        [run] = await add_last_edge(office, [await start(office, sell)], restart)
    assert output_of(run) == "deadlock"
    error = victim_among([run]).error
    assert error.message.splitlines()[1:] == [
        "  bank/pay (r1.t2) waits for lock 'till', held by shop/sell (r1.t1)",
        "  shop/sell (r1.t1) holds lock 'till' and waits for bank/pay (r1.t2)",
        "  Ended the wait of bank/pay (r1.t2) (nothing to undo); the rest go on.",
    ]
    assert "hold none while waiting for a task that needs it" in error.suggestion


@either_way
@in_virtual_time
async def test_two_agents_that_each_wait_for_the_others_key(shop, bank, restart):
    told = []

    @shop.skill
    async def ship(ctx):
        await gate(ctx)
        await ctx.board.wait("paid")
        await ctx.board.put("shipped", True)
        return "shipped"

    @bank.skill
    async def pay(ctx):
        try:
            await ctx.board.wait("shipped")
        except Deadlock as error:
            told.append(error)
        await ctx.board.put("paid", True)
        return "paid"

    @shop.skill
    async def lead(ctx):
        handles = [await ctx.spawn(ship), await ctx.spawn(pay)]
        return [await handle.result() for handle in handles]

    async with open_office(shop, bank) as office:
        [run] = await add_last_edge(office, [await start(office, lead)], restart)
    assert output_of(run) == ["shipped", "paid"]
    [error] = told
    assert "shop/ship (r1.t2) waits for key 'paid', which " in error.message
    assert "bank/pay (r1.t3) waits for key 'shipped', which " in error.message
    assert "Write the key before waiting" in error.suggestion


@either_way
@pytest.mark.parametrize("last_edge", ["the wait", "the last writer's success", "the last writer's failure"])
@in_virtual_time
async def test_a_key_that_no_live_task_can_write(shop, last_edge, restart):
    @shop.skill
    async def forgetful(ctx):
        await gate(ctx)
        if last_edge == "the last writer's failure":
            raise RuntimeError

    @shop.skill
    async def lead(ctx):
        await (gate(ctx) if last_edge == "the wait" else ctx.spawn(forgetful))
        await ctx.board.wait("quote")

    async with open_office(shop) as office:
        [run] = await add_last_edge(office, [await start(office, lead)], restart)
    assert (run.error.code, run.error.facts["victim"]) == ("deadlock", "r1.t1")
    assert "shop/lead (r1.t1) waits for key 'quote', which no live task can write" in run.error.message
    assert "timeout" in run.error.suggestion


def travel():
    """Two agents of one slot. Each books what it is told to, and then calls the other."""

    def desk(name, other):
        agent = Agent(name, "Has one desk.", max_open_tasks=1)
        vendor = Vendor(agent)

        @agent.skill
        async def quote(ctx):
            return name

        @agent.skill
        async def plan(ctx, order: tuple[str, list[str]]):
            for thing in order[1]:
                await vendor.book(ctx, thing)
            await gate(ctx, order[0])
            return await ctx.delegate(f"{other}/quote")

        return agent

    return desk("flights", "hotels"), desk("hotels", "flights")


@either_way
@pytest.mark.parametrize(
    "gates", [("others", "last"), ("last", "others")], ids=["older first", "younger first"]
)
@in_virtual_time
async def test_two_runs_that_each_hold_a_one_slot_agent_and_call_the_other(gates, restart):
    async with open_office(*travel()) as office:
        runs = [
            await start(office, "flights/plan", (gates[0], [])),
            await start(office, "hotels/plan", (gates[1], [])),
            await start(office, "flights/quote"),
        ]
        older, younger, queued_behind = runs = await add_last_edge(office, runs, restart)
    assert (output_of(older), output_of(queued_behind)) == ("hotels", "flights")
    assert younger.error.message == victim_among(runs).error.message
    assert set(younger.error.message.splitlines()[1:-1]) == {
        "  flights/plan (r1.t1) holds a slot of flights and waits for hotels/quote (r1.t2)",
        "  hotels/quote (r1.t2) waits for a slot of hotels (all 1 taken), held by hotels/plan (r2.t1)",
        "  hotels/plan (r2.t1) holds a slot of hotels and waits for flights/quote (r2.t2)",
        "  flights/quote (r2.t2) waits for a slot of flights (all 1 taken), held by flights/plan (r1.t1)",
    }
    assert "max_open_tasks" in younger.error.suggestion


@pytest.mark.parametrize(("booked", "why"), [([], "nothing to undo"), (["seat"], "1 to undo, the least")])
@in_virtual_time
async def test_of_two_runs_that_wait_for_each_others_slot_the_one_with_less_to_undo_gives_way(booked, why):
    async with open_office(*travel()) as office:
        runs = [
            await start(office, "flights/plan", ("others", booked)),
            await start(office, "hotels/plan", ("last", ["room", "dinner"])),
        ]
        older, younger = await add_last_edge(office, runs, False)
    assert output_of(younger) == "flights"
    assert why in older.error.message
    assert [effect.state for effect in older.effects] == ["undone"] * len(booked)


@either_way
@in_virtual_time
async def test_parents_that_fill_every_slot_while_awaiting_their_children(restart):
    clerks = Agent("clerks", "Has three desks.", max_open_tasks=3)

    @clerks.skill
    async def part(ctx):
        return "done"

    @clerks.skill
    async def whole(ctx, when: str):
        await gate(ctx, when)
        return await ctx.delegate(part)

    async with open_office(clerks) as office:
        runs = [await start(office, whole, when) for when in ("others", "others", "last")]
        runs = await add_last_edge(office, runs, restart)
    assert [run.output for run in runs] == ["done", "done", None]
    error = victim_among(runs).error
    assert error.message.startswith("Deadlock: 6 tasks wait on each other.")
    assert error.message.count("holds a slot of clerks and waits for clerks/part") == 3
    assert error.message.count("waits for a slot of clerks (all 3 taken)") == 3
    assert "max_open_tasks" in error.suggestion


@either_way
@in_virtual_time
async def test_one_cycle_through_a_lock_a_child_a_slot_and_a_key(shop, restart):
    bank = Agent("bank", "Has one desk.", max_open_tasks=1)

    @bank.skill
    async def pay(ctx):
        return "paid"

    @shop.skill
    async def sell(ctx):
        async with ctx.shared("depot").lock("stock"):
            await gate(ctx, "others")
            return await ctx.delegate(pay)

    @shop.skill
    async def count(ctx):
        await gate(ctx)
        async with ctx.shared("depot").lock("stock"):
            await ctx.board.put("counted", True)

    @bank.skill
    async def audit(ctx):
        counting = await ctx.spawn(count)
        await ctx.board.wait("counted")
        await counting.result()

    async with open_office(shop, bank) as office:
        runs = [await start(office, audit), await start(office, sell)]
        audited, sold = await add_last_edge(office, runs, restart)
    assert (audited.stop, victim_among([audited, sold]).id) == ("success", "r2.t2")
    for edge in ("key 'counted'", "lock 'stock'", "bank/pay", "a slot of bank"):
        assert f"waits for {edge}" in sold.error.message


@either_way
@in_virtual_time
async def test_a_wait_for_two_of_three_when_two_of_them_need_the_waiters_lock(shop, restart):
    @shop.skill
    async def child(ctx, needs_lock: bool):
        await gate(ctx, "last" if needs_lock else "others")
        if needs_lock:
            async with ctx.board.lock("till"):
                pass

    @shop.skill
    async def lead(ctx):
        async with ctx.board.lock("till"):
            await ctx.wait([await ctx.spawn(child, needs) for needs in (False, True, True)], need=2)

    async with open_office(shop) as office:
        [run] = await add_last_edge(office, [await start(office, lead)], restart)
    # Failing one child does not free the other, which the parent then still needs.
    assert [task.error and task.error.code for task in run.tasks] == [
        "deadlock",
        None,
        "deadlock",
        "deadlock",
    ]
    assert "waits for 1 of shop/child (r1.t3), shop/child (r1.t4)" in run.tasks[3].error.message


@in_virtual_time
async def test_a_victim_that_caught_its_deadlock_replays_it_after_a_restart_and_is_not_told_again(shop):
    @shop.skill
    async def lead(ctx):
        return [await caught(ctx.board.wait("quote")), await ctx.ask("And now?")]

    async with open_office(shop) as office:
        run = await office.client.run(lead)
        await office.restart()
        await office.client.answer(*await office.client.inbox(), "go on")
        assert output_of(await office.client.wait(run)) == ["deadlock", "go on"]
        events = [event async for event in office.client.events(run)]
    assert any("delivered again" in event.text for event in events)
    assert sum("Deadlock" in event.text for event in events) == 1
