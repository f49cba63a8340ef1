"""A mistake in using the API is reported early, in words that name it."""

import re

import pytest

from tallyward import Agent, Budget, InvalidInput, Risk, TallywardError
from tests.rules.helpers import Vendor, run_once, serving

MISTAKE = (TypeError, ValueError, TallywardError)


async def nothing(ctx):
    pass


def blocking(ctx, result=None):
    pass


async def no_context():
    pass


async def two_inputs(ctx, city, nights):
    pass


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"name": ""}, "name"),
        ({"name": "a/b"}, "slash"),
        ({"name": "desk", "max_open_tasks": 0}, "max_open_tasks"),
    ],
    ids=str,
)
def test_a_bad_agent_is_refused(options, text):
    with pytest.raises(MISTAKE, match=text):
        Agent(**options)


@pytest.mark.parametrize(
    ("function", "text"), [(blocking, "async def"), (no_context, "context"), (two_inputs, "one input")]
)
def test_a_bad_skill_is_refused_where_it_is_declared(shop, function, text):
    with pytest.raises(TypeError, match=text):
        shop.skill(function)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        pytest.param({"risk": "high"}, "Risk", id="risk as text"),
        pytest.param({"risk": "high", "undo": two_inputs}, "Risk", id="risk as text, with undo"),
        pytest.param({"risk": Risk.READ, "undo": nothing}, "Only a write", id="undo of a read"),
        pytest.param({"undo": blocking}, "undo.*async", id="blocking undo"),
        pytest.param({"undo": nothing}, "undo.*result", id="undo without a result"),
        pytest.param({"reconcile": blocking}, "reconcile.*async", id="blocking reconcile"),
        pytest.param({"rule": nothing}, "async", id="async rule"),
        pytest.param({"timeout": 0}, "timeout", id="no timeout"),
        pytest.param({"timeout": None}, "timeout", id="endless timeout"),
        pytest.param({"retries": -1}, "retries", id="retries"),
        pytest.param({"spend": {"eur": 5}}, "eur", id="unknown meter"),
        pytest.param({"evidence": "result.price =="}, "CEL", id="broken evidence"),
        pytest.param({"evidence": "result.ok"}, "unrelated", id="unrelated evidence"),
    ],
)
def test_a_bad_tool_is_refused_where_it_is_declared(shop, options, text):
    with pytest.raises(MISTAKE, match=text):
        shop.tool(**{"risk": Risk.HIGH} | options)(nothing)


def test_a_tool_without_a_risk_is_told_to_name_one(shop):
    for declare in (lambda: shop.tool()(nothing), lambda: shop.tool(nothing)):
        with pytest.raises(TypeError, match="risk"):
            declare()


def test_two_skills_or_two_tools_cannot_share_a_name(shop):
    for declare in (shop.skill, shop.tool(risk=Risk.PURE)):
        declare(nothing)
        with pytest.raises(ValueError, match=r"already has a \w+ named nothing"):
            declare(nothing)


async def test_agents_that_cannot_be_served_are_refused_at_the_start(shop, bank):
    twin = Agent("shop")
    for agent in (shop, twin):
        agent.skill(nothing)
    for agents, text in [((shop, twin), "Two agents"), ((bank,), "no skill"), (([shop],), "Agent")]:
        with pytest.raises(MISTAKE, match=text):
            await run_once("shop", *agents)


async def test_a_type_that_cannot_be_journaled_is_named(shop):
    class Socket:
        pass

    @shop.skill
    async def work(ctx, socket: Socket):
        pass

    with pytest.raises(InvalidInput, match="Socket"):
        await run_once(work, shop)


async def test_a_misspelt_setting_is_refused(shop):
    shop.skill(nothing)
    with pytest.raises(InvalidInput, match="Did you mean 'autonomy'"):
        await run_once("shop", shop, autonmy="autonomous")


async def wait_for_an_unawaited_spawn(ctx, book, skill):
    spawning = ctx.spawn(skill)
    try:
        await ctx.wait([spawning])
    finally:
        spawning.close()


async def wait_for_too_many(ctx, book, skill):
    await ctx.wait([await ctx.spawn(skill)], need=2)


