"""The detector."""

from collections import deque
from zlib import crc32

from tallyward._loops.values import Finding, Move, Thresholds
from tallyward._text import brief


class Detector:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._seen: deque[int] = deque(maxlen=32)
        self._runs: dict[int, int] = {}

    def feed(self, move: Move) -> Finding | None:
        parts = (move.agent, move.to, move.action, move.input, move.result, move.identity)
        mark = crc32(repr(parts).encode())
        self._runs = {
            period: self._runs.get(period, 0) + 1
            for period, earlier in enumerate(reversed(self._seen), 1)
            if earlier == mark
        }
        self._seen.append(mark)
        for period, run in self._runs.items():
            if (times := run // period + 1) >= self._thresholds.repeats:
                text = f"The same moves came {times} times, ending with {brief(move.input)}"
                return Finding("errors" if move.failed else "cycle", text, "Try something else, or stop.")
        return None
