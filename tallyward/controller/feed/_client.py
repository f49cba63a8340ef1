"""aiomqtt's client, made safe to cancel and to flood.

Left to itself, it connects in the loop's default executor, which runs need too and which holds up the exit.
It waits out its timeout if a broker hangs up before answering, leaves the socket open when cancelled, and
queues messages by number whatever their size. Mending that takes private names, all of them used here alone.
"""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import aiomqtt

from tallyward.controller.feed._broker import Broker

T = TypeVar("T")

HANDSHAKE = 5.0
TIMEOUT = 10.0
_UNSUPPORTED_VERSION = 132


class BrokerError(Exception):
    """Why the connection failed, worded to follow a colon."""


class Unanswered(BrokerError):
    """The broker took the connection, and then said nothing or hung up."""


class WrongVersion(BrokerError):
    """The broker does not speak this version of MQTT."""


class Client(aiomqtt.Client):
    receive: Callable[[str, bytes, bool], None]
    """Given each message's topic, payload and retain flag, in place of the queue."""
    terms: object = None
    """The limits that an MQTT 5 broker stated."""

    async def open(self, broker: Broker) -> None:
        self.closed = asyncio.Event()
        self._disconnected.add_done_callback(lambda _: self.closed.set())
        connected = await _dial(broker)
        self._client._create_socket = lambda: connected  # type: ignore[method-assign]
        self._client_connect()
        try:
            async with asyncio.timeout(HANDSHAKE):
                await self._connected
        except TimeoutError:
            raise Unanswered("it does not answer") from None
        except aiomqtt.MqttCodeError as error:
            kind = WrongVersion if error.rc == _UNSUPPORTED_VERSION else BrokerError
            raise kind(f"it refused the connection ({error.rc})") from None

    async def drop(self) -> None:
        # aiomqtt registers its socket through callbacks, which must not run after it is closed.
        self._loop.call_soon(self._client._sock_close)
        await asyncio.sleep(0)
        if self._disconnected.done() and not self._disconnected.cancelled():
            self._disconnected.exception()

    async def _wait_for(self, fut: Awaitable[T], timeout: float | None) -> T:
        # The original's `asyncio.wait_for` can swallow a cancellation in Python 3.11.
        async with asyncio.timeout(TIMEOUT):
            return await fut

    def _on_connect(self, client: Any, userdata: Any, flags: Any, code: Any, properties: Any = None) -> None:
        self.terms = properties
        super()._on_connect(client, userdata, flags, code, properties)

    def _on_disconnect(self, *arguments: Any, **options: Any) -> None:
        if not self._connected.cancelled():
            super()._on_disconnect(*arguments, **options)

    def _on_socket_close(self, client: Any, userdata: Any, sock: Any) -> None:
        super()._on_socket_close(client, userdata, sock)
        self.closed.set()
        if not self._connected.done():
            self._connected.set_exception(Unanswered("it hung up"))

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # The original registers a turn of the loop later, when the descriptor may be another socket's.
        self._loop.add_writer(sock.fileno(), client.loop_write)

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        self.receive(message.topic, message.payload, bool(message.retain))


async def _dial(broker: Broker) -> socket.socket:
    """Resolve, connect and set up TLS, in a thread that nobody has to wait for."""
    result = Future[socket.socket]()
    result.set_running_or_notify_cancel()

    def dial() -> None:
        try:
            plain = socket.create_connection((broker.host, broker.port), HANDSHAKE)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            result.set_result(
                broker.tls.wrap_socket(plain, server_hostname=broker.host) if broker.tls else plain
            )
        except Exception as error:
            result.set_exception(error)

    def discard(done: Future[socket.socket]) -> None:
        if not done.exception():
            done.result().close()

    threading.Thread(target=dial, name="mqtt-dial", daemon=True).start()
    try:
        async with asyncio.timeout(2 * HANDSHAKE):
            return await asyncio.wrap_future(result)
    except BaseException:
        result.add_done_callback(discard)
        raise
