"""The commands that run a controller, or look after its journal."""

import asyncio
import gc
import shlex
from pathlib import Path

from tallyward._config import FILE_NAME, Config, load_config
from tallyward._errors import InvalidInput
from tallyward._home import Home
from tallyward._tasks import race
from tallyward.cli._arguments import check_host
from tallyward.cli._process import StopSignals, out, out_json, say
from tallyward.cli._supervisor import supervise
from tallyward.controller import store
from tallyward.controller._server import Listen, serve


async def controller(
    host: str,
    port: int | None,
    grpc_port: int,
    url: str | None,
    mqtt: str | None,
    insecure: bool,
    as_json: bool,
) -> None:
    check_host(host, insecure)
    signals, home = StopSignals(), Home()
    config = await asyncio.to_thread(load_config)
    async with serve(home, config, Listen(host, port, grpc_port), _path(url), mqtt) as (running, address):
        say_where_to_subscribe(mqtt, home, config)
        _announce(address, home, [], as_json)
        await signals.asked.wait()
        await race(running.drain(signals.patience), signals.insisted.wait())


async def up(port: int | None, grpc_port: int, url: str | None, mqtt: str | None, as_json: bool) -> None:
    signals, home = StopSignals(), Home()
    if not await asyncio.to_thread(Path(FILE_NAME).exists):
        raise InvalidInput(f"There is no {FILE_NAME} in this folder. `tallyward init` writes one.")
    config = await asyncio.to_thread(load_config)
    apps = [
        (name, agent.app) for name, agent in config.agents.items() if agent.app for _ in range(agent.workers)
    ]
    async with (
        serve(home, config, Listen(port=port, grpc_port=grpc_port), _path(url), mqtt) as (_, address),
        supervise(apps, home, signals),
    ):
        if not signals.asked.is_set():
            say_where_to_subscribe(mqtt, home, config)
            _announce(address, home, list(dict(apps)), as_json)
        await signals.asked.wait()


async def backup(file: Path, url: str | None, as_json: bool) -> None:
    journal = _path(url) or Home().journal
    await asyncio.to_thread(store.backup, journal, file)
    out_json({"journal": str(journal), "backup": str(file)}) if as_json else out(
        f"Copied {journal} to {file}."
    )


def say_where_to_subscribe(mqtt: str | None, home: Home, config: Config) -> None:
    topics = f"{config.mqtt.prefix}/#"
    if mqtt == "embedded":
        url = f"$(cat {shlex.quote(str(home.mqtt_url))})"
        say(f'To follow the MQTT feed: mosquitto_sub -v -L "{url}/{topics}"')
    elif mqtt:
        say(f"To follow the MQTT feed, subscribe to {topics} on your broker.")


def _path(url: str | None) -> Path | None:
    return store.path_of(url) if url else None


def _announce(url: str, home: Home, agents: list[str], as_json: bool) -> None:
    # What was imported lives for good, and the collector need not walk through it again.
    gc.freeze()
    if as_json:
        out_json({"url": url, "home": str(home.path), "agents": agents})
    hosting = f" with {', '.join(agents)}" if agents else ""
    say(f"The controller is ready at {url}{hosting}. Ctrl-C stops it.")
