"""What goes into a detector, and what comes out."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from tallyward._errors import InvalidInput

Kind: TypeAlias = Literal["cycle", "conversation", "thrashing", "errors", "oscillation"]


@dataclass(frozen=True, slots=True)
class Move:
    """One tool call with its result, or one message."""

    agent: str
    to: str | None
    action: str | None
    """The tool's name, or None for a message."""
    input: str
    """The tool's arguments, or the text of the message."""
    result: str
    failed: bool = False
    identity: str = ""
    """What else tells this move from another: two moves are exactly the same only if this is equal too."""


@dataclass(frozen=True, slots=True)
class Thresholds:
    """How much repetition makes a loop."""

    repeats: int = 3
    """How many times the same thing must happen to be a loop. Weaker evidence takes more."""
    similarity: float = 0.55
    """The share of a text's words that must be known for it to be a rewording. Higher flags less."""

    def __post_init__(self) -> None:
        if type(self.repeats) is not int or not 2 <= self.repeats <= 1000:
            raise InvalidInput(f"repeats must be a whole number from 2 to 1000, not {self.repeats!r}.")
        if type(self.similarity) not in (int, float) or not 0 < self.similarity <= 1:
            raise InvalidInput(f"similarity must be a number above 0 and at most 1, not {self.similarity!r}.")


@dataclass(frozen=True, slots=True)
class Finding:
    """A loop that is still going on."""

    kind: Kind
    text: str
    """What repeats and how often, with the moves quoted briefly."""
    suggestion: str
