"""Through real `tallyward` processes."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mqtt.rig import A2A, P, peer, until
from tests.processes.cluster import PATIENCE, Cluster, kill

CONFIG = """
[agents.clerk]
app = "tests.mqtt.rig:clerk"

[boards.plant.""]
mqtt = true
"""


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "project", CONFIG) as cluster:
        yield cluster


async def test_an_operator_admits_a_card_and_a_killed_controller_leaves_its_wills(cluster, mosquitto):
    up = cluster.up("--mqtt", mosquitto.url)
    async with peer(mosquitto.url, "#", f"{A2A}/#", v5=True) as other:
        await other.sees(f"{P}/status", online=True)
        await other.sees(f"{A2A}/{P}/clerk")
        await other.send(f"{A2A}/acme/ops/weather", {"name": "weather", "skills": ["forecast"]}, retain=True)
        # Messages are handled in order, so the card has been read once this has.
        await other.send(f"{P}/in/plant/door", "open")
        await other.sees(f"{P}/boards/plant/door")
        assert "waiting, from mqtt:acme/ops/weather" in cluster.cli("agents", "list").stdout
        assert json.loads(cluster.cli("agents", "admit", "weather", "--json").stdout)["waiting"] is False
        kill(up)
        await other.sees(f"{P}/status", online=False)
        will = {"a2a-status": "offline", "a2a-status-source": "lwt"}
        await until(lambda: other.properties(f"{A2A}/{P}/clerk") == will)


@pytest.mark.parametrize("tls", [False, True], ids=["connected", "in the TLS handshake"])
async def test_a_stalled_broker_does_not_hold_up_the_exit(cluster, stopped_mosquitto, tls):
    broker = stopped_mosquitto
    # With these timeouts, whatever waited for the broker would outlast the test.
    patient = "from tallyward.controller.feed import _client as c; c.HANDSHAKE = c.TIMEOUT = 1000"
    cluster.command = [sys.executable, "-c", f"{patient}; from tallyward.cli import main; main()"]
    if tls:
        broker.require_tls()
        broker.start().stall()
        controller = cluster.start_controller("--mqtt", broker.url)
    else:
        controller = cluster.start_controller("--mqtt", broker.start().url)
        async with peer(broker.url) as other:
            await other.sees(f"{P}/status", online=True)
        broker.stall()
    controller.send_signal(signal.SIGTERM)
    assert controller.wait(PATIENCE) == 0
    assert "Traceback" not in cluster.log(controller)


async def test_the_embedded_broker_dies_with_its_controller(cluster):
    controller = cluster.start_controller("--mqtt", "embedded")
    async with peer((cluster.home / "mqtt-url").read_text().strip()) as other:
        await other.sees(f"{P}/status", online=True)
    kill(controller)
    await until(lambda: cluster.processes() == [])


async def test_the_demo_says_where_to_subscribe(cluster):
    demo = cluster.spawn("demo", "--mqtt", "embedded")
    hint = await until(lambda: re.search(r'-L "\$\(cat (.+)\)/(.+)"', cluster.log(demo)))
    url = (await asyncio.to_thread(Path(hint[1]).read_text)).strip()
    async with peer(url, hint[2]) as other:
        await other.sees("tallyward/demo/agents/planner/card")
        await until(lambda: demo.poll() is not None)
    assert (demo.returncode, cluster.processes()) == (0, [])
    assert "Traceback" not in cluster.log(demo)


def test_no_mqtt_library_is_loaded_unless_asked_for():
    code = "import sys, tallyward.cli._demo; print(*{'aiomqtt', 'amqtt', 'paho'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
