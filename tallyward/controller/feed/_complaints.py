"""Warnings that an outsider can cause, and so must not be able to flood the log with."""

import logging
import time
from collections import Counter
from math import inf

log = logging.getLogger(__name__)

_QUIET = 10.0


class Complaints:
    """At most one line of each kind in ten seconds. The next one says how many were left out."""

    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}
        self._unsaid = Counter[str]()

    def add(self, kind: str, text: str) -> None:
        now = time.monotonic()
        if now - self._said_at.get(kind, -inf) < _QUIET:
            self._unsaid[kind] += 1
            return
        self._said_at[kind] = now
        unsaid = self._unsaid.pop(kind, 0)
        log.warning("%s%s", text, f" ({unsaid:,} more like it were not logged.)" if unsaid else "")
