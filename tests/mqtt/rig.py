"""A controller with a feed in this process, and a client of the broker that remembers what it hears."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from urllib.parse import unquote, urlsplit

import aiomqtt

from tallyward import Agent, Client, Context
from tallyward._config import read_config
from tallyward._home import Home
from tallyward._tasks import task_group
from tallyward._values import Trust
from tallyward.controller._server import Listen, serve
from tallyward.testing._pipes import connect
from tallyward.workers._worker import Worker

P = "tallyward/default"
A2A = "$a2a/v1/discovery"
WORKER_ADDRESS = "localhost:54321"
INBOUND = {"boards": {"plant": {"sensor/": {"mqtt": True}}}}

clerk = Agent("clerk", "Keeps notes.")


@clerk.skill
async def note(ctx: Context, notes: dict[str, str]) -> None:
    """Write to the run's board."""
    for key, value in notes.items():
        with suppress(Exception):
            await ctx.board.put(key, value)


@clerk.skill
async def sense(ctx: Context, key: str) -> list[object]:
    """Wait for a reading."""
    await ctx.board.put("awaits", key)
    entry = await ctx.shared("plant").wait(key)
    return [entry.value, entry.author, entry.trust]


async def until(condition):
    async with asyncio.timeout(30):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    return value


class Rig:
    def __init__(self, controller, client, url):
        self.controller, self.client, self.url = controller, client, url

    async def put(self, board, key, value):
        await self.controller.operations.boards.put(board, key, json.dumps(value), "ann", Trust.HIGH)

    def values(self, board, key):
        """Each version's."""
        state = self.controller.engine.space.boards.get(board)
        return [json.loads(each.value) for each in state.history.get(key, [])] if state else []

    def hosting(self, *agents):
        worker = Worker(agents)
        return worker.running(WORKER_ADDRESS, lambda: connect(self.controller, worker))


@asynccontextmanager
async def controller(folder, mqtt, config=None):
    home = Home(folder / "home")
    async with (
        serve(home, read_config(config or {}), Listen(port=0), mqtt=mqtt) as (running, url),
        Client(url, home.token("operator")) as client,
    ):
        yield Rig(running, client, home.mqtt_url.read_text().strip() if mqtt == "embedded" else mqtt)


class Peer:
    def __init__(self, client):
        self.client, self.heard, self.latest = client, [], {}

    def __getitem__(self, topic):
        """What was last said there, or None if that was to clear it."""
        return json.loads(self.latest[topic].payload) if topic in self.latest else None

    def properties(self, topic):
        return dict(self.latest[topic].properties.UserProperty) if topic in self.latest else {}

    async def sees(self, topic, **fields):
        await until(lambda: self[topic] and fields.items() <= self[topic].items())
        return self[topic]

    async def send(self, topic, payload, retain=False):
        payload = payload if isinstance(payload, bytes) else json.dumps(payload)
        await self.client.publish(topic, payload, qos=1, retain=retain)

    async def listen(self):
        with suppress(aiomqtt.MqttError):
            async for message in self.client.messages:
                self.heard.append(message)
                self.latest[message.topic.value] = message
                if not message.payload:
                    del self.latest[message.topic.value]


@asynccontextmanager
async def peer(url, *filters, v5=False, **options):
    parts = urlsplit(url)
    login = {"username": parts.username, "password": unquote(parts.password)} if parts.password else {}
    protocol = aiomqtt.ProtocolVersion.V5 if v5 else aiomqtt.ProtocolVersion.V311
    options = {"protocol": protocol, "timeout": 30, **login, **options}
    async with aiomqtt.Client(parts.hostname, parts.port, **options) as client, task_group() as group:
        await client.subscribe([(each, 1) for each in filters or ["#"]])
        found = Peer(client)
        listening = group.create_task(found.listen())
        yield found
        listening.cancel()


@asynccontextmanager
async def connected(folder, mqtt, config=None, *filters, **options):
    """Both, once the feed is up."""
    async with controller(folder, mqtt, config) as rig, peer(rig.url, *filters, **options) as other:
        await other.sees(f"{P}/status", online=True)
        yield rig, other
