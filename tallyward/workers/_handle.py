"""A parent's hold on a child task."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, TypeAlias, TypeVar, cast, overload

import msgspec

from tallyward._codec import Codec, codec_for
from tallyward._errors import CheckFailed, as_failure
from tallyward._json import Json
from tallyward.protos import control_pb2 as pb
from tallyward.workers._attempt import Attempt

T = TypeVar("T")
Item = TypeVar("Item")
Check: TypeAlias = Callable[[T], bool | Awaitable[bool | None] | None]


class Handle(Generic[T]):
    """A child that runs beside its parent. If its result is never taken, it is stopped and undone."""

    def __init__(
        self, attempt: Attempt, call: str, target: str, codec: Codec, check: Check[T] | None
    ) -> None:
        self._attempt, self._call, self._target = attempt, call, target
        self._codec, self._check = codec, check
        self._accepted: list[T] = []
        self._taken = False
        self._rejection: CheckFailed | None = None

    def __repr__(self) -> str:
        return f"Handle({self._target!r})"

    async def result(self) -> T:
        """Wait for the child's output, or raise its error."""
        return await self._result(peek=False)

    async def cancel(self) -> None:
        """Stop the child and undo what it did, unless its result was already taken."""
        await self._attempt.withdraw(self._call)

    async def undo(self) -> None:
        """Undo what the child did, even if its result was taken. An open child is stopped first."""
        await self._attempt.withdraw(self._call, even_if_taken=True)
        self._accepted.clear()

    @overload
    def stream(self, returns: type[Item]) -> AsyncIterator[Item]: ...
    @overload
    def stream(self, returns: Any = ...) -> AsyncIterator[Any]: ...
    def stream(self, returns: Any = Any) -> AsyncIterator[Any]:
        """What the child emits, from the first item, until it ends. Reading it does not take the result."""
        return _Stream(self, codec_for(returns))

    async def _result(self, *, peek: bool) -> T:
        if self._rejection:
            raise self._rejection
        if self._accepted and (peek or self._taken):
            return self._accepted[0]
        output = await self._attempt.call(pb.Call(take_result=pb.TakeResult(child=self._call, peek=peek)))
        self._taken |= not peek
        return self._accepted[0] if self._accepted else await self._accept(output)

    async def _accept(self, output: Json) -> T:
        """An agent's own word is not enough: an output that fails the caller's check is undone."""
        try:
            value = cast(T, self._codec.decode(output, f"The output of {self._target}", CheckFailed))
            await self._run_check(value)
        except CheckFailed as error:
            self._rejection = error
            await self.undo()
            raise
        except asyncio.CancelledError:
            await self.undo()
            raise
        self._accepted = [value]
        return value

    async def _run_check(self, value: T) -> None:
        try:
            verdict = self._check(value) if self._check else True
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        except Exception as error:
            raise CheckFailed(
                f"The output of {self._target} failed its check: {as_failure(error).message}"
            ) from error
        if not verdict and verdict is not None:
            raise CheckFailed(f"The output of {self._target} failed its check.")


class _Stream(AsyncIterator[Any]):
    """Not a generator: one that is left early is finalised by the garbage collector, at no fixed moment."""

    def __init__(self, handle: Handle[Any], codec: Codec) -> None:
        self._handle, self._codec, self._index = handle, codec, 0

    async def __anext__(self) -> Any:
        handle = self._handle
        request = pb.Call(take_item=pb.TakeItem(child=handle._call, index=self._index))
        for item in msgspec.json.decode(await handle._attempt.call(request), type=list[msgspec.Raw]):
            # Only now, so that a read which is given up loses nothing.
            self._index += 1
            return self._codec.decode(bytes(item).decode(), f"An item from {handle._target}", CheckFailed)
        raise StopAsyncIteration
