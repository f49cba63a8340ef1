"""The stated limits on size and nesting: a value at one works, and past it the error names it."""

import pytest

from tallyward import Agent, InvalidInput, Risk
from tests.rules.helpers import caught, item, output_of, run_once, serving

MIB = 1024 * 1024


def text(size):
    """A string whose JSON has `size` bytes."""
    return "x" * (size - 2)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def carrier(value):
    """An agent with a skill for each way that a value can travel. Each says whether it arrived whole."""
    agent = Agent("carrier")

    @agent.tool(risk=Risk.READ)
    async def take(ctx, given):
        return given == value

    @agent.tool(risk=Risk.READ)
    async def give(ctx):
        return value

    @agent.skill
    async def compare(ctx, given):
        return given == value

    @agent.skill
    async def produce(ctx):
        return value

    @agent.skill
    async def publish(ctx):
        await ctx.emit(value)

    @agent.skill
    async def child_input(ctx):
        return await ctx.delegate(compare, value)

    @agent.skill
    async def child_output(ctx):
        return await ctx.delegate(produce) == value

    @agent.skill
    async def stream(ctx):
        return [each async for each in (await ctx.spawn(publish)).stream()] == [value]

    @agent.skill
    async def argument(ctx):
        return await take(ctx, value)

    @agent.skill
    async def result(ctx):
        return await give(ctx) == value

    @agent.skill
    async def board(ctx):
        await ctx.board.put("key", value)
        return (await ctx.board.get("key")).value == (await ctx.board.entries())[0].value == value

    return agent


WAYS = ["child_input", "child_output", "stream", "argument", "result"]
AROUND_ARGUMENTS = len('{"given":}')


@pytest.mark.parametrize("way", WAYS)
async def test_a_message_of_8_mib_travels(way):
    size = 8 * MIB - AROUND_ARGUMENTS * (way == "argument")
    assert output_of(await run_once(f"carrier/{way}", carrier(text(size)))) is True


@pytest.mark.parametrize("way", WAYS)
async def test_a_message_past_8_mib_is_refused(way):
    error = (await run_once(f"carrier/{way}", carrier(text(8 * MIB + 1)))).error
    assert (error.code, "limit of 8 MiB" in error.message) == ("invalid_input", True)
    assert "reference" in error.suggestion


@pytest.mark.parametrize("way", [*WAYS, "board"])
async def test_a_value_nested_64_deep_travels(way):
    depth = 64 - (way == "argument")  # A call's arguments travel as one object.
    assert output_of(await run_once(f"carrier/{way}", carrier(nested(depth)))) is True


@pytest.mark.parametrize("depth", [65, 5000])
@pytest.mark.parametrize("way", [*WAYS, "board"])
async def test_a_value_nested_deeper_is_refused(way, depth):
    error = (await run_once(f"carrier/{way}", carrier(nested(depth)))).error
    assert (error.code, "limit of 64 levels" in error.message) == ("invalid_input", True), error


@pytest.mark.parametrize(
    ("make", "limit", "name"), [(text, 8 * MIB, "8 MiB"), (nested, 64, "64 levels")], ids=["size", "nesting"]
)
async def test_a_runs_input_output_and_answers_have_the_same_limits(shop, make, limit, name):
    @shop.skill
    async def echo(ctx, given):
        return given if given == await ctx.ask("Again?", returns=object) else "changed"

    async with serving(shop) as client:
        with pytest.raises(InvalidInput, match=name):
            await client.start(echo, make(limit + 1))
        run = await client.start(echo, make(limit))
        question = await item(client, "question")
        with pytest.raises(InvalidInput, match=name):
            await client.answer(question, make(limit + 1))
        await client.answer(question, make(limit))
        whole = output_of(await client.wait(run)) == make(limit)
    assert whole


async def test_a_board_value_can_have_1_mib_counted_in_bytes():
    assert output_of(await run_once("carrier/board", carrier(text(MIB)))) is True
    for value in (text(MIB + 1), "é" * (MIB // 2)):
        error = (await run_once("carrier/board", carrier(value))).error
        assert (error.code, "limit of 1 MiB" in error.message) == ("invalid_input", True)


async def test_appends_cannot_grow_a_board_value_past_1_mib(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.append("list", text(MIB - len("[,1]")))
        await ctx.board.append("list", 1)
        with pytest.raises(InvalidInput, match="1 MiB"):
            await ctx.board.append("list", 2)
        return (await ctx.board.get("list")).value[1:]

    assert output_of(await run_once(work, shop)) == [1]


async def test_an_append_cannot_nest_a_board_value_past_64(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.append("list", nested(63))
        return await caught(ctx.board.append("list", nested(64)))

    assert output_of(await run_once(work, shop)) == "invalid_input"


async def test_listing_more_than_a_message_holds_is_refused_with_a_way_out(shop):
    @shop.skill
    async def work(ctx):
        for number in range(9):
            await ctx.board.put(f"page/{number}", text(MIB))
        await ctx.board.entries("page/")

    error = (await run_once(work, shop)).error
    assert ("8 MiB" in error.message, "prefix" in error.suggestion) == (True, True)


async def test_a_value_that_contains_itself_is_refused():
    value = []
    value.append(value)
    assert (await run_once("carrier/argument", carrier(value))).error.code == "invalid_input"


@pytest.mark.parametrize("call", ["ask", "discover", "delegate", "step"])
async def test_text_past_8_mib_is_refused_wherever_it_is_given(shop, call):
    @shop.skill
    async def work(ctx):
        await getattr(ctx, call)(text(9 * MIB), *[lambda: 1] * (call == "step"))

    run = await run_once(work, shop)
    assert (run.stop, run.error and run.error.code) in [("failure", "invalid_input"), ("failure", "no_agent")]
