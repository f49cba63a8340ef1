"""What a loop is called, and how it is shown to a person or a model."""

from collections.abc import Sequence
from typing import NamedTuple

from tallyward._loops.steps import Step
from tallyward._loops.values import Finding
from tallyward._text import brief, printable

_WIDTH = 70
_MOST_QUOTES = 8
_AFTER_ERRORS = "Trying again will not help. Remove the cause of the error, or report it and stop."


class Quote(NamedTuple):
    """Enough of a step to show it, without the words that the step keeps for comparing."""

    agent: str
    to: str | None
    action: str | None
    ask: str
    answer: str
    failed: bool
    is_reply: bool

    @classmethod
    def of(cls, step: Step) -> "Quote":
        ask, answer = step.ask.sample[: 2 * _WIDTH], step.answer.sample[: 2 * _WIDTH]
        return cls(step.agent, step.to, step.action, ask, answer, step.failed, step.is_reply)

    def __str__(self) -> str:
        verb = f"calls {self.action}" if self.action is not None else f"to {self.to or 'all'}"
        line = f"{brief(f'{self.agent} {verb}', _WIDTH)}: {brief(self.ask, _WIDTH)}"
        if self.answer or self.failed:
            line += f" -> {'failed: ' * self.failed}{brief(self.answer, _WIDTH)}"
        return printable(line)


def cycle(moves: Sequence[Quote], rounds: int) -> Finding:
    # The quote of a reply includes its request. The round may have been cut between the two.
    following = [*moves[1:], moves[0]]
    steps = [move for move, after in zip(moves, following, strict=True) if not after.is_reply]
    if all(step.failed for step in steps):
        return errors(steps, rounds)
    what = "step" if len(steps) == 1 else f"{len(steps)} steps"
    return Finding(
        "cycle",
        _text(f"The same {what} came {rounds} times in a row, with the same results:", steps),
        "Use the results that you have, or do something else. To wait for a change, sleep between tries.",
    )


def wandering(step: Quote, times: int) -> Finding:
    return Finding(
        "cycle",
        _text(
            f"Earlier steps came back up to {times} times each, with nothing new between. The last:", [step]
        ),
        "Use the results that you have, or do something else.",
    )


def conversation(steps: Sequence[Quote], times: int) -> Finding:
    return Finding(
        "conversation",
        _text(f"The same matter was passed on at least {times} times, with nothing new. The last:", steps),
        "Decide with what is known, supply what is missing, or ask a person.",
    )


def thrashing(steps: Sequence[Quote], times: int) -> Finding:
    return Finding(
        "thrashing",
        _text(
            f"Much the same was asked at least {times} times, and the answers were known. The last:", steps
        ),
        "Rewording does not help. Use what was found, try another source, or report that there is no answer.",
    )


def errors(steps: Sequence[Quote], times: int) -> Finding:
    return Finding("errors", _text(f"The same error came {times} times:", steps), _AFTER_ERRORS)


def _text(heading: str, steps: Sequence[Quote]) -> str:
    lines = [str(step) for step in steps[:_MOST_QUOTES]]
    if len(steps) > _MOST_QUOTES:
        lines.append(f"and {len(steps) - _MOST_QUOTES} more")
    return "\n  ".join([heading, *lines])
