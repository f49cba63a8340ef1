"""The names of topics. Whatever a key or a name holds, it is one level, and can be read back."""

import re
from urllib.parse import quote, unquote

from tallyward._errors import InvalidInput

DISCOVERY = "$a2a/v1/discovery"
SOURCE = re.compile(r"[\w.-]+/[\w.-]+/[\w.-]+", re.ASCII)
"""`org/unit/agent`, by which the A2A profile knows an agent."""


class Topics:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.status = f"{prefix}/status"
        self.inbound = f"{prefix}/in/"
        self.boards = f"{prefix}/boards/"
        self.mirrored = (self.boards, f"{prefix}/agents/")
        """Below these, every retained message is ours."""

    def entry(self, board: str, key: str) -> str:
        return f"{self.boards}{level(board)}/{level(key)}"

    def card(self, agent: str) -> str:
        return f"{self.prefix}/agents/{level(agent)}/card"

    def presence(self, agent: str) -> str:
        return f"{self.prefix}/agents/{level(agent)}/status"

    def events(self, run: str) -> str:
        return f"{self.prefix}/runs/{run}/events"

    def source(self, agent: str) -> str:
        """The profile's ids have no `%`, so here a dot opens each escape."""
        escaped = level(agent).replace(".", "%2E").replace("~", "%7E").replace("%", ".")
        return f"{self.prefix}/{escaped}"

    def read_inbound(self, topic: str) -> tuple[str, str]:
        """The board and the key."""
        try:
            board, key = (unquote(part, errors="strict") for part in topic[len(self.inbound) :].split("/"))
        except ValueError:
            raise InvalidInput(
                f"The topic must be {self.inbound}BOARD/KEY, percent-encoded: a key's / is %2F."
            ) from None
        return board, key


def level(text: str) -> str:
    # Brokers hang up on control characters and on some of Unicode's, so only plain ASCII is left as it is.
    return quote(text, safe="")
