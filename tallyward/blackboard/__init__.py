"""Versioned keys that tasks share: the state that the kernel keeps, and a task's view of it."""

from tallyward.blackboard._board import Board, Entry, Transport
from tallyward.blackboard._state import BoardState, Stored, check_key

__all__ = ["Board", "BoardState", "Entry", "Stored", "Transport", "check_key"]
