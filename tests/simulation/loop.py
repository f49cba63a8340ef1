"""An event loop in virtual time, on which the same program always takes the same course."""

import asyncio
from contextlib import contextmanager
from itertools import count
from unittest import mock

EPOCH = 1_800_000_000.0


class _NoSockets:
    """Where a selector would wait, time jumps."""

    def __init__(self):
        self.now = 0.0

    def select(self, timeout):
        if timeout is None:
            raise RuntimeError("Every task waits, and no timer is set.")
        self.now += timeout
        return ()


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector = _NoSockets()

    def time(self):
        return self._selector.now

    def clock(self):
        return EPOCH + self.time()

    def run_in_executor(self, executor, function, *arguments):
        done = self.create_future()
        done.set_result(function(*arguments))
        return done

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


@contextmanager
def virtual_loop():
    numbers = count()

    class Task(asyncio.Task):
        """asyncio keeps tasks in sets, and would cancel them in the order of their addresses."""

        def __init__(self, *args, **options):
            self._number = next(numbers)
            super().__init__(*args, **options)

        def __hash__(self):
            return self._number

    loop = VirtualLoop()
    loop.set_task_factory(lambda loop, coroutine, **options: Task(coroutine, loop=loop, **options))
    try:
        with mock.patch.object(asyncio, "Task", Task):
            yield loop
    finally:
        loop.close()
