"""A board as a task uses it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, overload

import msgspec

from tallyward._budget import Duration, read_seconds
from tallyward._codec import ANY, codec_for, fingerprint
from tallyward._errors import CheckFailed, InvalidInput
from tallyward._json import MAX_BOARD_VALUE, Json
from tallyward._values import Trust
from tallyward.blackboard._state import check_key
from tallyward.protos import control_pb2 as pb

T = TypeVar("T")


@dataclass(frozen=True)
class Entry(Generic[T]):
    """One version of a key."""

    key: str
    value: T
    version: int
    author: str
    """The agent or person that wrote it, or `mqtt`."""
    task: str
    """The id of the task that wrote it; empty if none did."""
    trust: Trust


class Transport(Protocol):
    """What carries a board's requests, and records them."""

    async def call(self, request: pb.Call, identity: str = "") -> Json:
        """Give `request` its id and return its outcome. `identity` stands in for its arguments in the id."""

    async def withdraw(self, call: str) -> None: ...

    def withdraw_if_surviving(self, call: str) -> None: ...


class _Written(msgspec.Struct):
    key: str
    value: msgspec.Raw
    version: int
    author: str
    task: str
    trust: Trust


class Board:
    """Versioned keys that tasks share: those of one run or, on a named board, of all."""

    def __init__(self, transport: Transport, name: str = "") -> None:
        self._transport, self._name = transport, name

    @overload
    async def get(self, key: str, *, returns: type[T]) -> Entry[T] | None: ...
    @overload
    async def get(self, key: str, *, returns: Any = ...) -> Entry[Any] | None: ...
    async def get(self, key: str, *, returns: Any = Any) -> Entry[Any] | None:
        found = await self._transport.call(
            pb.Call(board=self._name, board_get=pb.BoardGet(key=check_key(key)))
        )
        return None if found == "null" else _entry(msgspec.json.decode(found, type=_Written), returns)

    async def put(
        self, key: str, value: object, *, expect: int | None = None, trust: Trust | str = Trust.MEDIUM
    ) -> Entry[Any]:
        """Write a new version. Raises `Conflict` if the key is not at version `expect` (0: absent)."""
        expected = None if expect is None else _version("expect", expect)
        written = await self._write(pb.BoardPut(key=check_key(key), expect=expected), value, trust)
        return _entry(msgspec.json.decode(written, type=_Written), Any)

    async def append(self, key: str, item: object, *, trust: Trust | str = Trust.MEDIUM) -> None:
        """Add to the list at `key`. Appends never conflict."""
        await self._write(pb.BoardPut(key=check_key(key), append=True), item, trust)

    async def entries(self, prefix: str = "") -> list[Entry[Any]]:
        """The newest entry of every key that begins with `prefix`, in order of key."""
        found = await self._transport.call(
            pb.Call(board=self._name, board_list=pb.BoardList(prefix=prefix and check_key(prefix)))
        )
        return [_entry(written, Any) for written in msgspec.json.decode(found, type=list[_Written])]

    @overload
    async def wait(
        self, key: str, *, after: int = ..., timeout: Duration | None = ..., returns: type[T]
    ) -> Entry[T]: ...
    @overload
    async def wait(
        self, key: str, *, after: int = ..., timeout: Duration | None = ..., returns: Any = ...
    ) -> Entry[Any]: ...
    async def wait(
        self, key: str, *, after: int = 0, timeout: Duration | None = None, returns: Any = Any
    ) -> Entry[Any]:
        """The first entry newer than version `after`. Raises `TimeoutError` if none comes in time."""
        seconds = None if timeout is None else float(read_seconds("timeout", timeout))
        request = pb.BoardWait(key=check_key(key), after=_version("after", after), timeout=seconds)
        found = await self._transport.call(pb.Call(board=self._name, board_wait=request))
        if found == "null":
            raise TimeoutError(f"Nobody wrote the board key {key!r} within {seconds:g} s.")
        return _entry(msgspec.json.decode(found, type=_Written), returns)

    @asynccontextmanager
    async def lock(self, key: str) -> AsyncIterator[None]:
        """Hold `key`'s lock: exclusive, first come first served, not re-entrant."""
        request = pb.Call(board=self._name, board_lock=pb.BoardLock(key=check_key(key)))
        await self._transport.call(request)
        failed = False
        try:
            yield
        except Exception:
            failed = True
            raise
        finally:
            if failed:
                # If the error ends the task, the next in line must not start until its effects are undone.
                self._transport.withdraw_if_surviving(request.id)
            else:
                await self._transport.withdraw(request.id)

    async def _write(self, request: pb.BoardPut, value: object, trust: Trust | str) -> Json:
        if trust not in list(Trust):
            raise InvalidInput(f"trust must be one of {', '.join(Trust)}, not {trust!r}.", field="trust")
        text = ANY.encode(value, f"The value for the board key {request.key!r}", MAX_BOARD_VALUE)
        identity = (
            f"{self._name!r} {request.key!r} {request.expect} {request.append} {fingerprint(value, text)}"
        )
        request.value, request.trust = text, str(trust)
        return await self._transport.call(pb.Call(board=self._name, board_put=request), identity)


def _version(name: str, version: object) -> int:
    if not isinstance(version, int) or not 0 <= version < 2**63:
        raise InvalidInput(f"{name} must be a version: a whole number from 0, not {version!r}.", field=name)
    return version


def _entry(written: _Written, returns: Any) -> Entry[Any]:
    what = f"The value of the board key {written.key!r}"
    value = codec_for(returns).decode(bytes(written.value).decode(), what, CheckFailed)
    return Entry(written.key, value, written.version, written.author, written.task, written.trust)
