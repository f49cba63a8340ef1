"""The embedded broker's process.

Its argument is a listening socket. It reads `user:password` from its input, and lives until that input
closes, which happens however the controller ends.
"""

import asyncio
import hmac
import logging
import os
import socket
import sys
from dataclasses import dataclass

import uvloop
from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

_SLOW_SUBSCRIBER = 10.0
_LAST_DELIVERIES = 0.1


class OneCredential(BaseAuthPlugin):  # type: ignore[misc]
    """The password is long, random and lives no longer than the controller, so hashing would add nothing."""

    @dataclass
    class Config:
        credential: str

    async def authenticate(self, *, session: Session) -> bool:
        given = f"{session.username}:{session.password}"
        return hmac.compare_digest(given.encode(), self.context.config.credential.encode())


class _ImpatientWriter(StreamWriterAdapter):  # type: ignore[misc]
    """amqtt would keep every message for a subscriber that has stopped reading."""

    async def drain(self) -> None:
        try:
            async with asyncio.timeout(_SLOW_SUBSCRIBER):
                await super().drain()
        except TimeoutError:
            self._writer.transport.abort()
            raise ConnectionResetError from None


async def _serve(listener: socket.socket, credential: str) -> None:
    broker = Broker(
        {
            "listeners": {"default": {"type": "external"}},
            "plugins": {f"{__name__}.{OneCredential.__name__}": {"credential": credential}},
        }
    )
    await broker.start()

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await broker.external_connected(StreamReaderAdapter(reader), _ImpatientWriter(writer), "default")
        finally:
            writer.close()

    await asyncio.start_server(accept, sock=listener)
    await asyncio.to_thread(sys.stdin.read)
    await asyncio.sleep(_LAST_DELIVERIES)
    # There is nothing to save, and amqtt's own shutdown waits for its clients.
    os._exit(0)


if __name__ == "__main__":
    # amqtt logs a traceback for each client that leaves abruptly.
    logging.disable()
    if credential := sys.stdin.readline().strip():
        uvloop.run(_serve(socket.socket(fileno=int(sys.argv[1])), credential))
