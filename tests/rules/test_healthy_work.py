"""Work that looks repetitive in a live run, and must never be flagged."""

import asyncio
from itertools import count

import pytest

from tallyward import Risk
from tests.rules.helpers import Vendor, item, output_of, serving
from tests.rules.test_loops import ASKING, looker, unflagged

FRUIT = "apple banana cherry damson elderberry fig grape honeydew kiwi lemon mango nectarine orange papaya"
NAMES = FRUIT.split()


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


async def test_each_child_takes_a_new_item_with_the_same_call(shop):
    orders = count()
    look, _ = looker(shop, lambda thing: next(orders))

    @shop.skill
    async def child(ctx):
        await look(ctx, "next")
        return "ok"

    @shop.skill
    async def work(ctx):
        for _ in range(20):
            await ctx.delegate(child)

    await unflagged(work, shop)


@pytest.mark.parametrize("how", ["grows", "is edited", "is another question"])
async def test_recursion_on_a_text_that_moves_on(shop, how):
    def text(n):
        if how == "grows":
            return " ".join(f"We sell {name} jam." for name in NAMES[: n + 1])
        if how == "is edited":
            return " ".join(NAMES[:n] + ASKING[0].split()[n:])
        return f"Please find out where we can buy {NAMES[n]} jam."

    turns = count(1)

    @shop.skill
    async def refine(ctx, draft: str):
        return draft if (n := next(turns)) > 10 else await ctx.delegate(refine, text(n))

    @shop.skill
    async def work(ctx):
        await ctx.delegate(refine, text(0))

    await unflagged(work, shop)


async def test_a_draft_that_grows_under_the_same_remark_from_a_tool(shop):
    look, _ = looker(shop, lambda thing: "Better, but it needs more work before we can publish it.")

    @shop.skill
    async def work(ctx):
        for n in range(len(NAMES)):
            await look(ctx, " ".join(f"The {name} harvest was good this season." for name in NAMES[: n + 1]))

    await unflagged(work, shop)


async def test_polling_with_a_spawned_nap_whose_result_is_taken_after_it_ends(shop):
    look, _ = looker(shop)

    @shop.skill
    async def nap(ctx):
        await ctx.sleep(0.001)
        await ctx.board.put("awake", True)

    @shop.skill
    async def work(ctx):
        for turn in range(12):
            handle = await ctx.spawn(nap)
            await ctx.board.wait("awake", after=turn)
            await handle.result()
            await look(ctx, "status")

    await unflagged(work, shop)


async def test_equal_children_that_are_collected_one_by_one(shop):
    @shop.skill
    async def child(ctx):
        return "ok"

    @shop.skill
    async def work(ctx):
        handles = [await ctx.spawn(child) for _ in range(12)]
        while handles:
            handles.remove(*await ctx.wait(handles, need=1))

    await unflagged(work, shop)


@pytest.mark.parametrize(("inputs", "limit"), [(["a", "b"] * 20, 2), (["a"] * 20, 1)])
async def test_a_map_over_a_list_that_repeats(shop, inputs, limit):
    @shop.skill
    async def sample(ctx, prompt):
        return prompt

    @shop.skill
    async def work(ctx):
        return await ctx.map(sample, inputs, limit=limit)

    assert await unflagged(work, shop) == inputs
