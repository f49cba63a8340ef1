"""Exact repetition."""

from collections import Counter, deque

from tallyward._loops import findings
from tallyward._loops.steps import Step
from tallyward._loops.values import Finding

MEMORY = 32
"""Moves, and so the longest period. A delegation takes two."""


class Cycles:
    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._marks: deque[tuple[object, ...]] = deque(maxlen=MEMORY)
        self._quotes: deque[findings.Quote] = deque(maxlen=MEMORY)
        self._runs: dict[int, int] = {}
        """For each period, how many moves in a row have equalled the one that far back."""
        self._returns: Counter[tuple[object, ...]] = Counter()
        """How often each move has come back since the last one that was not known."""
        self._failures: dict[tuple[object, ...], tuple[int, int]] = {}
        """For each call that failed when it was last made: its error, and how often in a row it was that."""

    def feed(self, step: Step) -> Finding | None:
        mark, quote = step.mark, findings.Quote.of(step)
        periods = [back for back, earlier in enumerate(reversed(self._marks), 1) if earlier == mark]
        self._runs = {period: self._runs.get(period, 0) + 1 for period in periods}
        self._marks.append(mark)
        self._quotes.append(quote)
        failures = self._count_failures(step)
        if periods:
            self._returns[mark] += 1
        else:
            self._returns.clear()

        for period, run in self._runs.items():
            if (rounds := run // period + 1) >= self._repeats:
                return findings.cycle(list(self._quotes)[-period:], rounds)
        # An agent may go round in no fixed order. One new move clears it, so a batch can check its status.
        if self._returns and (times := max(self._returns.values())) >= self._repeats:
            return findings.wandering(quote, times)
        # Other work was done between these failures, and deserves more patience.
        if failures >= 2 * self._repeats:
            return findings.errors([quote], failures)
        return None

    def _count_failures(self, step: Step) -> int:
        if step.unanswered or not (step.failed or self._failures):
            return 0
        call = (step.agent, step.to, step.action, step.ask.checksum)
        error, times = self._failures.pop(call, (None, 0))
        if not step.failed:
            return 0
        times = times + 1 if error == step.answer.checksum else 1
        self._failures[call] = (step.answer.checksum, times)
        if len(self._failures) > MEMORY:
            del self._failures[next(iter(self._failures))]
        return times
