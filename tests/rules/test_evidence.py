"""What lets a high-risk call pass with nobody watching, and how far each source is trusted."""

import pytest

from tallyward import Agent, Risk, Trust
from tests.rules.helpers import Vendor, caught, item, run_once, serving, trace

SAME_PRICE = "result.thing == args.thing && result.price == args.price"
QUOTE = {"thing": "room", "price": 90}


def quoting(agent, trust=Trust.HIGH):
    @agent.tool(risk=Risk.READ, trust=trust)
    async def quote(ctx, thing: str, price: int):
        return {"thing": thing, "price": price}

    return quote


def source(name, trust):
    """An agent that looks the price up and keeps it to itself."""
    agent = Agent(name)
    quote = quoting(agent, trust)

    @agent.skill
    async def look(ctx):
        await quote(ctx, "room", 90)

    return agent


async def passes(shop, prepare, *others, autonomy="autonomous", evidence=SAME_PRICE, **options):
    """Whether booking the room for 90 goes ahead unasked, after `prepare(ctx)`."""
    vendor = Vendor(shop, Risk.HIGH, evidence=evidence, **options)

    @shop.skill
    async def work(ctx):
        await prepare(ctx)
        await vendor.book(ctx, "room", 90)

    run = await run_once(work, shop, *others, autonomy=autonomy)
    assert (run.stop or run.state, vendor.log) in [("success", ["book room"]), ("waiting", [])]
    return run.stop == "success"


@pytest.mark.parametrize(
    ("trusts", "enough"),
    [
        ([Trust.HIGH], True),
        ([Trust.MEDIUM], False),
        ([Trust.MEDIUM, Trust.MEDIUM], True),
        ([Trust.MEDIUM, Trust.LOW], False),
        ([Trust.LOW] * 3, False),
    ],
    ids=str,
)
async def test_one_high_trust_result_or_medium_ones_from_two_agents_are_enough(shop, trusts, enough):
    others = [source(f"source{number}", trust) for number, trust in enumerate(trusts)]

    async def prepare(ctx):
        for other in others:
            await ctx.delegate(other.name)

    assert await passes(shop, prepare, *others) is enough


async def test_medium_results_from_one_agent_count_once(shop, bank):
    quote = quoting(bank, Trust.MEDIUM)

    @bank.skill
    async def look(ctx, attempt: int):
        return await quote(ctx, "room", 90)

    assert not await passes(shop, lambda ctx: ctx.map(look, range(3)), bank)


@pytest.mark.parametrize(("thing", "price"), [("room", 91), ("suite", 90)])
async def test_an_unrelated_read_proves_nothing(shop, thing, price):
    quote = quoting(shop)
    assert not await passes(shop, lambda ctx: quote(ctx, thing, price))


async def test_model_text_proves_nothing(shop):
    assert not await passes(shop, lambda ctx: ctx.step("think", lambda: QUOTE))


async def test_an_agent_cannot_vouch_for_itself_on_the_board(shop):
    assert not await passes(shop, lambda ctx: ctx.board.put("quote", QUOTE, trust=Trust.HIGH))


@pytest.mark.parametrize(("rejected", "enough"), [(False, True), (True, False)])
async def test_the_outputs_of_two_agents_count_unless_one_failed_its_check(shop, rejected, enough):
    others = [Agent("first"), Agent("second")]
    for other in others:

        @other.skill
        async def say(ctx):
            return QUOTE

    async def prepare(ctx):
        await ctx.delegate("first")
        await caught(ctx.delegate("second", check=lambda quote: not rejected))

    assert await passes(shop, prepare, *others) is enough


async def test_the_result_of_a_write_that_was_undone_proves_nothing(shop, bank):
    async def release(ctx, held):
        pass

    @bank.tool(risk=Risk.REVERSIBLE, undo=release)
    async def hold(ctx):
        return QUOTE

    @bank.skill
    async def regret(ctx):
        await hold(ctx)
        raise RuntimeError

    assert not await passes(shop, lambda ctx: caught(ctx.delegate(regret)), bank)


@pytest.mark.parametrize(("name", "enough"), [("quote", True), ("audit", False)])
async def test_evidence_can_name_its_source(shop, name, enough):
    quote = quoting(shop)
    evidence = f"agent == 'shop' && source == '{name}' && {SAME_PRICE}"
    assert await passes(shop, lambda ctx: quote(ctx, "room", 90), evidence=evidence) is enough


@pytest.mark.parametrize("autonomy", ["in-the-loop", "on-the-loop"])
async def test_evidence_replaces_a_person_only_in_an_autonomous_run(shop, autonomy):
    @shop.tool(risk=Risk.PURE)
    async def quote(ctx):
        return QUOTE

    assert not await passes(shop, quote, autonomy=autonomy)


async def test_evidence_does_not_overrule_approve_if(shop):
    quote = quoting(shop)
    assert not await passes(shop, lambda ctx: quote(ctx, "room", 90), approve_if=lambda thing, price: True)


async def test_evidence_stays_within_its_run_and_the_trace_names_it(shop):
    quote, vendor = quoting(shop), Vendor(shop, Risk.HIGH, evidence=SAME_PRICE)

    @shop.skill
    async def work(ctx, look: bool):
        if look:
            await quote(ctx, "room", 90)
        await vendor.book(ctx, "room", 90)

    async with serving(shop, autonomy="autonomous") as client:
        (proven,) = await trace(client, await client.run(work, True), "proven")
        assert proven.data["sources"] == ["shop.quote"]
        assert (await client.run(work, False)).state == "waiting"


async def test_a_persons_answer_is_of_high_trust(shop):
    vendor = Vendor(shop, Risk.HIGH, evidence=SAME_PRICE)

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, **await ctx.ask("What shall I book, and for how much?", returns=dict))

    async with serving(shop, autonomy="autonomous") as client:
        run = await client.run(work)
        await client.answer(await item(client, "question"), QUOTE)
        assert ((await client.wait(run)).state, vendor.log) == ("ended", ["book room"])


async def test_results_carry_their_trust(shop):
    quote, other = quoting(shop), source("rumour", Trust.MEDIUM)

    @shop.skill
    async def work(ctx):
        await quote(ctx, "room", 90)
        await ctx.delegate("rumour")
        await ctx.step("think", lambda: "hm")

    async with serving(shop, other) as client:
        results = await trace(client, await client.run(work), "tool_returned")
    assert [(each.agent, each.data["trust"]) for each in results] == [
        ("shop", "high"),
        ("rumour", "medium"),
        ("shop", "low"),
    ]
