"""The `tallyward` command."""

from tallyward.cli._commands import main

__all__ = ["main"]