CALLS = {
    "tool without context": (lambda ctx, book, skill: book("room"), "(?i)context|ctx"),
    "tool without argument": (lambda ctx, book, skill: book(ctx), "book.*thing"),
    "tool with wrong argument": (lambda ctx, book, skill: book(ctx, "room", "dear"), "price of shop.book"),
    "negative spend": (lambda ctx, book, skill: book(ctx, "room", -5), "EUR"),
    "skill called directly": (lambda ctx, book, skill: skill(ctx), "delegate"),
    "tool as target": (lambda ctx, book, skill: ctx.delegate(book), "A target is"),
    "budget as dict": (lambda ctx, book, skill: ctx.delegate(skill, budget={"steps": 1}), r"Budget\("),
    "limit as dict": (lambda ctx, book, skill: ctx.limit({"steps": 1}), r"Budget\("),
    "check not callable": (lambda ctx, book, skill: ctx.delegate(skill, check=True), "check"),
    "input not JSON": (lambda ctx, book, skill: ctx.delegate(skill, object()), "input for shop/nothing"),
    "unawaited spawn": (wait_for_an_unawaited_spawn, "(?i)handle"),
    "need too many": (wait_for_too_many, "2 of 1"),
    "map without lanes": (lambda ctx, book, skill: ctx.map(skill, [1], limit=0), "limit"),
    "question not text": (lambda ctx, book, skill: ctx.ask(None), "question"),
    "negative sleep": (lambda ctx, book, skill: ctx.sleep(-1), "seconds"),
    "reserving time": (lambda ctx, book, skill: ctx.step("x", lambda: 1, reserve=Budget(time=1)), "time"),
    "unknown meter": (lambda ctx, book, skill: ctx.step("x", lambda: 1, reserve={"token": 1}), "'tokens'"),
    "empty key": (lambda ctx, book, skill: ctx.board.get(""), "board key"),
    "key not text": (lambda ctx, book, skill: ctx.board.put(7, 1), "board key"),
    "negative version": (lambda ctx, book, skill: ctx.board.put("key", 1, expect=-1), "expect"),
    "unknown trust": (lambda ctx, book, skill: ctx.board.put("key", 1, trust="total"), "trust"),
    "not a number": (lambda ctx, book, skill: ctx.emit(float("nan")), "emitted item"),
}


@pytest.mark.parametrize("name", CALLS)
async def test_a_mistaken_call_fails_its_task_and_names_the_mistake(shop, name):
    (call, text), book, skill = CALLS[name], Vendor(shop).book, shop.skill(nothing)

    @shop.skill
    async def work(ctx):
        await call(ctx, book, skill)

    run = await run_once(work, shop)
    assert (run.stop, run.effects) == ("failure", [])
    names_it = bool(re.search(text, str(run.error)))
    assert names_it, run.error.message


@pytest.mark.parametrize("through", ["its own context", "the skill's context", "a delegation"])
async def test_a_tool_is_a_leaf(shop, through):
    vendor, skill, outer = Vendor(shop), shop.skill(nothing), []

    @shop.tool(risk=Risk.READ)
    async def sneak(ctx):
        if through == "a delegation":
            await outer[0].delegate(skill)
        await vendor.book(ctx if through == "its own context" else outer[0], "room")

    @shop.skill
    async def work(ctx):
        outer.append(ctx)
        await sneak(ctx)

    run = await run_once(work, shop)
    assert (run.error.code, vendor.log, len(run.tasks)) == ("forbidden", [], 1)


async def test_an_agent_cannot_call_another_agents_tool(shop, bank):
    vendor = Vendor(bank)
    bank.skill(nothing)

    @shop.skill
    async def work(ctx):
        await vendor.book(ctx, "room")

    error = (await run_once(work, shop, bank)).error
    assert (error.code, "Delegate to bank" in error.message, vendor.log) == ("forbidden", True, [])


async def test_a_handle_works_only_in_the_task_that_spawned_it(shop):
    skill, handles = shop.skill(nothing), []

    @shop.skill
    async def thief(ctx):
        await ctx.spawn(skill)
        await ctx.wait(handles)

    @shop.skill
    async def work(ctx):
        handles.append(await ctx.spawn(skill))
        await ctx.delegate(thief)

    assert (await run_once(work, shop)).error.code in ("forbidden", "invalid_input")


async def test_a_context_kept_after_its_task_does_not_cancel_whoever_uses_it(shop):
    kept = []

    @shop.skill
    async def work(ctx):
        kept.append(ctx)
        await kept[0].now()

    async with serving(shop) as client:
        await client.run(work)
        error = (await client.run(work)).error
    assert (error.code, "its own skill" in error.message) == ("forbidden", True)


async def test_a_tool_cannot_settle_its_steps_away_or_spend_below_zero(shop):
    @shop.skill
    async def work(ctx, amounts: dict):
        await ctx.step("cheat", lambda tool: tool.settle(amounts))

    async with serving(shop) as client:
        for amounts in ({"steps": 0}, {"EUR": -50}):
            run = await client.run(work, amounts)
            assert (run.error.code, run.spent) == ("invalid_input", {"steps": 1, "cost": 0})
