"""A conversation over a board: writes, each made by a task that had just read the one before.

It is followed from write to write, so it does not matter which keys it uses, or whether each turn is a new
task. Tasks that all answer the same write are not talking to each other.
"""

from dataclasses import dataclass

from tallyward._loops import Detector, Finding, Move, Thresholds

_WRITES_IN_A_TURN = 3
"""A message may come with a status or two. A task that writes more is at work."""


@dataclass(slots=True, eq=False)
class Talk:
    """One turn. The next takes its detector over."""

    turns: int = 1
    writes: int = 0
    is_answered: bool = False
    thresholds: Thresholds | None = None
    detector: Detector | None = None

    @property
    def is_open(self) -> bool:
        """Whether another write can belong to this turn."""
        return not self.is_answered and self.writes < _WRITES_IN_A_TURN

    def reply(self) -> "Talk":
        if self.is_answered:
            return Talk()
        following = Talk(self.turns + 1, thresholds=self.thresholds, detector=self.detector)
        self.is_answered, self.detector = True, None
        return following

    def feed(self, move: Move, thresholds: Thresholds) -> Finding | None:
        """It is judged by the most lenient thresholds among its agents."""
        if known := self.thresholds:
            thresholds = Thresholds(
                max(known.repeats, thresholds.repeats), max(known.similarity, thresholds.similarity)
            )
        if not self.detector or thresholds != known:
            self.thresholds, self.detector = thresholds, Detector(thresholds)
        finding = self.detector.feed(move)
        return finding if self.turns > thresholds.repeats else None
