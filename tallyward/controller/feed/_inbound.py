"""What others publish to us: writes to named boards, and their cards.

Messages are handled one at a time, and a write waits for its commit. So a flood gets one write in each of the
journal's commits, and what does not fit the queue meanwhile is dropped.
"""

import asyncio
from collections import deque
from fnmatch import fnmatchcase
from typing import NoReturn

from tallyward._config import FILE_NAME, MqttConfig
from tallyward._errors import Forbidden, InvalidInput, TallywardError, Unavailable
from tallyward._json import MIB, Json
from tallyward._text import brief
from tallyward._values import Trust, check_board_name
from tallyward.agent_cards import EXTENSION, read_card
from tallyward.blackboard import Stored
from tallyward.controller._controller import Controller
from tallyward.controller._offload import offload
from tallyward.controller.feed._changes import Changes
from tallyward.controller.feed._complaints import Complaints
from tallyward.controller.feed._session import Message
from tallyward.controller.feed._topics import DISCOVERY, SOURCE, Topics

AUTHOR = "mqtt"
MAX_VALUE = 64 * 1024
MAX_CARD = 256 * 1024
MAX_KEYS = 10_000
"""A board with this many gets no new ones from the broker's clients, who would otherwise fill the memory."""
MAX_QUEUED = 10_000
_MAX_QUEUED_BYTES = 16 * MIB
_RELOAD_PAUSE = 0.5


class Inbound:
    def __init__(
        self, controller: Controller, config: MqttConfig, topics: Topics, complaints: Complaints
    ) -> None:
        self._controller, self._config, self._topics = controller, config, topics
        self._queue, self._bytes = deque[Message](), 0
        self._changes, self._complaints = Changes(), complaints

    def offer(self, message: Message) -> None:
        limit = MAX_CARD if message.topic.startswith(DISCOVERY) else MAX_VALUE
        if len(message.payload) > limit:
            self._refuse("oversized", message, f"It is larger than the limit of {limit // 1024} KiB.")
        elif len(self._queue) >= MAX_QUEUED or self._bytes > _MAX_QUEUED_BYTES:
            self._refuse("flood", message, "Messages arrive faster than they can be written.")
        else:
            self._queue.append(message)
            self._bytes += _size(message)
            self._changes.notify()

    async def run(self) -> NoReturn:
        while True:
            await self._changes.until(lambda: self._queue)
            if self._controller.engine.failure:
                await asyncio.sleep(_RELOAD_PAUSE)
                continue
            message = self._queue.popleft()
            self._bytes -= _size(message)
            try:
                await (self._discover if message.topic.startswith(DISCOVERY) else self._write)(message)
            except Unavailable:
                # The commit may have landed, so trying again could write it twice.
                self._refuse("unavailable", message, "The journal failed while it was being written.")
            except TallywardError as error:
                self._refuse(error.code, message, error.message)
            except Exception as error:
                # No payload may stop the controller, not even by finding a fault in it.
                self._refuse("fault", message, f"It could not be read: {error!r}.")
            # A refusal waits for nothing, and a full queue of them would hold the loop.
            await asyncio.sleep(0)

    async def _write(self, message: Message) -> None:
        if not message.payload:
            return  # A device is taking its retained message back.
        name, key = self._topics.read_inbound(message.topic)
        boards = self._controller.operations.boards
        if not any(rule.mqtt for rule in boards.rules.matching(check_board_name(name), key)):
            raise Forbidden(f"No rule for this board and key in {FILE_NAME} says mqtt = true.")
        value = _text(message)
        if board := self._controller.engine.space.boards.get(name):
            if message.retain and not _is_news(value, board.history.get(key, [])):
                return
            if key not in board.entries and len(board.entries) >= MAX_KEYS:
                raise Forbidden(f"The board has {MAX_KEYS:,} keys, and takes no new ones over MQTT.")
        await boards.put(name, key, value, AUTHOR, Trust.LOW)

    async def _discover(self, message: Message) -> None:
        source = message.topic.removeprefix(f"{DISCOVERY}/")
        if not SOURCE.fullmatch(source):
            raise InvalidInput("Its ids may hold only letters, digits, _, . and -.")
        card = await offload(len(message.payload), read_card, _text(message)) if message.payload else None
        admitted = any(fnmatchcase(source, pattern) for pattern in self._config.admit)
        self._controller.registry.announced(f"mqtt:{source}", card, admitted)

    def _refuse(self, kind: str, message: Message, why: str) -> None:
        self._complaints.add(
            kind, f"Refused the MQTT message at {brief(message.topic, 200)}. {brief(why, 400)}"
        )


def is_own_card(message: Message, topics: Topics) -> bool:
    """Other agents may share our org and unit, but no other controller does."""
    return message.topic.startswith(f"{DISCOVERY}/{topics.prefix}/") and EXTENSION.encode() in message.payload


def _is_news(value: Json, history: list[Stored]) -> bool:
    """The broker repeats a retained message at each connection. The board knows whether it has had it."""
    for written in reversed(history):
        if written.author == AUTHOR and not written.task:
            return written.value != value
    # If old versions are gone, this one may have been among them.
    return not history or history[0].version == 1


def _text(message: Message) -> str:
    try:
        return message.payload.decode().strip()
    except UnicodeDecodeError:
        raise InvalidInput("It is not UTF-8 text.") from None


def _size(message: Message) -> int:
    return len(message.topic) + len(message.payload)
