"""A step: something asked and its answer, whether they came as one move or as two messages."""

from dataclasses import dataclass
from functools import cached_property

from tallyward._loops.texts import Text
from tallyward._loops.values import Move


@dataclass(eq=False)
class Step:
    agent: str
    to: str | None
    action: str | None
    ask: Text
    answer: Text
    failed: bool
    identity: str
    unanswered: bool = False
    """A message to somebody, whose reply may be the next move."""
    is_reply: bool = False
    """It completes the step before it, and takes that one's place."""

    @cached_property
    def mark(self) -> tuple[object, ...]:
        """Equal for steps that are exactly the same."""
        texts = (self.ask.checksum, self.answer.checksum)
        return (*texts, self.agent, self.to, self.action, self.failed, self.identity)


def step_of(move: Move, previous: Step | None) -> Step:
    # Stamps are ignored in answers only. In what is asked, a time or a version says which thing is meant.
    if previous and _replies(move, previous):
        reply = Text(move.input, ignore_stamps=True)
        identity = previous.identity + move.identity
        return Step(
            previous.agent, previous.to, None, previous.ask, reply, move.failed, identity, is_reply=True
        )
    ask, answer = Text(move.input), Text(move.result, ignore_stamps=True)
    unanswered = move.action is None and move.to is not None and not move.result
    return Step(move.agent, move.to, move.action, ask, answer, move.failed, move.identity, unanswered)


def _replies(move: Move, previous: Step) -> bool:
    # The sender is not compared: the reply to a write on the board comes from an agent, not from the key.
    return previous.unanswered and move.action is None and move.to == previous.agent and not move.result
