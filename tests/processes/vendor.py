"""A vendor outside the product, where effects are counted. Tests and tools share it through a folder.

Its books are one append-only file and no locks, so a process may be killed or frozen at any moment.
A request with a key that it has seen is answered as before and changes nothing.
"""

import asyncio
import json
import os
import random
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.processes.cluster import eventually


class Line(NamedTuple):
    kind: str
    name: str
    pid: int
    key: str = ""
    reference: str = ""
    price: int = 0


class Vendor:
    """A call for `name` passes the points `name:request` and `name:reply`; its undo, `name:undo-request` and
    `name:undo-reply`. A test can hold a call at any of them.
    """

    def __init__(self, project=".", latency=0.0):
        self._folder = Path(project).absolute() / "vendor"
        self._folder.mkdir(exist_ok=True)
        self._books = self._folder / "books"
        self._books.touch()
        self._latency = latency
        self._lines, self._read_up_to = [], 0

    # For tools

    async def read(self, name):
        self.note("read", name)
        await self.pass_through(f"{name}:reply")

    async def book(self, name, price, key, *, honour_key):
        # A request that is on its way cannot be called back.
        arrival = asyncio.ensure_future(self.pass_through(f"{name}:request"))
        while not arrival.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(arrival)
        reference = key if honour_key else uuid.uuid4().hex
        self.note("book", name, key, reference, price)
        await self._reply(f"{name}:reply")
        return reference

    async def refund(self, name, reference, key):
        await self.pass_through(f"{name}:undo-request")
        self.note("refund", name, key, reference)
        await self._reply(f"{name}:undo-reply")

    def find(self, key):
        return next((line.reference for line in self.lines("book") if line.key == key), None)

    def note(self, kind, name, *details):
        with self._books.open("ab", buffering=0) as books:
            books.write(json.dumps(Line(kind, name, os.getpid(), *details)).encode() + b"\n")

    async def pass_through(self, point):
        if self._latency:
            await asyncio.sleep(random.uniform(0, self._latency))
        if self._marker("hold", point).exists():
            self.note("held", point)
            while self._marker("hold", point).exists():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    async def _reply(self, point):
        await self.pass_through(point)
        with suppress(FileNotFoundError):
            self._marker("lose", point).unlink()
            raise ConnectionResetError("the vendor's reply was lost")

    # For tests

    def hold(self, *points):
        for point in points:
            self._marker("hold", point).touch()

    def release(self, *points):
        """With no points, all of them."""
        for marker in [self._marker("hold", point) for point in points] or list(self._folder.glob("hold *")):
            marker.unlink(missing_ok=True)

    def lose_once(self, point):
        self._marker("lose", point).touch()

    def reached(self, *points, times=1):
        """Wait until a call is held at each point. Returns the process that is held at the last."""
        eventually(lambda: all(len(self.lines("held", point)) >= times for point in points))
        return self.lines("held", points[-1])[-1].pid

    def lines(self, kind=None, name=None):
        with self._books.open("rb") as books:
            books.seek(self._read_up_to)
            whole, _, _ = books.read().rpartition(b"\n")
        if whole:
            self._read_up_to += len(whole) + 1
            self._lines += [Line(*json.loads(line)) for line in whole.split(b"\n")]
        return [line for line in self._lines if kind in (None, line.kind) and name in (None, line.name)]

    def bookings(self, name=None):
        """The references of all that were ever made."""
        return list(dict.fromkeys(line.reference for line in self.lines("book", name)))

    def refunds(self, name=None):
        """The references that were refunded, once for each key."""
        return list({line.key: line.reference for line in self.lines("refund", name)}.values())

    def standing(self):
        """The names of the bookings that were not refunded, sorted."""
        names, refunded = {line.reference: line.name for line in self.lines("book")}, set(self.refunds())
        return sorted(name for reference, name in names.items() if reference not in refunded)

    def forget(self):
        """Show only what happens from now on."""
        self.lines()
        self._lines.clear()

    def _marker(self, kind, point):
        return self._folder / f"{kind} {quote(point, safe='')}"
