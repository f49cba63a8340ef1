"""Loops in live runs: what is warned of and stopped, and what is left alone."""

import asyncio
from contextlib import suppress
from itertools import count, cycle

import pytest

from tallyward import Agent, Budget, Loop, Risk
from tests.rules.helpers import Vendor, item, output_of, run_once, serving, states, trace, unloaded

ASKING = [
    "Please find the opening hours of the city museum for the coming weekend.",
    "Could you find the city museum's opening hours for the coming weekend, please?",
    "I need the weekend opening hours of the city museum, please find them.",
    "For the coming weekend, find out the opening hours at the city museum.",
    "What are the opening hours of the city museum this coming weekend? Please find out.",
    "Find the opening hours for the coming weekend at the city museum, please.",
    "Again: please find the coming weekend's opening hours of the city museum.",
]
ANSWERING = [
    "I could not find the opening hours of the city museum on its website.",
    "The website of the city museum has no opening hours that I could find.",
    "On its website I could not find opening hours of the city museum, sorry.",
    "Sorry, the city museum website has no opening hours that I could find.",
]


def wordings(sentences):
    """Never the same text twice."""
    fillers = ["", "Well. ", "So. ", "Now. ", "Hm. ", "Oh. ", "Yes. ", "Ok. ", "And. ", "But. ", "Then. "]
    return (f"{filler}{sentence}" for filler, sentence in zip(cycle(fillers), cycle(sentences)))


def looker(agent, reply=lambda thing: "ok"):
    calls = []

    @agent.tool(risk=Risk.READ)
    async def look(ctx, thing):
        calls.append(thing)
        return reply(thing)

    return look, calls


def kind_of(run):
    assert (run.stop, run.error and run.error.code) == ("failure", "loop"), run.error
    return run.error.facts["kind"]


async def unflagged(skill, *agents):
    async with serving(*agents, budget={"steps": 5000, "depth": 20}) as client:
        run = await client.run(skill)
        assert [line.text for line in await trace(client, run, "loop_warning")] == []
        return output_of(run)


@pytest.mark.parametrize("period", [1, 2, 3, 8])
async def test_a_cycle_is_warned_of_in_its_third_round_then_stopped_and_undone(shop, period):
    (look, calls), vendor, warned_at = looker(shop), Vendor(shop), []

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "room")
        for thing in cycle(range(period)):
            with suppress(Exception):
                await look(ctx, thing)
            if ctx.warnings and not warned_at:
                warned_at.append(len(calls))

    run = await run_once(work, shop)
    assert (kind_of(run), states(run)) == ("cycle", {"room": "undone"})
    assert 2 * period < warned_at[0] <= 3 * period
    assert len(calls) == warned_at[0] + 6
    assert "look" in run.error.message


async def test_a_task_that_heeds_its_warning_goes_on_and_sees_it_at_the_same_place_on_replay(shop):
    look, calls = looker(shop)

    @shop.skill
    async def work(ctx):
        while not ctx.warnings:
            await look(ctx, "till")
        await ctx.ask("What now?")
        return list(ctx.warnings)

    async with serving(shop, unload_after="50ms") as client:
        run = await client.start(work)
        await client.answer(await unloaded(client, await item(client, "question")), "stop")
        (warning,) = output_of(await client.wait(run))
    assert (len(calls), warning.startswith("Loop (cycle)")) == (3, True)


@pytest.mark.parametrize(
    ("loops", "stop", "made", "room"),
    [
        ({"patience": 0}, "failure", 3, "undone"),
        ({"repeats": 5, "patience": 1}, "failure", 6, "undone"),
        ({"then": "handoff"}, "handoff", 9, "standing"),
        ({"then": "warn"}, "success", 30, "standing"),
    ],
)
async def test_each_agent_has_its_own_ladder(shop, bank, loops, stop, made, room):
    (look, calls), vendor = looker(shop), Vendor(bank)

    @shop.skill
    async def child(ctx):
        for _ in range(30):
            await look(ctx, "till")

    @bank.skill
    async def work(ctx):
        await vendor.book(ctx, "room")
        await ctx.delegate(child)

    run = await run_once(work, shop, bank, loops={"patience": 6}, agents={"shop": {"loops": loops}})
    assert (run.stop, len(calls), states(run)) == (stop, made, {"room": room})


async def test_the_same_error_again_and_again(shop):
    def refuse(thing):
        raise ValueError("No such shelf.")

    look, _ = looker(shop, refuse)

    @shop.skill
    async def work(ctx):
        while True:
            with suppress(Exception):
                await look(ctx, "shelf")

    assert kind_of(await run_once(work, shop)) == "errors"


