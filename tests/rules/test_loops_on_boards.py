"""Loops that go over a board, where calls cost no steps and so no budget would end them."""

import asyncio
from contextlib import suppress
from itertools import count, cycle

import pytest

from tallyward import Conflict, Deadlock
from tests.rules.test_loops import REQUESTS, looker, stopped, wordings

REPLIES = [
    "I need approval from support before I can confirm the refund.",
    "Before confirming the refund I need support to approve it.",
    "Support has to approve the refund before I can confirm.",
    "The refund cannot be confirmed until support gives approval.",
    "Please get the approval of support, then I can confirm the refund.",
]


async def test_spinning_on_a_listing_is_stopped(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.put("job/1", "open")
        for _ in range(300):
            await ctx.board.entries("job/")

    assert await stopped(work, shop) == "cycle"


async def test_the_same_conflict_again_and_again_is_stopped(shop):
    @shop.skill
    async def work(ctx):
        await ctx.board.put("owner", "me")
        for _ in range(300):
            with suppress(Conflict):
                await ctx.board.put("owner", "you", expect=0)

    assert await stopped(work, shop) == "errors"


async def test_catching_the_same_deadlock_again_and_again_is_stopped(shop):
    @shop.skill
    async def work(ctx):
        for _ in range(100):
            with suppress(Deadlock):
                await ctx.board.wait("answer")

    assert await stopped(work, shop) == "errors"


async def test_a_log_does_not_hide_a_tool_cycle(shop):
    look, _ = looker(shop, lambda thing: "not found")

    @shop.skill
    async def work(ctx):
        while True:
            await ctx.board.append("log", await look(ctx, "till"))

    assert await stopped(work, shop) == "cycle"


async def test_the_same_messages_appended_back_and_forth_are_stopped(shop, bank):
    @bank.skill
    async def reply(ctx):
        for turn in range(150):
            await ctx.board.wait("to_bank", after=turn)
            await ctx.board.append("to_shop", "No.")

    @shop.skill
    async def work(ctx):
        other = await ctx.spawn(reply)
        for turn in range(150):
            await ctx.board.append("to_bank", "ping")
            await ctx.board.wait("to_shop", after=turn)
        await other.result()

    assert await stopped(work, shop, bank) == "cycle"


@pytest.mark.parametrize("keys", ["two", "one", "each", "thread"])
async def test_a_conversation_is_stopped_whichever_keys_it_uses(shop, bank, keys):
    async def say(ctx, n, value):
        key = {"two": f"side{n % 2}", "each": f"message/{n}"}.get(keys, "chat")
        await (ctx.board.append if keys == "thread" else ctx.board.put)(key, value)

    async def hear(ctx, n):
        key = {"two": f"side{n % 2}", "each": f"message/{n}"}.get(keys, "chat")
        await ctx.board.wait(key, after={"two": n // 2, "each": 0}.get(keys, n))

    @bank.skill
    async def reply(ctx):
        for turn, text in zip(range(60), wordings(REPLIES), strict=False):
            await hear(ctx, 2 * turn)
            await say(ctx, 2 * turn + 1, text)

    @shop.skill
    async def work(ctx):
        async def ask():
            for turn, text in zip(range(60), wordings(REQUESTS), strict=False):
                await say(ctx, 2 * turn, text)
                await hear(ctx, 2 * turn + 1)

        await asyncio.gather(ask(), ctx.delegate(reply))

    assert await stopped(work, shop, bank) == "conversation"


async def test_a_conversation_is_stopped_though_each_turn_is_a_new_task(shop, bank):
    for agent, lines in ((shop, wordings(REQUESTS)), (bank, wordings(REPLIES))):

        def speaking(lines):
            async def speak(ctx):
                await ctx.board.get("chat")
                await ctx.board.put("chat", next(lines))

            return speak

        agent.skill(speaking(lines))

    @shop.skill
    async def work(ctx):
        for speaker in cycle(["shop/speak", "bank/speak"]):
            await ctx.delegate(speaker)

    assert await stopped(work, shop, bank) == "conversation"


@pytest.mark.parametrize("stamp", ["version", "updated_at", "iso"])
async def test_a_stamp_does_not_hide_an_oscillation(shop, bank, stamp):
    for agent, colour in ((shop, "red"), (bank, "blue")):

        def painting(colour):
            async def paint(ctx, n: int):
                value = {
                    "version": n,
                    "updated_at": 1780000000.5 + n,
                    "iso": f"2026-05-01T09:{n // 60:02}:{n % 60:02}",
                }[stamp]
                await ctx.board.put("wall", {"colour": colour, stamp: value})

            return paint

        agent.skill(painting(colour))

    @shop.skill
    async def work(ctx):
        for n in count():
            await ctx.delegate("shop/paint", n)
            await ctx.delegate("bank/paint", n)

    assert await stopped(work, shop, bank) == "oscillation"
