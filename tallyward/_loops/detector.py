"""The detector: one for each task, fed that task's moves in order."""

from tallyward._loops.cycles import Cycles
from tallyward._loops.rewordings import Rewordings
from tallyward._loops.steps import Step, step_of
from tallyward._loops.values import Finding, Move, Thresholds


class Detector:
    """Its verdicts depend on the moves alone, and its memory is bounded whatever their number and size."""

    __slots__ = ("_last", "_rules", "_thresholds", "_waiting")

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._last: Step | None = None
        self._waiting: list[Step] = []
        self._rules: tuple[Cycles, Rewordings] | None = None

    def feed(self, move: Move) -> Finding | None:
        """A finding at every move that begins or continues a loop."""
        self._last = step_of(move, self._last)
        self._waiting.append(self._last)
        if self._rules is None:
            # Most tasks end before they could loop, so nothing is worked out until then.
            if len(self._waiting) < min(self._thresholds.repeats, 3):
                return None
            self._rules = Cycles(self._thresholds.repeats), Rewordings(self._thresholds)
        cycles, rewordings = self._rules
        for step in self._waiting:
            exact, reworded = cycles.feed(step), rewordings.feed(step)
        self._waiting.clear()
        return exact or reworded
