"""What is remembered in order to see loops. It follows from events, is bounded, and is never stored."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tallyward._loops import Detector, Finding, Move, Thresholds
from tallyward._text import brief
from tallyward.controller.kernel.talks import Talk

_RECENT = 256
_WIDEST_BATCH = 32
_KEYS_IN_TALKS = 32
_CALLS_TO_FORGIVE = 8
"""A loop often has a call or two in each round that cannot be told from progress."""


V = TypeVar("V")


def _keep(latest: dict[Hashable, V], key: Hashable, value: V, most: int) -> None:
    latest.pop(key, None)
    latest[key] = value
    if len(latest) > most:
        del latest[next(iter(latest))]


class Recent:
    """The last few things that were seen."""

    __slots__ = ("_seen",)

    def __init__(self) -> None:
        self._seen: dict[Hashable, None] = {}

    def is_news(self, thing: Hashable) -> bool:
        known = thing in self._seen
        _keep(self._seen, thing, None, _RECENT)
        return not known


@dataclass(slots=True, eq=False)
class Habits:
    """What one task has done lately, and its place on the ladder."""

    detector: Detector | None = None
    recent: Recent = field(default_factory=Recent)
    epoch: int = 0
    """Counts the news that the detector is not shown. Two moves are the same only within one epoch."""
    logged: int = 0
    """Counts the items that it has appended unprompted."""
    batch: tuple[int, ...] = ()
    """The checksums of the concurrent moves that have ended."""
    last_answer: int = 0
    """The run's revision when its latest move ended. A move that began before that ran beside it."""
    rested: bool = False
    """It has slept or heard from a person since it last wrote to a board."""
    worked: bool = False
    """It or a task below has had news from a tool since it last wrote to a board."""
    heard: Talk | None = None
    """What its next write replies to."""
    talk: Talk | None = None
    """What its last write was part of."""
    has_replied: bool = False
    """It or a task below has replied over a board."""
    finding: Finding | None = None
    sightings: int = 0
    quiet: int = 0
    warned: bool = False

    def feed(self, thresholds: Thresholds, *moves: Move) -> Finding | None:
        detector = self.detector = self.detector or Detector(thresholds)
        findings = [finding for move in moves if (finding := detector.feed(move))]
        return findings[-1] if findings else None

    def count(self, finding: Finding | None, at_least: int = 0) -> None:
        self.quiet = 0 if finding else self.quiet + 1
        if finding:
            self.finding, self.sightings = finding, max(self.sightings + 1, at_least)
        elif self.quiet >= _CALLS_TO_FORGIVE:
            self._forgive()

    def add_to_batch(self, checksum: int) -> None:
        if len(self.batch) <= _WIDEST_BATCH:
            self.batch += (checksum,)

    def end_batch(self) -> tuple[int, ...]:
        """Its checksums, if it can be a round of a loop. Equal calls side by side are a way to sample."""
        batch, self.batch = self.batch, ()
        return batch if 2 <= len(set(batch)) == len(batch) <= _WIDEST_BATCH else ()

    def start_afresh(self) -> None:
        self.detector = None
        self._forgive()

    def _forgive(self) -> None:
        self.finding, self.sightings, self.warned = None, 0, False


@dataclass(slots=True)
class _Tug:
    news: int
    reverts: int = 0
    writes: deque[tuple[str, str, int, str]] = field(default_factory=lambda: deque(maxlen=8))
    """Task, agent, the value's checksum, and the value in brief."""


class Said(NamedTuple):
    """A key's latest write."""

    version: int
    talk: Talk
    is_echo: bool
    """Its writer has written the same before, and has done nothing new since."""


class Tugs:
    """What the tasks of a run do to each other over boards: who sets which key back, and who replies to whom.

    No single task need repeat itself: each write may come from a new one.
    """

    __slots__ = ("_keys", "_news", "_recent", "_said", "after_rest")

    def __init__(self) -> None:
        self._keys: dict[Hashable, _Tug] = {}
        self._news, self._recent = 0, Recent()
        self._said: dict[Hashable, Said] = {}
        self.after_rest: dict[Hashable, int] = {}
        """By key, the newest version whose writer had slept or heard from a person."""

    def note(self, thing: Hashable) -> bool:
        """Something happened in the run. If it is news, every key starts with a clean slate."""
        self._news += (is_news := self._recent.is_news(thing))
        return is_news

    def say(self, key: Hashable, said: Said) -> None:
        _keep(self._said, key, said, _KEYS_IN_TALKS)

    def said(self, key: Hashable, version: int) -> Said | None:
        said = self._said.get(key)
        return said if said and said.version == version else None

    def write_after_rest(self, key: Hashable, version: int) -> None:
        _keep(self.after_rest, key, version, _RECENT)

    def rest(self) -> None:
        self._news += 1

    def reverts(self, key: Hashable, task: str, agent: str, checksum: int, value: str) -> int:
        """Record a write, and say how many in a row have put an earlier value back over another task's."""
        tug = self._keys.get(key) or _Tug(self._news)
        _keep(self._keys, key, tug, _RECENT)
        if tug.news != self._news or not tug.writes:
            tug.news, tug.reverts = self._news, 0
        elif tug.writes[-1][2] == checksum:
            return 0
        else:
            # A task that changes its own value is reporting its state, not insisting on it.
            tug.reverts = 0 if tug.writes[-1][0] == task else tug.reverts + 1
        tug.writes.append((task, agent, checksum, brief(value, 60)))
        return tug.reverts

    def evidence(self, key: Hashable) -> list[str]:
        return [f"{agent} ({task}) wrote {value}" for task, agent, _, value in self._keys[key].writes][-4:]
