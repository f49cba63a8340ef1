"""Helpers for testing your own agents."""

from tallyward.testing._local import local

__all__ = ["local"]
