"""`tallyward.toml`: what it may say, and a message for each way to get it wrong.

A limit that is silently ignored is worse than none, so every key must be known and must have an effect.
"""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate
from pathlib import Path
from typing import TypeVar, get_args

from tallyward._budget import (
    MAX_DEPTH,
    METERS,
    ZERO,
    Amounts,
    is_named,
    read_limits,
    read_seconds,
    read_typed_limit,
)
from tallyward._errors import InvalidInput
from tallyward._json import MAX_NESTING, MIB
from tallyward._text import brief, did_you_mean, printable, read_text
from tallyward._values import Autonomy, OnExhausted

FILE_NAME = "tallyward.toml"
MAX_CONFIG = MIB
MAX_WORKERS = 64

_BUILT_IN_LIMITS = {"steps": 1000, "time": "30m", "cost": "5.00", "depth": 8}
_TOP_KEYS = ("autonomy", "on_exhausted", "approval_timeout", "unload_after", "retention", "budget", "agents")
_AGENT_KEYS = ("app", "workers", "card", "budget", "may_call", "read_only", "assume")
_LIMIT_KEYS = (*METERS, "time", "depth")
_ONLY_BESIDE = {"workers": "app", "read_only": "card", "assume": "card"}

_APP = re.compile(r"[\w-]+(\.[\w-]+)*:[^\W\d]\w*")
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'''
    r"""|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+""",
    re.DOTALL,
)

_Choice = TypeVar("_Choice", bound=str)


@dataclass(frozen=True)
class AgentConfig:
    """One `[agents.NAME]` table."""

    app: str | None = None
    """`MODULE:AGENT`, for a native agent that `tallyward up` starts."""
    workers: int = 1
    card: str | None = None
    """The URL or absolute path of a foreign agent's card."""
    limits: Amounts = field(default_factory=dict)
    """For this agent within one run. `time` and `depth` cap each of its tasks."""
    may_call: tuple[str, ...] | None = None
    """The agents, or `agent/skill`s, that it may delegate to. None allows any."""
    read_only: bool = False
    """Whether calls to this foreign agent change nothing."""
    assume: Amounts = field(default_factory=dict)
    """What one call to this foreign agent is taken to spend."""


@dataclass(frozen=True)
class Config:
    """The whole file. `Config()` is what applies when there is none."""

    autonomy: Autonomy = "on-the-loop"
    on_exhausted: OnExhausted = "fail"
    approval_timeout: Decimal = Decimal(24 * 3600)
    """Seconds, like the next two."""
    unload_after: Decimal = Decimal(10)
    retention: Decimal | None = None
    """How long ended runs are kept. None keeps them for good."""
    limits: Amounts = field(default_factory=lambda: read_limits(_BUILT_IN_LIMITS))
    """Each run's default."""
    level_limits: dict[int, Amounts] = field(default_factory=dict)
    """For all tasks at one level of a run, together. `time` and `depth` cap each of them."""
    day_limits: Amounts = field(default_factory=dict)
    """For the space in one UTC day."""
    agents: dict[str, AgentConfig] = field(default_factory=dict)


def load_config(path: Path | None = None) -> Config:
    """Read `path`. With none, read the working folder's `tallyward.toml`, or give the defaults."""
    if path is None:
        path = Path(FILE_NAME)
        # A dangling link is a config that went missing, not the wish to run without one.
        if not os.path.lexists(path):
            return Config()
    table = _parse(read_text(path, MAX_CONFIG), str(path))
    return read_config(table, source=str(path), folder=path.parent)


def read_config(
    table: Mapping[str, object], *, source: str = FILE_NAME, folder: Path | None = None
) -> Config:
    """Check a parsed file. Paths in it start from `folder`, or else from the working folder."""
    top, default = _Table(table, source), Config()
    top.allow(_TOP_KEYS)
    budget = top.table("budget")
    agents = top.table("agents")
    return Config(
        autonomy=top.choice("autonomy", get_args(Autonomy), default.autonomy),
        on_exhausted=top.choice("on_exhausted", get_args(OnExhausted), default.on_exhausted),
        approval_timeout=top.duration("approval_timeout", default.approval_timeout),
        unload_after=top.duration("unload_after", default.unload_after),
        retention=top.duration("retention", ZERO) if "retention" in table else None,
        limits=default.limits | _amounts(budget, _LIMIT_KEYS, beside=("level", "day")),
        level_limits=_levels(budget.table("level")),
        day_limits=_amounts(budget.table("day"), METERS),
        agents={name: _agent(agents, name, folder or Path()) for name in agents.values},
    )


def _parse(text: str, source: str) -> dict[str, object]:
    if _nesting(text) > MAX_NESTING:
        raise InvalidInput(f"{source} is nested deeper than the limit of {MAX_NESTING} levels. Flatten it.")
    try:
        # The added line end makes a mistake in the last line report its position like any other.
        return tomllib.loads(text + "\n", parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(
            f"{source} is not valid TOML: {_locate(error, text)}.",
            suggestion='Set each key once, put text in straight quotes (time = "30m"), and write numbers '
            "without separators (EUR = 1500).",
        ) from None
    except (ValueError, ArithmeticError):
        raise InvalidInput(f"{source} holds a number too large to read. Keep amounts below 10^15.") from None


def _locate(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The parser's reason with the line itself, quoted so that a pasted no-break space can be seen."""
    reason = brief(str(error), 200)
    if found := re.search(r"\(at line (\d+), column \d+\)$", str(error)):
        line = f"{text}\n".split("\n")[int(found[1]) - 1]
        return f"{reason} in {line[:80]!r}"
    last_line = text.rstrip().count("\n") + 1
    return reason.replace("at end of document", f"at the end, line {last_line}")


def _nesting(text: str) -> int:
    """Measured before parsing: tomllib recurses on brackets, and takes quadratic time over dotted keys."""
    bare = _STRING_OR_COMMENT.sub("", text)
    brackets = accumulate((1 if mark in "[{" else -1 for mark in re.findall(r"[][{}]", bare)), initial=0)
    return max(max(brackets), *(key.count(".") + 1 for key in re.split("[=,\n]", bare)))


@dataclass(frozen=True)
class _Table:
    """A table that knows where in which file it is, so that it can say what is wrong with it."""

    values: Mapping[str, object]
    source: str
    path: str = ""

    def key(self, name: str) -> str:
        spelled = name if re.fullmatch(r"[A-Za-z0-9_-]{1,80}", name) else f'"{printable(brief(name))}"'
        return f"{self.path}.{spelled}" if self.path else spelled

    def mistake(self, name: str, complaint: str) -> InvalidInput:
        return InvalidInput(f"{self.source}: {self.key(name)} {complaint}", field=self.key(name))

    def wrong(self, name: str, wanted: str, hint: str = "") -> InvalidInput:
        return self.mistake(name, f"must be {wanted}, not {_shown(self.values[name])}.{hint}")

    def allow(self, known: Collection[str]) -> None:
        for name in self.values:
            if name not in known:
                raise self.unknown(name, known)

    def unknown(self, name: str, known: Collection[str], otherwise: str = "") -> InvalidInput:
        if name in _LIMIT_KEYS:
            hint = " It belongs in a budget table."
        elif name in _TOP_KEYS:
            hint = " It belongs at the top level of the file."
        else:
            hint = did_you_mean(name.lower(), known)
        return self.mistake(
            name, f"is not a known key.{hint} Here you can set {', '.join(known)}{otherwise}."
        )

    def table(self, name: str) -> "_Table":
        values = self.values.get(name, {})
        if not isinstance(values, Mapping):
            raise self.wrong(name, "a table", f" Write [{self.key(name)}] with its keys below it.")
        return _Table({str(key): value for key, value in values.items()}, self.source, self.key(name))

    def text(self, name: str, wanted: str) -> str | None:
        value = self.values.get(name)
        if value is not None and not _is_line(value):
            raise self.wrong(name, wanted)
        return None if value is None else str(value).strip()

    def choice(self, name: str, choices: tuple[_Choice, ...], default: _Choice) -> _Choice:
        value = self.values.get(name, default)
        if value not in choices:
            hint = did_you_mean(value.lower(), choices) if isinstance(value, str) else ""
            raise self.wrong(name, f"one of {', '.join(map(repr, choices))}", hint)
        return choices[choices.index(value)]

    def duration(self, name: str, default: Decimal) -> Decimal:
        with self.reading(name):
            seconds = read_seconds(name, self.values.get(name, default))
        if not seconds:
            raise self.wrong(name, 'a duration above zero, such as "24h"')
        return seconds

    def amount(self, name: str) -> Decimal:
        with self.reading(name):
            return read_typed_limit(name, self.values[name])

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Give the budget readers' errors, which open with the bare name, the file and the whole key."""
        try:
            yield
        except InvalidInput as error:
            raise self.mistake(name, str(error).removeprefix(f"{name} ").removeprefix(f"{name!r} ")) from None


def _amounts(table: _Table, built_in: tuple[str, ...], beside: tuple[str, ...] = ()) -> Amounts:
    """The table's amounts: those of `built_in`, and named meters. The keys in `beside` are read elsewhere."""
    amounts: Amounts = {}
    for name in table.values:
        if name in built_in or is_named(name):
            amounts[name] = table.amount(name)
        elif name == "deadline":
            raise table.mistake(
                name, "cannot be set in this file, which outlives any date. Limit time instead."
            )
        elif name in _LIMIT_KEYS:
            raise table.mistake(name, "limits a task and is not a meter. Move it to [budget].")
        elif name not in (*beside, "meters"):
            named = ", or a meter whose name begins with a capital, such as EUR"
            raise table.unknown(name, (*built_in, *beside, "meters"), named)
    meters = table.table("meters")
    for name in meters.values:
        if not is_named(name):
            raise meters.mistake(name, "is not a named meter. Begin its name with a capital, as in EUR.")
        if name in amounts:
            raise meters.mistake(name, f"is also set as {table.key(name)}. Keep one of them.")
        amounts[name] = meters.amount(name)
    return amounts


def _levels(levels: _Table) -> dict[int, Amounts]:
    for name in levels.values:
        if name not in map(str, range(MAX_DEPTH + 1)):
            raise levels.mistake(
                name, f"is not a level from 0 to {MAX_DEPTH}. Write one as [budget.level.2]."
            )
    return {int(name): _amounts(levels.table(name), _LIMIT_KEYS) for name in levels.values}


def _agent(agents: _Table, name: str, folder: Path) -> AgentConfig:
    if not _is_line(name) or name != name.strip():
        raise agents.mistake(
            name, "is not an agent's name. Write it as on its card, with no space around it."
        )
    agent = agents.table(name)
    agent.allow(_AGENT_KEYS)
    if "app" in agent.values and "card" in agent.values:
        raise agents.mistake(name, "has both app and card. Keep app for your own agent, card for another's.")
    for key, needed in _ONLY_BESIDE.items():
        if key in agent.values and needed not in agent.values:
            raise agent.mistake(key, f"has an effect only beside {needed}. Add {needed}, or remove {key}.")
    workers, read_only = agent.values.get("workers", 1), agent.values.get("read_only", False)
    if type(workers) is not int or not 1 <= workers <= MAX_WORKERS:
        raise agent.wrong("workers", f"a whole number from 1 to {MAX_WORKERS}, without quotes")
    if not isinstance(read_only, bool):
        raise agent.wrong("read_only", "true or false, without quotes")
    return AgentConfig(
        app=_app(agent),
        workers=workers,
        card=_card(agent, folder),
        limits=_amounts(agent.table("budget"), _LIMIT_KEYS),
        may_call=_may_call(agent),
        read_only=read_only,
        assume=_amounts(agent.table("assume"), METERS),
    )


def _app(agent: _Table) -> str | None:
    wanted = 'MODULE:AGENT, such as "travel:hotels"'
    app = agent.text("app", wanted)
    if app is not None and not _APP.fullmatch(app):
        raise agent.wrong("app", wanted)
    if app is not None and ".py:" in app:
        raise agent.wrong("app", wanted, " Name the module without .py.")
    return app


def _card(agent: _Table, folder: Path) -> str | None:
    wanted = "an http(s) URL or the path of a file"
    card = agent.text("card", wanted)
    if card is None or re.match(r"https?://[^/]", card, re.IGNORECASE):
        return card
    if "://" in card:
        raise agent.wrong("card", wanted)
    return str((folder / (Path.home() / card[2:] if card.startswith("~/") else card)).absolute())


def _may_call(agent: _Table) -> tuple[str, ...] | None:
    names = agent.values.get("may_call")
    if names is None:
        return None
    if not isinstance(names, list | tuple) or not all(map(_is_line, names)):
        raise agent.mistake("may_call", 'must be a list of names, such as ["payments", "rooms/search"].')
    return tuple(name.strip() for name in names)


def _is_line(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not re.search("[\x00-\x1f\x7f]", value)


def _shown(value: object) -> str:
    """`value` as the file spells it, or its kind."""
    if isinstance(value, str):
        return repr(brief(value, 60))
    if isinstance(value, Mapping | list | tuple):
        return "a table" if isinstance(value, Mapping) else "a list"
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    return str(value).lower() if isinstance(value, bool) else brief(str(value), 60)
