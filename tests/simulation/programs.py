"""Generated agent programs, and agents that run them through the public API.

A program is a list of instructions, and each instruction a list that begins with its name.
"""

import asyncio
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from itertools import count
from typing import Any

from tallyward import Agent, Budget, Context, Handoff, Risk, TallywardError, ToolContext
from tests.simulation.vendor import Booking

TOOL_TIMEOUT = 3
SLOTS = {"a": None, "b": None, "c": 2}
WRITES = {
    "keyed": {"risk": Risk.REVERSIBLE, "idempotent": True},
    "keyed_high": {"risk": Risk.HIGH, "idempotent": True},
    "checkable": {"risk": Risk.REVERSIBLE},
    "blind": {"risk": Risk.REVERSIBLE},
    "final": {"risk": Risk.HIGH},
}

# How often each instruction is chosen.
_LEAVES = {"write": 9, "read": 2, "sleep": 1, "ask": 0.5, "put": 2, "wait": 0.8, "limit": 0.4}
_LEAVES |= {"fail": 0.6, "handoff": 0.2, "emit": 0.5}
_BRANCHES = {"delegate": 6, "race": 3, "forget": 2, "gather": 2, "group": 2, "lock": 2, "attempt": 3}

vendor_of_worker = ContextVar("vendor")


class Generator:
    def __init__(self, random):
        self._random, self._ids = random, count(1)

    def program(self, depth=0):
        kinds = _LEAVES | (_BRANCHES if depth < 3 else {})
        length = self._random.randint(1, 3 if depth < 2 else 2)
        chosen = self._random.choices(list(kinds), list(kinds.values()), k=length)
        return [[kind, *self._arguments(kind, depth + 1)] for kind in chosen]

    def _arguments(self, kind, depth):
        random = self._random
        match kind:
            case "write":
                return [random.choice(list(WRITES)), next(self._ids), random.randint(1, 5)]
            case "read" | "emit":
                return [next(self._ids)]
            case "sleep":
                return [random.choice([0.1, 2, 15])]
            case "limit":
                return [random.randint(2, 12)]
            case "put" | "wait":
                return [random.choice("xy")]
            case "lock":
                return [random.choice("xy"), self.program(depth)]
            case "attempt":
                return [self.program(depth)]
            case "gather" | "group":
                return [[self.program(depth + 1) for _ in range(random.randint(2, 3))]]
            case "delegate":
                return [self._child(depth), random.random() < 0.9]
            case "forget":
                return [self._child(depth), random.choice(["leave", "cancel", "stream", "undo"])]
            case "race":
                children = [self._child(depth + 1) for _ in range(random.randint(2, 3))]
                return [children, random.randint(1, len(children))]
        return []

    def _child(self, depth):
        limits = self._random.choice([{}, {}, {}, {"steps": 3}, {"time": 4}, {"meters": {"EUR": 6}}])
        return [self._random.choice(list(SLOTS)), [["id", next(self._ids)], *self.program(depth)], limits]


async def _run(ctx, tools, program):
    for kind, *arguments in program:
        match kind, *arguments:
            case "write", tool, id, euros:
                await tools[tool](ctx, id, euros)
            case "read", id:
                await tools["read"](ctx, id)
            case "sleep", seconds:
                await ctx.sleep(seconds)
            case ("ask",):
                await ctx.ask("Go on?")
            case "emit", item:
                await ctx.emit(item)
            case "limit", euros:
                await ctx.limit(Budget(meters={"EUR": euros}))
            case ("fail",):
                raise ValueError("As the program says.")
            case ("handoff",):
                raise Handoff("As the program says.")
            case "put", key:
                await ctx.board.put(key, ctx.random.random())
                await ctx.shared("log").append(ctx.labels["run"], key)
            case "wait", key:
                await ctx.board.wait(key)
            case "lock", key, inner:
                async with (ctx.board if key == "x" else ctx.shared("log")).lock(key):
                    await _run(ctx, tools, inner)
            case "attempt", inner:
                with suppress(TallywardError):
                    await _run(ctx, tools, inner)
            case "gather", branches:
                await asyncio.gather(*(_run(ctx, tools, branch) for branch in branches))
            case "group", branches:
                await _as_group(ctx, tools, branches)
            case "delegate", [agent, input, limits], passes:
                await ctx.delegate(agent, input, budget=Budget(**limits), check=lambda _, ok=passes: ok)
            case "race", children, need:
                await ctx.wait([await _spawn(ctx, *child) for child in children], need)
            case "forget", child, how:
                await _let_go(await _spawn(ctx, *child), how)


async def _as_group(ctx, tools, branches):
    """Unlike `gather`, it cancels the other branches when one fails."""
    try:
        async with asyncio.TaskGroup() as group:
            for branch in branches:
                group.create_task(_run(ctx, tools, branch))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def _spawn(ctx, agent, input, limits):
    return await ctx.spawn(agent, input, budget=Budget(**limits))


async def _let_go(handle, how):
    if how == "cancel":
        await handle.cancel()
    elif how == "undo":
        await handle.result()
        await handle.undo()
    elif how == "stream":
        async for _ in handle.stream():
            pass


@asynccontextmanager
async def _lifespan():
    yield vendor_of_worker.get()


async def _cancel(ctx, id):
    await ctx.deps.request(lambda: ctx.deps.cancel(id))


async def _find(ctx, id, euros):
    return await ctx.deps.request(lambda: ctx.deps.find(id), may_refuse=False)


def _write(agent, name, options):
    async def write(ctx: ToolContext, id: int, euros: int) -> int:
        booking = Booking(ctx.labels["run"], euros, ctx.key)
        return await ctx.deps.request(lambda: ctx.deps.book(id, booking, options.get("idempotent")))

    write.__name__ = name
    return agent.tool(
        **options,
        undo=None if name == "final" else _cancel,
        reconcile=_find if name == "checkable" else None,
        spend=lambda id, euros: {"EUR": euros},
        timeout=TOOL_TIMEOUT,
    )(write)


def _agent(name):
    agent = Agent(name, max_open_tasks=SLOTS[name], lifespan=_lifespan)
    tools = {tool: _write(agent, tool, options) for tool, options in WRITES.items()}

    @agent.tool(risk=Risk.READ, timeout=TOOL_TIMEOUT, spend={"tokens": 10})
    async def read(ctx: ToolContext, id: int) -> int:
        ctx.settle({"tokens": id % 10})
        return await ctx.deps.request(lambda: id)

    @agent.skill
    async def work(ctx: Context, program: list[Any]) -> None:
        await _run(ctx, tools | {"read": read}, program)

    return agent


AGENTS = [_agent(name) for name in SLOTS]
