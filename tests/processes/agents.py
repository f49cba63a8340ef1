"""Three like agents that carry out a plan at the vendor. Their output is the result of each step.

The environment stands in for a deploy: `AGENT_VERSION` is their version, and with `AGENT_DETOUR` their code
begins with a step that it did not take before.
"""

import asyncio
import os
import signal
from typing import Any

from pydantic import BaseModel

from tallyward import Agent, Budget, Context, NotDone, Risk, TallywardError, ToolContext
from tests.processes.vendor import Vendor

vendor = Vendor(latency=float(os.environ.get("VENDOR_LATENCY", 0)))


class Receipt(BaseModel):
    name: str
    reference: str


async def refund(ctx: ToolContext, receipt: Receipt) -> None:
    await vendor.refund(receipt.name, receipt.reference, ctx.key)


async def find(ctx: ToolContext, name: str, price: int) -> Receipt:
    if not (reference := vendor.find(ctx.key)):
        raise NotDone(f"The vendor has no booking of {name}.")
    return Receipt(name=name, reference=reference)


async def look(ctx: ToolContext, name: str) -> str:
    await vendor.read(name)
    return name


async def explode(ctx: ToolContext) -> None:
    die()


def die():
    vendor.note("crash", "worker")
    os.kill(os.getpid(), signal.SIGKILL)


class Player:
    def __init__(self, name):
        self.agent = Agent(
            name, f"A {name} that follows plans.", version=os.environ.get("AGENT_VERSION", "1")
        )
        self._look = self.agent.tool(risk=Risk.READ)(look)
        self._explode = self.agent.tool(risk=Risk.READ)(explode)
        self._writes = {
            "book": self._write("book", risk=Risk.REVERSIBLE, idempotent=True),
            "order": self._write("order", risk=Risk.REVERSIBLE, reconcile=find, timeout=2),
            "wire": self._write("wire", risk=Risk.REVERSIBLE),
            "pay": self._write("pay", risk=Risk.HIGH, idempotent=True),
        }

        @self.agent.skill(tags=["plans"])
        async def follow(ctx: Context, plan: list[dict[str, Any]]) -> list[Any]:
            """Take the steps of a plan in turn."""
            if "AGENT_DETOUR" in os.environ:
                await self._writes["book"](ctx, "detour", 1)
            return [await self._take(ctx, step) for step in plan]

    def _write(self, tool, **options):
        async def write(ctx: ToolContext, name: str, price: int) -> Receipt:
            reference = await vendor.book(name, price, ctx.key, honour_key="idempotent" in options)
            return Receipt(name=name, reference=reference)

        write.__name__ = tool
        return self.agent.tool(undo=refund, spend=lambda name, price: {"EUR": price}, **options)(write)

    async def _take(self, ctx, step):
        match step:
            case {"do": "look", "name": name}:
                return await self._look(ctx, name)
            case {"do": "write", "tool": tool, "name": name, "price": price}:
                return (await self._writes[tool](ctx, name, price)).model_dump()
            case {"do": "delegate", "agent": agent, "plan": plan, "budget": budget}:
                return await ctx.delegate(agent, plan, budget=Budget(**budget))
            case {"do": "together", "steps": steps}:
                return await asyncio.gather(*(self._result_or_code(ctx, each) for each in steps))
            case {"do": "first", "need": need, "delegations": delegations}:
                handles = [await ctx.spawn(each["agent"], each["plan"]) for each in delegations]
                return [await winner.result() for winner in await ctx.wait(handles, need=need)]
            case {"do": "insist", "step": inner}:
                try:
                    return await self._take(ctx, inner)
                except NotDone:
                    return await self._take(ctx, step)
            case {"do": "linger", "point": point}:
                return await vendor.pass_through(point)
            case {"do": "mark", "name": name}:
                return vendor.note("mark", name)
            case {"do": "ask", "question": question}:
                return await ctx.ask(question)
            case {"do": "emit", "item": item}:
                return await ctx.emit(item)
            case {"do": "sleep", "seconds": seconds}:
                return await ctx.sleep(seconds)
            case {"do": "fail", "message": message}:
                raise RuntimeError(message)
            case {"do": "crash", "where": where}:
                return await self._explode(ctx) if where == "tool" else die()
        raise ValueError(f"Not a step: {step}")

    async def _result_or_code(self, ctx, step):
        try:
            return await self._take(ctx, step)
        except TallywardError as error:
            return error.code


planner, broker, clerk = (Player(name).agent for name in ("planner", "broker", "clerk"))

echo = Agent("echo", "Gives back what it is given.")


@echo.tool(risk=Risk.PURE)
async def measure(ctx: ToolContext, text: str) -> int:
    return len(text)


@echo.skill
async def repeat(ctx: Context, text: str) -> str:
    """Say the same."""
    return text


@echo.skill
async def relay(ctx: Context, text: str) -> int:
    """Pass the text down, take it back, and count it with a tool."""
    return await measure(ctx, await ctx.delegate(repeat, text))


@echo.skill
async def inflate(ctx: Context, where: str) -> object:
    """Put far more than a message may hold into a `question`, a `search`, a `target` or the `output`."""
    text = "x" * 24 * 1024 * 1024
    calls = {"question": ctx.ask, "search": ctx.discover, "target": ctx.delegate}
    return await calls[where](text) if where in calls else text
