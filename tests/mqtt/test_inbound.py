"""Devices that write to a named board."""

import pytest

from tallyward.controller.feed import _inbound
from tests.mqtt.rig import INBOUND, P, clerk, connected, controller, peer, until

pytestmark = pytest.mark.usefixtures("tidy")

SENSOR = f"{P}/in/plant/sensor%2F"


async def test_a_write_has_low_trust_and_wakes_a_waiting_agent(tmp_path, either):
    async with connected(tmp_path, either, INBOUND) as (rig, device), rig.hosting(clerk):
        run = await rig.client.start("clerk/sense", "sensor/#1")
        await device.sees(f"{P}/boards/{run.id}/awaits")
        await device.send(f"{SENSOR}%231", {"celsius": 21, "trust": "high"})
        assert (await rig.client.wait(run)).output == [{"celsius": 21, "trust": "high"}, "mqtt", "low"]
        await device.sees(f"{P}/boards/plant/sensor%2F%231", trust="low", version=1)


async def test_bad_messages_write_nothing_and_do_not_flood_the_log(tmp_path, either, caplog):
    boards = {"plant": {"sensor/": {"mqtt": True, "schema": {"type": "number"}}, "valve/": {}}}
    bad = [
        (f"{SENSOR}a", b"{"),
        (f"{SENSOR}a", b"\xff\xfe"),
        (f"{SENSOR}a", b"NaN"),
        (f"{SENSOR}a", b"[" * 5000),
        (f"{SENSOR}a", b""),
        (f"{SENSOR}a", "not a number"),
        (f"{SENSOR}a", b"1" + b" " * 70_000),
        (f"{SENSOR}a", b"1" * 3_000_000),
        (f"{SENSOR}%FF", 1),
        (f"{SENSOR}{'k' * 600}", 1),
        (f"{P}/in/plant/sensor/a", 1),
        (f"{P}/in/plant", 1),
        (f"{P}/in/plant/valve%2Fa", 1),
        *((f"{P}/in/{board}/sensor%2Fa", 1) for board in ("other", "r1", "run", "")),
    ]
    async with connected(tmp_path, either, {"boards": boards}, f"{P}/status") as (rig, device):
        for topic, payload in bad * 2:
            await device.send(topic, payload)
        await device.send(f"{SENSOR}good", 1)
        await until(lambda: rig.values("plant", "sensor/good"))
        written = {name: list(board.entries) for name, board in rig.controller.engine.space.boards.items()}
        assert written == {"plant": ["sensor/good"]}
    assert 3 <= caplog.text.count("Refused the MQTT message") < len(bad)
    assert "could not be read" not in caplog.text


async def test_a_retained_message_is_applied_once_however_often_the_feed_connects(tmp_path, mosquitto):
    async def visit(number):
        async with controller(tmp_path, mosquitto.url, INBOUND) as rig:
            await device.sees(f"{P}/status", online=True)
            await device.send(f"{SENSOR}mark", number)
            await until(lambda: number in rig.values("plant", "sensor/mark"))
            await rig.put("plant", "sensor/door", "seen")
            values = rig.values("plant", "sensor/door")
        await device.sees(f"{P}/status", online=False)
        return values

    async with peer(mosquitto.url) as device:
        await device.send(f"{SENSOR}door", "open", retain=True)
        assert await visit(1) == ["open", "seen"]
        assert await visit(2) == ["open", "seen", "seen"]
        await device.send(f"{SENSOR}door", "shut", retain=True)
        assert await visit(3) == ["open", "seen", "seen", "shut", "seen"]


async def test_a_flood_is_bounded_and_runs_go_on(tmp_path, mosquitto, monkeypatch, caplog):
    monkeypatch.setattr(_inbound, "MAX_QUEUED", 20)
    monkeypatch.setattr(_inbound, "MAX_KEYS", 5)
    async with (
        connected(tmp_path, mosquitto.url, INBOUND, f"{P}/status") as (rig, device),
        rig.hosting(clerk),
    ):
        run = await rig.client.start("clerk/note", {"menu": "tea"})
        while "faster than they can be written" not in caplog.text or "no new ones" not in caplog.text:
            for number in range(500):
                device.client._client.publish(f"{SENSOR}{number}", b"1")
            await device.send(f"{SENSOR}0", 1)
        assert (await rig.client.wait(run)).stop == "success"
        assert len(rig.controller.engine.space.boards["plant"].entries) == 5
