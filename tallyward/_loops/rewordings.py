"""Repetition in other words."""

from collections import deque

from tallyward._loops import findings
from tallyward._loops.novelty import Novelty, novelty
from tallyward._loops.ruts import Rut
from tallyward._loops.steps import Step
from tallyward._loops.values import Finding, Thresholds

MEMORY = 8
"""Steps whose words count as known. With more, a long run would come to know every word."""
_STALE = (Novelty.REWORDED, Novelty.REPEATED)


class Rewordings:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._recent: deque[Step] = deque(maxlen=MEMORY + 1)
        """With room for a request, which its reply will replace."""
        self._stretch: deque[tuple[Step, Novelty]] = deque(maxlen=2 * thresholds.repeats + 1)
        """The steps since the last new one. Old ones drop out, lest chance add up over a long run."""
        self._rut: Rut | None = None

    def feed(self, step: Step) -> Finding | None:
        if self._rut and self._rut.is_left:
            self._rut = None
        finding = self._judge(step, bool(self._rut and self._rut.holds(step, self._thresholds.similarity)))
        if finding and not self._rut:
            self._rut = Rut(self._recent, step.action)
        return finding

    def _judge(self, step: Step, in_rut: bool) -> Finding | None:
        if step.is_reply:
            self._recent.pop()
            if not self._stretch:  # The request was new, and so is the whole step.
                self._recent.append(step)
                return None
            self._stretch.pop()
        verdict = novelty(step, list(self._recent)[-MEMORY:], self._thresholds.similarity)
        self._recent.append(step)
        if (in_rut and verdict not in _STALE) or (verdict is Novelty.VARIED and self._is_entrenched()):
            verdict = Novelty.REWORDED
        if verdict is Novelty.NEW or (verdict is Novelty.VARIED and self._varying_is_progress(step)):
            self._stretch.clear()
            return None
        self._stretch.append((step, verdict))
        return self._finding(step) if verdict in _STALE else None

    def _is_entrenched(self) -> bool:
        """An agent runs out of ways to say one thing, so late in a loop its rewordings become near copies."""
        stale = sum(verdict in _STALE for _, verdict in self._stretch)
        return stale >= 2 * self._thresholds.repeats

    def _varying_is_progress(self, step: Step) -> bool:
        """Drafts and batches vary in every round. A single near copy among rewordings is neither."""
        return not self._stretch or any(
            verdict is Novelty.VARIED or each.action != step.action for each, verdict in self._stretch
        )

    def _finding(self, step: Step) -> Finding | None:
        stale = [(each, verdict) for each, verdict in self._stretch if each.action == step.action]
        # An exact repeat counts only against an agent that also rewords: any other is just saying "done".
        rewording = {each.agent for each, verdict in stale if verdict is Novelty.REWORDED}
        steps = [each for each, verdict in stale if verdict in _STALE and each.agent in rewording]
        if not steps:
            return None
        repeats = self._thresholds.repeats
        quotes = [findings.Quote.of(each) for each in steps[-3:]]
        times = len(steps) + 1
        if step.action is None:
            # Until its reply is in, a request can continue a loop but not begin one.
            return findings.conversation(quotes, times) if times - step.unanswered > repeats else None
        peers = [each for each in self._recent if each.action == step.action][-times:]
        unvaried = len({each.answer.checksum for each in peers}) == 1
        if all(each.failed for each in steps):
            return findings.errors(quotes, times) if times >= repeats else None
        # An answer that never varies may be a receipt for real work.
        return findings.thrashing(quotes, times) if times - unvaried >= repeats else None
