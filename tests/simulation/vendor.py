"""The outside world, which keeps its own books and can be slow, refuse, or act and lose the reply."""

import asyncio
from dataclasses import dataclass

from tallyward import NotDone

SLOWEST_REQUEST = 1.0
"""Seconds. Within every tool's timeout, or asking a vendor what it did would prove nothing."""


@dataclass
class Booking:
    run: str
    euros: int
    key: str
    canceled: bool = False


class Vendor:
    def __init__(self, weather):
        self._weather = weather
        self.bookings = {}
        """By the id of the order in the program, which is booked once at most."""
        self.limits = {}

    def standing(self, run):
        return {id: each for id, each in self.bookings.items() if each.run == run and not each.canceled}

    def book(self, id, booking, honours_key):
        if earlier := self.bookings.get(id):
            self._weather.require(honours_key and earlier.key == booking.key, f"Order {id} was booked twice.")
            return id
        self.bookings[id] = booking
        total = sum(each.euros for each in self.standing(booking.run).values())
        self._weather.require(total <= self.limits[booking.run], f"The vendor took {total}, past the limit.")
        return id

    def find(self, id):
        if id not in self.bookings:
            raise NotDone
        return id

    def cancel(self, id):
        self.bookings[id].canceled = True

    async def request(self, action, *, may_refuse=True):
        """Once sent, a request lands whatever becomes of its sender."""
        weather, loop = self._weather, asyncio.get_running_loop()
        if may_refuse and weather.strikes("refusals", 0.05):
            raise NotDone("The vendor is busy.", retryable=weather.random.random() < 0.8)
        landed = loop.create_future()

        def land():
            try:
                landed.set_result(action())
            except NotDone as error:
                landed.set_result(error)

        if weather.strikes("dropped messages", 0.03):
            raise ConnectionError("The request was lost.")
        loop.call_later(weather.random.choice([0, 0.05, SLOWEST_REQUEST]), land)
        reply = await asyncio.shield(landed)
        if weather.strikes("dropped messages", 0.06):
            await asyncio.sleep(weather.random.choice([0, 60]))
            raise ConnectionError("The reply was lost.")
        await weather.travel()
        if isinstance(reply, NotDone):
            raise reply
        return reply