async def test_reworded_searches_that_find_what_is_known(shop):
    look, _ = looker(shop, lambda thing: "The city museum shows paintings and coins from six centuries.")

    @shop.skill
    async def work(ctx):
        for query in wordings(ASKING):
            await look(ctx, query)

    assert kind_of(await run_once(work, shop, within=Budget(steps=40))) == "thrashing"


@pytest.mark.parametrize("how", ["delegate", "spawn", "gather"])
async def test_a_supervisor_that_goes_round_its_agents(shop, how):
    others = [Agent(f"expert{n}") for n in range(4)]
    for agent in others:

        @agent.skill
        async def advise(ctx, matter):
            return "Ask the next one."

    @shop.skill
    async def work(ctx):
        for agent in cycle(others):
            if how == "delegate":
                await ctx.delegate(agent.name, "the till")
            elif how == "spawn":
                await (await ctx.spawn(agent.name, "the till")).result()
            else:
                await asyncio.gather(*(ctx.delegate(each.name, "the till") for each in others))

    assert kind_of(await run_once(work, shop, *others, within=Budget(steps=200))) == "cycle"


async def test_the_same_matter_delegated_again_and_again_in_new_words(shop, bank):
    replies = wordings(ANSWERING)

    @bank.skill
    async def research(ctx, request: str):
        return next(replies)

    @shop.skill
    async def work(ctx):
        for request in wordings(ASKING):
            await ctx.delegate(research, request)

    assert kind_of(await run_once(work, shop, bank, within=Budget(steps=40))) == "conversation"


async def test_agents_that_delegate_it_back_to_each_other_in_new_words_stop_before_their_depth(shop, bank):
    requests, warned = wordings(ASKING), []
    for agent, other in ((shop, "bank"), (bank, "shop")):

        def passing_to(other):
            async def work(ctx, request: str):
                warned.append(bool(ctx.warnings))
                return await ctx.delegate(other, next(requests))

            return work

        agent.skill(passing_to(other))

    assert kind_of(await run_once("shop", shop, bank, input=next(requests))) == "conversation"
    assert warned[-2:] == [False, True]


@pytest.mark.parametrize("write", ["put", "append"])
async def test_agents_that_hand_it_back_and_forth_over_the_board(shop, bank, write):
    @bank.skill
    async def reply(ctx):
        for turn, text in zip(range(60), wordings(ANSWERING), strict=False):
            await ctx.board.wait("question", after=turn)
            await getattr(ctx.board, write)("answer", text)

    @shop.skill
    async def work(ctx):
        async def ask():
            for turn, text in zip(range(60), wordings(ASKING), strict=False):
                await getattr(ctx.board, write)("question", text)
                await ctx.board.wait("answer", after=turn)

        await asyncio.gather(ask(), ctx.delegate(reply))

    assert kind_of(await run_once(work, shop, bank)) == "conversation"


async def test_agents_that_keep_reverting_each_other_though_each_round_is_a_new_task(shop, bank):
    for agent, colour in ((shop, "red"), (bank, "blue")):

        def painting(colour):
            async def paint(ctx, round: int):
                await ctx.board.put("colour", colour)

            return paint

        agent.skill(painting(colour))

    @shop.skill
    async def work(ctx):
        for round in count():
            await ctx.delegate("shop/paint", round)
            await ctx.delegate("bank/paint", round)

    run = await run_once(work, shop, bank, within=Budget(steps=40))
    assert kind_of(run) == "oscillation"
    assert all(word in run.error.message for word in ("'colour'", "shop", '"red"', "bank", '"blue"'))


async def test_a_parent_hears_of_its_childs_loop_and_can_go_on(shop):
    look, _ = looker(shop)

    @shop.skill
    async def child(ctx):
        while True:
            await look(ctx, "till")

    @shop.skill
    async def work(ctx):
        with pytest.raises(Loop):
            await ctx.delegate(child)
        return await look(ctx, "door")

    assert output_of(await run_once(work, shop)) == "ok"


async def test_500_calls_with_different_ids_that_all_return_ok(shop):
    look, _ = looker(shop)

    @shop.skill
    async def work(ctx):
        return {await look(ctx, {"order": n}) for n in range(500)}

    assert await unflagged(work, shop) == ["ok"]


