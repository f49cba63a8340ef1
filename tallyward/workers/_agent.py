"""An agent: a name, its skills and its tools."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Concatenate, Generic, Never, Protocol, overload

from tallyward._budget import Amount, Duration, read_seconds, read_spend
from tallyward._evidence import Evidence
from tallyward._json import Json
from tallyward._values import Risk, Trust
from tallyward.agent_cards import write_card
from tallyward.workers._context import Context
from tallyward.workers._signature import callers_scope
from tallyward.workers._skill import Input, Output, Skill
from tallyward.workers._tool import (
    DEFAULT_RETRIES,
    DEFAULT_TIMEOUT,
    Deps,
    P,
    R,
    Tool,
    ToolContext,
    ToolOptions,
)

_NAME = re.compile(r"[^\s/\x00-\x1f\x7f]([^/\x00-\x1f\x7f]{0,198}[^\s/\x00-\x1f\x7f])?")
_MAX_RETRIES = 100


class _SkillDecorator(Protocol[Deps]):
    @overload
    def __call__(
        self, function: Callable[[Context[Deps], Input], Awaitable[Output]], /
    ) -> Skill[Input, Output]: ...
    @overload
    def __call__(self, function: Callable[[Context[Deps]], Awaitable[Output]], /) -> Skill[None, Output]: ...


class Agent(Generic[Deps]):
    """A native agent. Its Agent Card comes from the names, docstrings and types of its skills.

    `max_open_tasks` bounds the tasks that are begun and not ended, over all of its workers. `lifespan` is an
    async context manager, or a function that returns one; its value is `ctx.deps`.
    """

    def __init__(
        self,
        name: str,
        description: str = "",
        *,
        version: str = "1",
        max_open_tasks: int | None = None,
        lifespan: Callable[[], AbstractAsyncContextManager[Deps]]
        | AbstractAsyncContextManager[Deps]
        | None = None,
    ) -> None:
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"An agent's name is 1 to 200 characters with no slash or outer space, not {name!r}."
            )
        if max_open_tasks is not None and (type(max_open_tasks) is not int or max_open_tasks < 1):
            raise ValueError(f"max_open_tasks must be a whole number from 1, not {max_open_tasks!r}.")
        self.name, self.description, self.version = name, description, str(version)
        self._max_open_tasks = max_open_tasks
        self._lifespan = lifespan
        self._skills: dict[str, Skill[Any, Any]] = {}
        self._tools: dict[str, Tool[..., Any]] = {}

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    @overload
    def skill(
        self, function: Callable[[Context[Deps], Input], Awaitable[Output]], /
    ) -> Skill[Input, Output]: ...
    @overload
    def skill(self, function: Callable[[Context[Deps]], Awaitable[Output]], /) -> Skill[None, Output]: ...
    @overload
    def skill(self, /, *, tags: Sequence[str] = ()) -> _SkillDecorator[Deps]: ...
    def skill(
        self, function: Callable[..., Awaitable[Any]] | None = None, /, *, tags: Sequence[str] = ()
    ) -> Any:
        """Offer an async function of a `Context` and one input. Its id is the function's name.

        It is run again from the top after a crash or a long wait, so everything that differs from one run to
        the next must come through the context or a tool.
        """
        scope = callers_scope()

        def offer(function: Callable[..., Awaitable[Any]]) -> Skill[Any, Any]:
            self._check_unused(function.__name__, self._skills, "skill")
            return self._skills.setdefault(function.__name__, Skill(self.name, function, tags, scope))

        return offer(function) if function else offer

    def tool(
        self,
        *misplaced: Never,
        risk: Risk,
        undo: Callable[[ToolContext[Deps], Any], Awaitable[object]] | None = None,
        idempotent: bool = False,
        reconcile: Callable[..., Awaitable[object]] | None = None,
        spend: Callable[..., Mapping[str, Amount]] | Mapping[str, Amount] | None = None,
        timeout: Duration = DEFAULT_TIMEOUT,
        retries: int = DEFAULT_RETRIES,
        rule: Callable[..., bool | str | None] | None = None,
        approve_if: Callable[..., bool] | None = None,
        evidence: str | None = None,
        trust: Trust = Trust.HIGH,
    ) -> Callable[[Callable[Concatenate[ToolContext[Deps], P], Awaitable[R]]], Tool[P, R]]:
        """Declare an async function of a `ToolContext` and any arguments as a tool.

        `spend` (the worst case, by meter), `rule` (False or a reason refuses) and `approve_if` take the
        tool's arguments. `undo(ctx, result)` takes a write back. `reconcile(ctx, *arguments)` returns the
        result of a write whose outcome is unknown, or raises `NotDone`.
        """
        if misplaced or risk not in list(Risk):
            raise TypeError("A tool needs a Risk, given by name, as in @agent.tool(risk=Risk.READ).")
        seconds = float(read_seconds("timeout", timeout))
        if not seconds or type(retries) is not int or not 0 <= retries <= _MAX_RETRIES:
            raise ValueError(f"A tool needs a timeout above zero, and from 0 to {_MAX_RETRIES} retries.")
        if (undo or reconcile) and risk < Risk.REVERSIBLE:
            raise ValueError(
                "Only a write can have an undo or a reconcile. Give it Risk.REVERSIBLE or Risk.HIGH."
            )
        if any(map(inspect.iscoroutinefunction, (spend, rule, approve_if))):
            raise TypeError("spend, rule and approve_if run again on replay, so they cannot be async.")
        _check_companion("undo", undo, "the context and the tool's result", arity=2)
        _check_companion("reconcile", reconcile, "the context and the tool's arguments")
        if spend is not None and not callable(spend):
            read_spend(spend)
        if evidence is not None:
            Evidence(evidence)
        options = ToolOptions(
            risk=Risk(risk),
            undo=undo,
            idempotent=idempotent,
            reconcile=reconcile,
            spend=spend,
            timeout=seconds,
            retries=retries,
            rule=rule,
            approve_if=approve_if,
            evidence=evidence or "",
            trust=Trust(trust),
            scope=callers_scope(),
        )

        def declare(function: Callable[Concatenate[ToolContext[Deps], P], Awaitable[R]]) -> Tool[P, R]:
            self._check_unused(function.__name__, self._tools, "tool")
            tool: Tool[P, R] = Tool(self.name, function, options)
            self._tools[function.__name__] = tool
            return tool

        return declare

    def _check_unused(self, name: str, taken: Mapping[str, object], what: str) -> None:
        if name in taken:
            raise ValueError(f"{self.name} already has a {what} named {name}. Rename one of them.")

    def _card(self, address: str) -> Json:
        return write_card(
            name=self.name,
            description=self.description,
            version=self.version,
            skills=[skill._describe() for skill in self._skills.values()],
            address=address,
            max_open_tasks=self._max_open_tasks,
        )


def _check_companion(name: str, function: Callable[..., object] | None, takes: str, arity: int = 0) -> None:
    """A mistake in one would otherwise show only when a booking has to be undone or traced."""
    if function is None:
        return
    # A lambda or a callable object may well return a coroutine.
    plain = inspect.isfunction(function) and function.__name__ != "<lambda>"
    if not callable(function) or (plain and not inspect.iscoroutinefunction(inspect.unwrap(function))):
        raise TypeError(f"{name} must be an `async def`. Run blocking code in it with asyncio.to_thread.")
    if arity:
        try:
            inspect.signature(function).bind(*range(arity))
        except TypeError:
            raise TypeError(f"{name} must take {takes}.") from None
