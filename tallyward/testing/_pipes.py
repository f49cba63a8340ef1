"""The Control stream and A2A calls between a controller and a worker in one process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Generic, TypeVar

from tallyward._tasks import task_group
from tallyward.controller._controller import Controller
from tallyward.protos import control_pb2 as pb
from tallyward.workers._worker import Stream, Worker

In = TypeVar("In")
Out = TypeVar("Out")


class _End(Generic[In, Out]):
    def __init__(self, incoming: asyncio.Queue[In], outgoing: asyncio.Queue[Out]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    async def read(self) -> In:
        return await self._incoming.get()

    async def write(self, batch: Out) -> None:
        await self._outgoing.put(batch)


@asynccontextmanager
async def connect(controller: Controller, worker: Worker) -> AsyncIterator[Stream]:
    up, down = asyncio.Queue[pb.WorkerBatch](1), asyncio.Queue[pb.ControllerBatch](1)
    async with task_group() as group:
        serving = group.create_task(controller.attach(_End(up, down), lambda hello: nullcontext(worker)))
        yield _End(down, up)
        serving.cancel()
