"""Agents for the board tests that run in real processes."""

import os
import signal
from pathlib import Path

from tallyward import Agent, Conflict

scribe = Agent("scribe", "Writes to boards.")
ROUNDS = 3


@scribe.skill
async def write(ctx, job: tuple[int, str]):
    """Every way to update a key, each against nineteen other writers."""
    number, name = job
    board = ctx.shared(name) if name else ctx.board
    await board.wait("start")
    for turn in range(ROUNDS):
        await board.append("appended", [number, turn])
        await board.put(f"own/{number}", turn, expect=turn)
        async with board.lock("locked"):
            entry = await board.get("locked")
            await board.put("locked", [*(entry.value if entry else []), [number, turn]])
    while True:
        entry = await board.get("compared")
        try:
            await board.put(
                "compared", [*(entry.value if entry else []), number], expect=entry.version if entry else 0
            )
        except Conflict:
            continue
        return os.getpid()


@scribe.skill
async def lead(ctx):
    handles = [await ctx.spawn(write, (number, "")) for number in range(20)]
    await ctx.board.put("start", True)
    return [await handle.result() for handle in handles]


@scribe.skill
async def doze(ctx):
    """Its first attempt freezes its whole worker between reading and writing."""
    board = ctx.shared("frozen")
    async with board.lock("log"):
        await board.get("log")
        if not (marker := Path("frozen.pid")).exists():
            marker.write_text(str(os.getpid()))  # noqa: ASYNC240
            os.kill(os.getpid(), signal.SIGSTOP)
            Path("woke").touch()  # noqa: ASYNC240
        await board.append("log", os.getpid())
    await ctx.ask("Done?")


@scribe.skill
async def listen(ctx, key: str):
    entry = await ctx.shared("gates").wait(key)
    return [entry.value, entry.author, entry.trust]


@scribe.skill
async def note(ctx):
    await ctx.board.append("notes", "first")
    await ctx.ask("More?")
    await ctx.board.append("notes", "second")
