"""Every legal move of a task. `apply` refuses any other."""

from typing import Literal, TypeAlias

State: TypeAlias = Literal[
    "queued",  # Waits for one of its agent's slots.
    "ready",  # Waits for a worker.
    "running",  # An attempt is on a worker.
    "unloaded",  # Waits on its calls, on no worker.
    "parked",  # Its code diverged from its record.
    "finishing",  # Has its output; what it left behind is being wound down.
    "stopping",  # Will not succeed; its subtree is being wound down.
    "ended",
]

TRANSITIONS: dict[State, frozenset[State]] = {
    "queued": frozenset({"ready", "stopping"}),
    "ready": frozenset({"running", "stopping"}),
    "running": frozenset({"ready", "unloaded", "parked", "finishing", "stopping", "ended"}),
    "unloaded": frozenset({"ready", "stopping"}),
    "parked": frozenset({"ready", "stopping"}),
    "finishing": frozenset({"stopping", "ended"}),
    "stopping": frozenset({"ended"}),
    "ended": frozenset(),
}


class IllegalTransition(AssertionError):
    """A rule asked for a move that the table does not have. That is a bug in the rule."""
