"""One connection to a broker."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from math import inf
from typing import Any, NamedTuple, NoReturn

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tallyward._json import MIB
from tallyward._tasks import task_group
from tallyward.controller.feed._broker import Broker
from tallyward.controller.feed._client import BrokerError, Client

_KEEPALIVE = 15
_MAX_INCOMING = 2 * MIB
_HEADERS = 128
_WINDOW = 16

_unheard = logging.Logger("aiomqtt", logging.CRITICAL)


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = True
    properties: tuple[tuple[str, str], ...] = ()
    """User properties, which need MQTT 5."""


class Session:
    def __init__(self, client: Client, v5: bool) -> None:
        self._client, self.v5 = client, v5
        self.window: int = min(_WINDOW, getattr(client.terms, "ReceiveMaximum", _WINDOW))
        """How many messages to publish at once."""
        self._room = asyncio.Semaphore(self.window)

    def fits(self, message: Message) -> bool:
        """A broker hangs up on a message that does not. Only in MQTT 5 does it state its limit."""
        limit: float = getattr(self._client.terms, "MaximumPacketSize", inf)
        return len(message.topic) + len(message.payload) + _HEADERS <= limit

    async def publish(self, *messages: Message) -> None:
        """Send them in order, and wait until the broker has them all."""
        async with task_group() as group:
            for message in messages:
                group.create_task(self._publish(message))

    async def subscribe(self, filters: Sequence[str], qos: int) -> list[str]:
        """Returns those that the broker refused."""
        with _as_broker_error():
            codes: Any = await self._client.subscribe([(each, qos) for each in filters])
        return [each for each, code in zip(filters, codes, strict=False) if code.is_failure]

    async def unsubscribe(self, filters: Sequence[str]) -> None:
        with _as_broker_error():
            await self._client.unsubscribe(list(filters))

    async def watch(self) -> NoReturn:
        """Raise as soon as the connection is lost."""
        await self._client.closed.wait()
        raise BrokerError("the connection was lost")

    async def _publish(self, message: Message) -> None:
        properties = _properties(PacketTypes.PUBLISH, message)
        async with self._room:
            with _as_broker_error():
                await self._client.publish(message.topic, message.payload, 1, message.retain, properties)


@asynccontextmanager
async def connect(
    broker: Broker,
    identifier: str,
    *,
    v5: bool,
    will: Message | None = None,
    receive: Callable[[Message], None] = lambda message: None,
) -> AsyncIterator[Session]:
    """Leaving the block normally takes the will back. Any other way drops the connection at once."""
    limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    limits.MaximumPacketSize = _MAX_INCOMING
    client = Client(
        broker.host,
        broker.port,
        username=broker.username,
        password=broker.password,
        identifier=identifier,
        protocol=aiomqtt.ProtocolVersion.V5 if v5 else aiomqtt.ProtocolVersion.V311,
        will=will
        and aiomqtt.Will(will.topic, will.payload, 1, True, _properties(PacketTypes.WILLMESSAGE, will)),
        properties=limits if v5 else None,
        keepalive=_KEEPALIVE,
        logger=_unheard,
    )
    client.receive = lambda topic, payload, retain: receive(Message(topic, payload, retain))
    try:
        with _as_broker_error():
            await client.open(broker)
        yield Session(client, v5)
        with _as_broker_error():
            await client.__aexit__(None, None, None)
    finally:
        await client.drop()


def _properties(packet: int, message: Message) -> Properties | None:
    if not message.properties:
        return None
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    properties.UserProperty = list(message.properties)
    return properties


@contextmanager
def _as_broker_error() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise BrokerError("it does not answer") from None
    except OSError as error:
        raise BrokerError(getattr(error, "verify_message", None) or error.strerror or str(error)) from None
    except aiomqtt.MqttError:
        raise BrokerError("the connection was lost") from None
