"""One simulation: a controller, two workers, a vendor and a person, in a storm that then dies down."""

import asyncio
import logging
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from decimal import Decimal
from functools import cache
from unittest import mock

from tallyward import Conflict, NoAgent, Unavailable
from tallyward._config import read_config
from tallyward._json import dumps, loads
from tallyward._tasks import task_group
from tallyward.agent_cards import read_card
from tallyward.controller import _conversation, _registry
from tallyward.controller._controller import Controller
from tallyward.controller._engine import replay
from tallyward.controller.kernel import commands as cmd
from tallyward.controller.kernel.state import Space
from tallyward.workers import Agent
from tallyward.workers._worker import Worker
from tests.simulation import disk, invariants
from tests.simulation.loop import virtual_loop
from tests.simulation.network import Connection
from tests.simulation.programs import AGENTS, TOOL_TIMEOUT, Generator, vendor_of_worker
from tests.simulation.vendor import Vendor
from tests.simulation.weather import Weather

_PATIENCE = 1800
"""Virtual seconds that runs get to end after the storm. No run's own time limit is as short."""


def simulate(seed):
    """Return the weather, with its counts and violations, and the journal's entries."""
    weather = Weather(seed)
    with virtual_loop() as loop, disk.journal() as statements, _steady(weather):
        loop.set_exception_handler(lambda _, context: weather.require(False, f"Unhandled: {context}"))
        try:
            loop.run_until_complete(_World(weather, statements, loop).live())
        except Exception as error:
            weather.require(False, f"The simulation raised {error!r}.")
        entries = [entry for run in statements.newest_runs(10) for entry in statements.entries(run)]
    return weather, entries


