"""A board's contents, as plain data."""

from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from tallyward._errors import InvalidInput
from tallyward._json import Json, dumps, embed
from tallyward._values import Trust, lowest

MAX_KEY = 512

Waiter = TypeVar("Waiter")


def check_key(key: object) -> str:
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY:
        raise InvalidInput(f"A board key must be text of 1 to {MAX_KEY} characters.", field="key")
    return key


@dataclass(frozen=True, slots=True)
class Stored:
    key: str
    value: Json
    version: int
    author: str
    task: str
    trust: Trust

    def as_json(self) -> Json:
        return dumps(
            {
                "key": self.key,
                "value": embed(self.value),
                "version": self.version,
                "author": self.author,
                "task": self.task,
                "trust": self.trust,
            }
        )


@dataclass(slots=True)
class BoardState(Generic[Waiter]):
    entries: dict[str, Stored] = field(default_factory=dict)
    watchers: dict[str, dict[Waiter, None]] = field(default_factory=dict)
    """Who waits for a newer entry, by key."""
    locks: dict[str, dict[Waiter, None]] = field(default_factory=dict)
    """Each lock's line, in order of arrival. The first in line holds it."""
    _writes: dict[str, list[tuple[Stored, bool]]] = field(default_factory=dict)
    """Each write, and whether it was an append. Keeping every version of a list whole would be quadratic."""

    def version(self, key: str) -> int:
        entry = self.entries.get(key)
        return entry.version if entry else 0

    def first_after(self, key: str, version: int) -> Stored | None:
        """The oldest entry that is newer than `version`, so that a reader who follows a key misses none."""
        if version >= self.version(key):
            return None
        writes = self._writes[key]
        start = next((n for n in range(version, -1, -1) if not writes[n][1]), 0)
        entry = None
        for written, append in writes[start : version + 1]:
            entry = _extended(entry, written) if append else written
        return entry

    def holder(self, key: str) -> Waiter | None:
        return next(iter(self.locks.get(key, ())), None)

    def write(self, key: str, value: Json, *, author: str, task: str, trust: Trust, append: bool) -> None:
        written = Stored(key, value, self.version(key) + 1, author, task, trust)
        self._writes.setdefault(key, []).append((written, append))
        self.entries[key] = _extended(self.entries.get(key), written) if append else written


def _extended(old: Stored | None, item: Stored) -> Stored:
    items = old.value.strip()[1:-1].strip() if old else ""
    value = f"[{items},{item.value}]" if items else f"[{item.value}]"
    # A list is only as good as its least trusted item.
    return replace(item, value=value, trust=lowest(item.trust, old.trust) if old else item.trust)
