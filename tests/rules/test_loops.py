"""Loops in live runs: what is warned of and stopped."""

import asyncio
import uuid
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
REQUESTS = [
    "Can you confirm the refund for the damaged blender order?",
    "Please confirm the refund for the damaged blender order.",
    "I still need confirmation of the refund on the damaged blender order.",
    "About the damaged blender order: is the refund confirmed?",
    "Could you please confirm that the damaged blender order gets a refund?",
    "The refund for the damaged blender order needs your confirmation.",
]
QUERIES = [
    "cheap flights from Berlin to Lisbon",
    "Berlin to Lisbon cheap flights",
    "low cost flights Berlin Lisbon",
    "cheapest flight Berlin to Lisbon",
    "Berlin Lisbon budget flights",
    "affordable flights from Berlin to Lisbon",
    "flights to Lisbon from Berlin cheap",
    "best price flights Berlin Lisbon",
    "inexpensive Berlin Lisbon flight",
    "Lisbon flights from Berlin, low fares",
]
HITS = [
    {"title": f"Flight {n} Berlin to Lisbon", "url": f"https://fly.example/{n}", "price": 80 + n}
    for n in range(5)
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


async def stopped(skill, *agents, input=None):
    """The kind of loop for which it is warned and then stopped, well within its budget."""
    async with serving(*agents) as client:
        run = await client.run(skill, input, budget=Budget(steps=200))
        assert await trace(client, run, "loop_warning")
    assert run.spent.get("steps", 0) <= 100
    return kind_of(run)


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


@pytest.mark.parametrize("shape", ["text", "wrapped"])
@pytest.mark.parametrize("agents", [2, 3])
async def test_a_matter_handed_round_a_ring_is_stopped_before_its_depth(agents, shape):
    ring, lines = [Agent(f"desk{n}") for n in range(agents)], wordings(REQUESTS)
    for n, agent in enumerate(ring):

        def passing_to(other):
            async def work(ctx, request):
                text = next(lines) if shape == "text" else f"Please handle this: {request}"
                return await ctx.delegate(other, text)

            return work

        agent.skill(passing_to(f"desk{(n + 1) % agents}"))

    await stopped("desk0", *ring, input=next(lines))


@pytest.mark.parametrize(
    ("via", "result"),
    [("tool", "echo"), ("tool", "empty"), ("tool", "sentence"), ("delegate", "same"), ("delegate", "subset")],
)
async def test_searches_that_recombine_their_own_words_are_stopped(shop, bank, result, via):
    turns = count()

    def reply(query):
        n = next(turns) % 5
        turned = HITS[n:] + HITS[:n]
        return {
            "same": HITS,
            "subset": turned[:3],
            "echo": {"query": query, "hits": HITS},
            "empty": [],
            "sentence": f"No results found for '{query}'.",
        }[result]

    look, _ = looker(shop, reply)

    @bank.skill
    async def search(ctx, query: str):
        return reply(query)

    @shop.skill
    async def work(ctx):
        for query in wordings(QUERIES):
            await (look(ctx, query) if via == "tool" else ctx.delegate(search, query))

    await stopped(work, shop, bank)


@pytest.mark.parametrize("how", ["reworded", "new request id"])
async def test_the_same_error_however_it_is_asked_for_or_numbered(shop, how):
    def refuse(thing):
        occasion = f" (request 0{uuid.uuid4().hex[:8]})" if how == "new request id" else ""
        raise PermissionError(f"403 Forbidden: the API key is invalid{occasion}")

    look, _ = looker(shop, refuse)

    @shop.skill
    async def work(ctx):
        for query in wordings(QUERIES):
            with suppress(Exception):
                await look(ctx, query if how == "reworded" else "report")

    assert await stopped(work, shop) == "errors"


@pytest.mark.parametrize("how", ["map", "wait", "race", "gather"])
async def test_rounds_of_the_same_calls_side_by_side(shop, how):
    look, _ = looker(shop)

    @shop.skill
    async def child(ctx, thing):
        return "no"

    @shop.skill
    async def work(ctx):
        for _ in range(300):
            if how == "map":
                await ctx.map(child, ["a", "b", "c"])
            elif how in ("wait", "race"):
                await ctx.wait(
                    [await ctx.spawn(child, "a"), await ctx.spawn(child, "b")], need=2 if how == "wait" else 1
                )
            else:
                await asyncio.gather(look(ctx, "a"), look(ctx, "b"))

    assert await stopped(work, shop) == "cycle"


async def test_new_words_from_a_step_do_not_hide_a_tool_cycle(shop):
    (look, _), thoughts = looker(shop), wordings(REQUESTS)

    @shop.skill
    async def work(ctx):
        while True:
            await ctx.step("think", lambda: next(thoughts))
            await ctx.board.get("cancelled")
            await look(ctx, "till")

    assert await stopped(work, shop) == "cycle"


async def test_a_child_that_sleeps_does_not_excuse_a_parent_that_goes_on(shop):
    look, _ = looker(shop)

    @shop.skill
    async def beat(ctx):
        while True:
            await ctx.sleep(0.005)

    @shop.skill
    async def work(ctx):
        await ctx.spawn(beat)
        while True:
            await look(ctx, "till")

    assert await stopped(work, shop) == "cycle"


async def test_a_parent_that_restarts_its_looping_child_is_stopped(shop):
    look, _ = looker(shop)

    @shop.skill
    async def child(ctx):
        while True:
            await look(ctx, "till")

    @shop.skill
    async def work(ctx):
        while True:
            with suppress(Loop):
                await ctx.delegate(child)

    await stopped(work, shop)
