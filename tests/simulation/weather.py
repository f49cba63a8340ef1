"""The one source of chance in a simulation, and the record of what went wrong in it."""

import asyncio
from collections import Counter
from random import Random


class Weather:
    def __init__(self, seed):
        self.random = Random(seed)
        self.stormy = True
        self.counts = Counter()
        self.violations = []
        self._severity = self.random.choice([0.2, 1, 1, 3])

    def strikes(self, fault, odds):
        struck = self.stormy and self.random.random() < odds * self._severity
        self.counts[fault] += struck
        return struck

    def delay(self):
        if self.strikes("long delays", 0.004):
            return self.random.uniform(1, 8)
        return self.random.choice([0, 0, 0.001, 0.01, 0.1])

    async def travel(self):
        if delay := self.delay():
            await asyncio.sleep(delay)

    def require(self, condition, complaint):
        if not condition:
            self.violations.append(complaint)
