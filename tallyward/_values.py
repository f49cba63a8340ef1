"""Small values that the controller and workers share."""

from enum import IntEnum, StrEnum
from typing import Literal


class Risk(IntEnum):
    """What a tool can do to the world."""

    PURE = 0
    """R0: computes, and touches nothing."""
    READ = 1
    """R1: reads."""
    REVERSIBLE = 2
    """R2: writes something that can be taken back."""
    HIGH = 3
    """R3: spends money or cannot easily be taken back."""
    FORBIDDEN = 4
    """R4: never runs."""


class Trust(StrEnum):
    """How far a value's source can be believed."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


def lowest(*trusts: Trust) -> Trust:
    return min(trusts, key=list(Trust).index)


Stop = Literal["success", "failure", "budget", "handoff", "canceled"]
Autonomy = Literal["in-the-loop", "on-the-loop", "autonomous"]
OnExhausted = Literal["fail", "ask"]
EffectState = Literal["unknown", "standing", "undoing", "undone", "undo_failed"]
ItemKind = Literal["approval", "question", "top_up", "unknown_outcome", "undo_failed", "diverged", "handoff"]
Verdict = Literal["done", "not_done", "retry"]
