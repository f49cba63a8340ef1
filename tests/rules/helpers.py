"""What these tests share: a controller to run under, conditions to wait for, and a write to count."""

import asyncio
from contextlib import asynccontextmanager

from tallyward import Budget, Risk, TallywardError
from tallyward.testing import local

PATIENCE = 15
"""Seconds after which a test counts as hung."""


@asynccontextmanager
async def serving(*agents, **config):
    async with local(*agents, config=config) as client, asyncio.timeout(PATIENCE):
        yield client


async def run_once(skill, *agents, input=None, within=None, **config):
    """One run under a controller of its own, until it ends or needs a person."""
    async with serving(*agents, **config) as client:
        return await client.run(skill, input, budget=within)


async def until(read, holds=bool):
    """The first value of `await read()` that `holds`."""
    while not holds(value := await read()):  # noqa: ASYNC110 - the client has no event for any condition
        await asyncio.sleep(0.01)
    return value


async def run_when(client, run, holds):
    return await until(lambda: client.get(run), holds)


async def ended(client, run):
    return await run_when(client, run, lambda run: run.state == "ended")


async def waiting_for(client, run, text, tasks=1):
    """The run, once that many of its tasks wait for something whose description has `text`."""
    return await run_when(
        client, run, lambda run: sum(text in " ".join(task.waiting_on) for task in run.tasks) >= tasks
    )


async def items(client, kind, count):
    async def read():
        return [item for item in await client.inbox() if item.kind == kind]

    return await until(read, lambda found: len(found) >= count)


async def item(client, kind):
    (only,) = await items(client, kind, 1)
    return only


async def trace(client, run, kind):
    return [event async for event in client.events(run, follow=False) if event.kind == kind]


async def unloaded(client, waiting):
    """Wait until the task that an inbox item is about has left its worker."""
    task = None
    async for event in client.events(waiting.run):
        if event.kind == "item_opened" and event.data["item"] == waiting.id:
            task = event.task
        elif event.kind == "task_unloaded" and event.task == task:
            return waiting
    raise AssertionError("The run ended first.")


def output_of(run):
    assert run.stop == "success", f"{run.state}: {run.error}"
    return run.output


def states(run):
    """Each effect's state, by its result."""
    return {effect.result: effect.state for effect in run.effects}


def euros(amount, **limits):
    return Budget(meters={"EUR": amount}, **limits)


async def caught(awaitable):
    """Inside a skill: the result, or the code of the error."""
    try:
        return await awaitable
    except TallywardError as error:
        return error.code


async def forever():
    await asyncio.Event().wait()


class Door:
    """Stops the code that passes through it, until the test opens it."""

    def __init__(self):
        self._reached, self._opened = asyncio.Event(), asyncio.Event()

    async def __call__(self):
        self._reached.set()
        await self._opened.wait()

    async def reached(self):
        await self._reached.wait()

    def open(self):
        self._opened.set()


class Vendor:
    """Gives an agent the tool `book(thing, price=0)`, with an undo, and logs what really happened.

    `hooks` maps a line of the log, such as "undo hotel", to an async function that runs before it is written.
    """

    def __init__(self, agent, risk=Risk.REVERSIBLE, **options):
        self.log, self.hooks = [], {}

        async def undo(ctx, thing):
            await self._do(f"undo {thing}")

        @agent.tool(risk=risk, **{"undo": undo, "spend": lambda thing, price: {"EUR": price}, **options})
        async def book(ctx, thing: str, price: int = 0) -> str:
            await self._do(f"book {thing}")
            return thing

        self.book = book

    def door(self, line):
        return self.hooks.setdefault(line, Door())

    def fail(self, line, error):
        async def hook():
            raise error

        self.hooks[line] = hook

    async def _do(self, line):
        if hook := self.hooks.get(line):
            await hook()
        self.log.append(line)
