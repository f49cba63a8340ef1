"""What is remembered in order to see loops. It follows from events, is bounded, and is never stored."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from tallyward._loops import Detector, Finding, Move, Thresholds
from tallyward._text import brief

_RECENT = 256
_CALLS_TO_FORGIVE = 8
"""A loop often has a call or two in each round that cannot be told from progress."""


class Recent:
    """The last few things that were seen."""

    __slots__ = ("_seen",)

    def __init__(self) -> None:
        self._seen: dict[Hashable, None] = {}

    def is_news(self, thing: Hashable) -> bool:
        known = thing in self._seen
        self._seen.pop(thing, None)
        self._seen[thing] = None
        if len(self._seen) > _RECENT:
            del self._seen[next(iter(self._seen))]
        return not known


@dataclass(slots=True, eq=False)
class Habits:
    """One task's place on the ladder."""

    detector: Detector | None = None
    recent: Recent = field(default_factory=Recent)
    last_answer: int = 0
    """The run's revision when its latest move ended. A move that began before that ran beside it."""
    rested: bool = False
    """It has slept or heard from a person since it last wrote to a board."""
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


class Tugs:
    """Who keeps setting which key back, over all the tasks of a run.

    No single task need repeat itself: each revert may come from a new one.
    """

    __slots__ = ("_keys", "_news", "_recent", "after_rest")

    def __init__(self) -> None:
        self._keys: dict[Hashable, _Tug] = {}
        self._news, self._recent = 0, Recent()
        self.after_rest: dict[Hashable, int] = {}
        """By key, the newest version whose writer had slept or heard from a person."""

    def note(self, thing: Hashable) -> None:
        """Something happened in the run. If it is news, every key starts with a clean slate."""
        self._news += self._recent.is_news(thing)

    def rest(self) -> None:
        self._news += 1

    def reverts(self, key: Hashable, task: str, agent: str, checksum: int, value: str) -> int:
        """Record a write, and say how many in a row have put an earlier value back over another task's."""
        self.note((key, checksum))
        tug = self._keys[key] = self._keys.pop(key) if key in self._keys else _Tug(self._news)
        if len(self._keys) > _RECENT:
            del self._keys[next(iter(self._keys))]
        if tug.news != self._news or not tug.writes:
            tug.news, tug.reverts = self._news, 0
        elif tug.writes[-1][0] != task and tug.writes[-1][2] != checksum:
            tug.reverts += 1
        else:
            return 0
        tug.writes.append((task, agent, checksum, brief(value, 60)))
        return tug.reverts

    def evidence(self, key: Hashable) -> list[str]:
        return [f"{agent} ({task}) wrote {value}" for task, agent, _, value in self._keys[key].writes][-4:]