class _World:
    def __init__(self, weather, statements, loop):
        self._weather, self._statements, self._loop = weather, statements, loop
        self._random = random = weather.random
        self._vendor, self._generator = Vendor(weather), Generator(random)
        self._controller = None
        self._connections = []
        self._deaths = {name: asyncio.Event() for name in ("controller", "worker 1", "worker 2")}
        self._config = read_config(
            {
                "on_exhausted": random.choice(["fail", "fail", "ask"]),
                "unload_after": random.choice([0.05, 1, 10]),
                "approval_timeout": 20,
                "budget": {"time": "10d", "level": {"2": {"steps": random.choice([4, 100])}}},
                "agents": {"b": {"budget": {"EUR": random.choice([7, 100])}}},
            }
        )

    async def live(self):
        async with task_group() as group:
            self._group = group
            for name in self._deaths:
                group.create_task(self._keep_alive(name))
            group.create_task(self._be_a_person())
            starts = [group.create_task(self._start(str(n))) for n in range(self._random.randint(1, 2))]
            await self._storm()
            runs = await asyncio.gather(*starts)
            await self._wait_for_calm(runs)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    async def _storm(self):
        for _ in range(self._random.randint(0, 4)):
            await asyncio.sleep(self._random.expovariate(0.4))
            for name in self._random.sample(list(self._deaths), self._random.choice([1, 1, 1, 3])):
                self._deaths[name].set()
        await asyncio.sleep(self._random.uniform(0, 20))
        self._weather.stormy = False

    async def _wait_for_calm(self, runs):
        give_up, calm = self._loop.time() + _PATIENCE, 0
        # A late receipt can reopen a run, so it must stay closed for longer than any message travels.
        while calm < 3 and self._loop.time() < give_up:
            await asyncio.sleep(5)
            calm = 0 if self._statements.load().entries else calm + 1
        self._weather.require(calm, "A run is still open long after the last fault.")
        self._weather.require(len(self._statements.newest_runs(10)) == len(runs), "A key started two runs.")
        for id in runs:
            replay(space := Space(), self._statements.entries(int(id[1:])))
            invariants.check_ended(space.runs[id], self._vendor, self._weather.require)
            self._weather.counts[f"runs that ended as {space.runs[id].root.stop}"] += 1
        self._weather.counts["effects"] += len(self._vendor.bookings)

    async def _keep_alive(self, name):
        while True:
            death = self._deaths[name] = asyncio.Event()
            with suppress(Unavailable):
                await (self._be_controller if name == "controller" else self._be_worker)(death)
            self._weather.counts["crashes"] += death.is_set()
            await asyncio.sleep(self._random.choice([0.01, 1, 7]))

    async def _be_controller(self, death):
        weather, store = self._weather, disk.Disk(self._statements, self._weather)

        class Watched(Controller):
            async def _load(self):
                await super()._load()
                self.engine.listeners.append(invariants.Watch(self.engine.space, weather))

        controller = Watched(store, self._config, self._loop.clock)
        async with controller.running():
            self._controller = controller
            await death.wait()
            if self._random.random() < 0.2:
                await controller.drain(5)
            self._controller, store.unplugged = None, True
            controller.engine.end(Unavailable("The controller was killed."))
            while self._connections:
                self._connections.pop().cut()

    async def _be_worker(self, death):
        vendor_of_worker.set(self._vendor)
        skew = self._random.choice([0, -100, 100])
        worker, connections, calls = Worker(AGENTS, lambda: self._loop.clock() + skew), [], []

        async def attach(controller, connection):
            with suppress(Unavailable):
                await controller.attach(connection.at_controller, lambda hello: nullcontext(connection))
            connection.cut()

        @asynccontextmanager
        async def connect():
            if not self._controller:
                raise Unavailable("No controller is running.")
            connection = Connection(self._weather, worker, lambda call: calls.append(self._spawn(call)))
            connections.append(connection)
            self._connections.append(connection)
            self._spawn(attach(self._controller, connection))
            try:
                yield connection.at_worker
            finally:
                connection.cut()

        async with worker.running("worker:1", connect):
            await death.wait()
            if self._random.random() < 0.2:
                await worker.drain(5)
            for connection in connections:
                connection.cut()
            for call in calls:
                call.cancel()

    def _spawn(self, coroutine):
        return self._group.create_task(coroutine)

    async def _ask(self, question):
        """Ask until an answer comes, as a client does, though the first request may have got through."""
        while True:
            if self._controller:
                with suppress(Unavailable, NoAgent):
                    answer = await question(self._controller.operations)
                    if not self._weather.strikes("duplicates", 0.1):
                        return answer
            await asyncio.sleep(0.5)

    async def _tell(self, command):
        with suppress(Conflict):
            await self._ask(lambda operations: operations.tell(command))

    async def _start(self, key):
        random = self._random
        program, agent = dumps(self._generator.program()), random.choice("aabc")
        self._vendor.limits[key] = euros = random.choice([6, 12, 100])
        limits = {"EUR": Decimal(euros), "steps": Decimal(random.choice([8, 100, 100]))}
        run = await self._ask(lambda operations: operations.start(agent, program, limits, key, {"run": key}))
        for commands in random.choice([[], [], [], [[cmd.Cancel]], [[cmd.Pause, cmd.Resume]]]):
            for command in commands:
                await asyncio.sleep(random.expovariate(0.5))
                await self._tell(command(run.id, "person"))
        return run.id

    async def _be_a_person(self):
        while True:
            await asyncio.sleep(2)
            for item in await self._ask(lambda operations: operations.inbox({})):
                if self._random.random() < 0.6 and (command := self._reply_to(item)):
                    await self._tell(command)

    def _reply_to(self, item):
        agrees, where = self._random.random() < 0.85, (item.run, item.id, "person")
        match item.kind:
            case "approval":
                return (cmd.Approve if agrees else cmd.Deny)(*where)
            case "question" | "handoff":
                return cmd.Answer(*where, '"yes"')
            case "top_up" if agrees:
                self._vendor.limits[item.labels["run"]] = 500
                return cmd.Resume(item.run, "person", {"EUR": Decimal(500), "steps": Decimal(500)})
            case "top_up":
                return cmd.Deny(*where)
            case "undo_failed":
                return cmd.Settle(*where, "retry")
            case "unknown_outcome" if self._loop.clock() > item.created_at.timestamp() + 2 * TOOL_TIMEOUT:
                id = loads(bytes(item.arguments))["id"]
                return cmd.Settle(*where, "done" if id in self._vendor.bookings else "not_done", dumps(id))
        return None


_read_card = cache(read_card)
_write_card = cache(Agent._card)


@contextmanager
def _steady(weather):
    """Ids follow from the seed, the three cards are read once, and a rule that raises is a violation."""

    class Complaints(logging.Handler):
        def emit(self, record):
            if record.levelno >= logging.ERROR and record.exc_info:
                weather.require(False, self.format(record))

    log = logging.getLogger("tallyward")
    with (
        mock.patch("secrets.token_hex", lambda size: weather.random.randbytes(size).hex()),
        mock.patch.object(_conversation, "read_card", _read_card),
        mock.patch.object(_registry, "read_card", _read_card),
        mock.patch.object(Agent, "_card", _write_card),
        mock.patch.multiple(log, handlers=[Complaints()], propagate=False),
    ):
        yield
