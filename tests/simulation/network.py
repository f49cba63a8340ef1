"""What stands in for gRPC between a controller and a worker.

As on TCP, frames keep their order, and once one is dropped so are all after it. Each end learns of that in
its own time. What a sender may send again is duplicated: deliveries, calls, reports and tries.
"""

import asyncio
from collections import deque
from contextlib import suppress

from tallyward import Unavailable
from tallyward._tasks import race
from tallyward.protos.channels import LEASE

_RESENT = ("call", "blocked", "caught_up", "report", "perform", "abort", "noted")


class Connection:
    def __init__(self, weather, worker, spawn_on_worker):
        self.weather, self.is_cut = weather, False
        self.at_controller, self.at_worker = _End(self), _End(self)
        self.at_controller.peer, self.at_worker.peer = self.at_worker, self.at_controller
        self._worker, self._spawn = worker, spawn_on_worker

    def cut(self):
        if not self.is_cut:
            self.is_cut = True
            for end in (self.at_controller, self.at_worker):
                delay = self.weather.random.choice([0, 0.01, LEASE]) if self.weather.stormy else 0
                asyncio.get_running_loop().call_later(delay, end.close)

    async def send_message(self, request):
        """The A2A call. It travels apart from the frames, so it can overtake them."""
        answers, answered, hung_up = [], asyncio.Event(), asyncio.Event()

        async def serve():
            await self.weather.travel()
            if not self.is_cut:
                with suppress(Unavailable):
                    response = await self._worker.send_message(request)
                    await self.weather.travel()
                    if not (self._drops() or answers):
                        answers.append(response)
                        answered.set()

        async def serve_until_hung_up():
            await race(serve(), hung_up.wait(), self.at_worker.closed.wait())

        if not self._drops():
            for _ in range(1 + self.weather.strikes("duplicates", 0.03)):
                self._spawn(serve_until_hung_up())
        try:
            await race(answered.wait(), self.at_controller.closed.wait())
        finally:
            asyncio.get_running_loop().call_later(self.weather.delay(), hung_up.set)
        if not answers:
            raise Unavailable("The connection is lost.")
        return answers[0]

    def _drops(self):
        if not self.is_cut and self.weather.strikes("dropped messages", 0.008):
            self.cut()
        return self.is_cut


class _End:
    def __init__(self, connection):
        self._connection = connection
        self._arrived, self._stirred = deque(), asyncio.Event()
        self.closed = asyncio.Event()

    def close(self):
        self.closed.set()
        self._stirred.set()

    async def read(self):
        while not self._arrived:
            if self.closed.is_set():
                raise Unavailable("The connection is lost.")
            self._stirred.clear()
            await self._stirred.wait()
        return self._arrived.popleft()

    async def write(self, batch):
        weather = self._connection.weather
        frames = []
        for frame in batch.frames:
            again = frame.WhichOneof("body") in _RESENT and weather.strikes("duplicates", 0.02)
            frames += [frame] * (1 + again)
        await weather.travel()
        if not self._connection._drops():
            self.peer._arrived.append(type(batch)(frames=frames))
            self.peer._stirred.set()