@pytest.mark.parametrize("who_sleeps", ["the poller", "its child", "the writer that it waits for"])
async def test_polling_with_sleep(shop, who_sleeps):
    look, calls = looker(shop)

    @shop.skill
    async def nap(ctx):
        await ctx.sleep(0.001)

    @shop.skill
    async def ticker(ctx):
        for _ in range(20):
            await ctx.sleep(0.001)
            await ctx.board.put("tick", True)

    @shop.skill
    async def poller(ctx):
        for turn in range(20):
            if who_sleeps == "the poller":
                await ctx.sleep(0.001)
            elif who_sleeps == "its child":
                await ctx.delegate(nap)
            else:
                await ctx.board.wait("tick", after=turn)
            await look(ctx, "status")

    @shop.skill
    async def work(ctx):
        await asyncio.gather(ctx.delegate(ticker), ctx.delegate(poller))

    await unflagged(work, shop)
    assert len(calls) == 20


async def test_repeats_that_a_person_approves_one_by_one(shop):
    vendor = Vendor(shop, Risk.HIGH)

    @shop.skill
    async def work(ctx):
        for _ in range(12):
            await vendor.book(ctx, "coffee")
        return ctx.warnings

    async with serving(shop) as client:
        run = await client.run(work)
        while run.state == "waiting":
            run = await client.wait(await client.approve(await item(client, "approval")))
    assert (output_of(run), len(vendor.log)) == ([], 12)


@pytest.mark.parametrize("how", ["gather", "map", "map of two", "spawn", "wait", "tools"])
async def test_concurrent_siblings_that_all_do_the_same(shop, how):
    look, calls = looker(shop)

    @shop.skill
    async def child(ctx):
        return await look(ctx, "till")

    @shop.skill
    async def work(ctx):
        if how == "gather":
            await asyncio.gather(*(ctx.delegate(child) for _ in range(40)))
        elif how == "tools":
            await asyncio.gather(*(look(ctx, "till") for _ in range(40)))
        elif how.startswith("map"):
            await ctx.map(child, [None] * 40, limit=8 if how == "map" else 2)
        else:
            handles = [await ctx.spawn(child) for _ in range(40)]
            for handle in await ctx.wait(handles) if how == "wait" else handles:
                await handle.result()

    await unflagged(work, shop)
    assert len(calls) == 40


async def test_the_same_call_beside_work_that_differs(shop):
    look, _ = looker(shop)

    @shop.skill
    async def child(ctx, order: int):
        return "ok"

    @shop.skill
    async def work(ctx):
        for order in range(30):
            await asyncio.gather(look(ctx, "status"), ctx.delegate(child, order))

    await unflagged(work, shop)


async def test_the_same_request_for_which_the_child_does_something_else_each_time(shop):
    (look, calls), orders = looker(shop), count()

    @shop.skill
    async def child(ctx, request: str):
        await look(ctx, next(orders))
        return "The next order in the queue has been packed and sent."

    @shop.skill
    async def work(ctx):
        for _ in range(30):
            await ctx.delegate(child, "Please pack and send the next order in the queue.")

    await unflagged(work, shop)
    assert len(calls) == 30


async def test_steps_whose_input_is_hidden_in_their_function(shop):
    @shop.skill
    async def work(ctx):
        return len([await ctx.step("classify", lambda: "spam") for _ in range(30)])

    assert await unflagged(work, shop) == 30


@pytest.mark.parametrize(
    "line", ["x", "The worker has finished one more of its usual rounds without trouble."]
)
async def test_a_log_of_equal_lines_and_a_counter(shop, line):
    @shop.skill
    async def work(ctx):
        for _ in range(30):
            await ctx.board.append("log", line)
        for n in range(30):
            entry = await ctx.board.get("count")
            await ctx.board.put("count", n + 1, expect=entry.version if entry else 0)
        return len((await ctx.board.get("log")).value)

    assert await unflagged(work, shop) == 30


async def test_a_negotiation_that_converges_while_a_flag_goes_to_and_fro(shop, bank):
    for agent, price, step in ((shop, 200, -3), (bank, 80, 3)):

        def bidding(name, price, step):
            async def bid(ctx, round: int):
                await ctx.board.put("offer", f"I could do it for {price + step * round} euros.")
                await ctx.board.put("last to speak", name)
                return price + step * round

            return bid

        agent.skill(bidding(agent.name, price, step))

    @shop.skill
    async def work(ctx):
        for round in count():
            if await ctx.delegate("shop/bid", round) <= await ctx.delegate("bank/bid", round):
                return round
        return None

    assert await unflagged(work, shop, bank) == 20


async def test_recursion_on_a_shrinking_input(shop):
    @shop.skill
    async def length(ctx, words: list[str]) -> int:
        return 1 + await ctx.delegate(length, words[1:]) if words else 0

    @shop.skill
    async def work(ctx):
        return await ctx.delegate(length, ASKING[0].split())

    assert await unflagged(work, shop) == 13
