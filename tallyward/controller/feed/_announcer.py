"""Announcing our agents' cards by the A2A-over-MQTT profile.

The profile ties a card to a client id and to a last will, and a connection has one of each. So an agent has a
connection of its own for as long as it is online.
"""

import asyncio
from typing import NamedTuple

from tallyward._json import Json
from tallyward._tasks import race, task_group
from tallyward.controller.feed._broker import Broker
from tallyward.controller.feed._changes import Changes
from tallyward.controller.feed._client import BrokerError
from tallyward.controller.feed._complaints import Complaints
from tallyward.controller.feed._session import Message, connect
from tallyward.controller.feed._topics import DISCOVERY

_MAX_WILL = 65_535
_RETRY_PAUSE = 2.0


class Presence(NamedTuple):
    card: Json
    online: bool


class Announcer:
    def __init__(self, broker: Broker, complaints: Complaints) -> None:
        self.wanted: dict[str, Presence] = {}
        """By `org/unit/agent`."""
        self._due: set[str] = set()
        """Those that have something to say, or a connection to hold."""
        self._broker, self._complaints, self._changes = broker, complaints, Changes()

    def show(self, source: str, presence: Presence | None) -> None:
        if presence == self.wanted.get(source):
            return
        if presence:
            self.wanted[source] = presence
        else:
            del self.wanted[source]
        self._due.add(source)
        self._changes.notify()

    async def flushed(self) -> None:
        await self._changes.until(lambda: not self._due)

    async def run(self) -> None:
        self._due |= self.wanted.keys()
        busy = set[str]()
        async with task_group() as group:
            while True:
                await self._changes.until(lambda: self._due - busy)
                for source in self._due - busy:
                    busy.add(source)
                    group.create_task(self._try_once(source, busy))

    async def _try_once(self, source: str, busy: set[str]) -> None:
        """A lost connection can hide a cancellation that comes with it, so `run` does the retrying."""

        def release() -> None:
            busy.remove(source)
            self._changes.notify()

        presence = self.wanted.get(source)
        try:
            await self._announce(source, presence)
        except BrokerError as error:
            self._complaints.add("announce", f"Cannot announce {source} to {self._broker}: {error}.")
            asyncio.get_running_loop().call_later(_RETRY_PAUSE, release)
            return
        if self.wanted.get(source) == presence and not (presence and presence.online):
            self._due.remove(source)
        release()

    async def _announce(self, source: str, presence: Presence | None) -> None:
        """Returns at once for an agent that is offline or gone; for one that is online, when that changes."""
        topic, card = f"{DISCOVERY}/{source}", presence.card.encode() if presence else b""
        online = presence is not None and presence.online
        will = _status(topic, card, "offline", "lwt") if online and len(card) <= _MAX_WILL else None
        message = _status(topic, card, "online" if online else "offline", "agent")
        async with connect(self._broker, source, v5=True, will=will) as session:
            if not session.fits(message):
                self._complaints.add("size", f"The card of {source} is too large for {self._broker}.")
                message = Message(topic, b"")
            await session.publish(message)
            if online:
                await race(session.watch(), self._changes.until(lambda: self.wanted.get(source) != presence))


def _status(topic: str, card: bytes, status: str, said_by: str) -> Message:
    return Message(topic, card, True, (("a2a-status", status), ("a2a-status-source", said_by)))
