"""The broker is absent, killed or stalled."""

import json

import psutil
import pytest

from tallyward.controller.feed import _client, _events
from tallyward.controller.feed._complaints import Complaints
from tallyward.controller.feed._outbox import Outbox
from tests.mqtt.rig import A2A, INBOUND, P, clerk, connected, controller, peer, until

pytestmark = pytest.mark.usefixtures("tidy")


async def test_runs_need_no_broker_and_it_is_told_everything_each_time_it_comes(tmp_path, stopped_mosquitto):
    broker = stopped_mosquitto
    async with controller(tmp_path, broker.url, INBOUND) as rig, rig.hosting(clerk):
        await rig.put("prices", "rice", 7)
        for visit in (1, 2):
            assert (await rig.client.run("clerk/note", {"menu": "tea"})).stop == "success"
            await rig.put("prices", "tea", visit)
            async with peer(broker.start().url, f"{P}/status", f"{P}/boards/#", f"{A2A}/#") as other:
                await other.sees(f"{P}/boards/prices/tea", version=visit)
                await other.sees(f"{P}/boards/prices/rice", version=1)
                await other.sees(f"{A2A}/{P}/clerk")
                await other.send(f"{P}/in/plant/sensor%2Fa", visit)
                await other.sees(f"{P}/boards/plant/sensor%2Fa", value=visit)
                assert not any("/boards/r" in topic for topic in other.latest)
            broker.kill()


async def test_subscribers_converge_after_a_stall(tmp_path, mosquitto, monkeypatch, caplog):
    config = {"mqtt": {"events": True}}
    async with connected(tmp_path, mosquitto.url, config) as (rig, other), rig.hosting(clerk):
        run = await rig.client.start("clerk/sense", "door")
        await other.sees(f"{P}/boards/{run.id}/awaits")
        mosquitto.stall()
        with monkeypatch.context() as impatient:
            impatient.setattr(_client, "TIMEOUT", 0.1)
            for number in range(100):
                await rig.put("plant", "door", number)
            assert (await rig.client.wait(run)).stop == "success"
            await until(lambda: "it does not answer" in caplog.text)
        mosquitto.resume()
        await other.sees(f"{P}/boards/plant/door", version=100)
        await other.sees(f"{P}/runs/{run.id}/events", kind="task_ended")
        await other.sees(f"{P}/status", online=True)
        await until(lambda: not other[f"{P}/boards/{run.id}/awaits"])
        assert sum(each.topic.value.endswith("/door") for each in other.heard) < 5


async def test_the_events_of_only_so_many_runs_wait(tmp_path, stopped_mosquitto, monkeypatch):
    monkeypatch.setattr(_events, "MAX_RUNS", 2)
    stopped_mosquitto.start()
    async with peer(stopped_mosquitto.url, f"{P}/runs/#") as other:
        stopped_mosquitto.stall()
        async with (
            controller(tmp_path, stopped_mosquitto.url, {"mqtt": {"events": True}}) as rig,
            rig.hosting(clerk),
        ):
            for _ in range(4):
                await rig.client.run("clerk/note", {})
            stopped_mosquitto.resume()
            await other.sees(f"{P}/runs/r4/events", kind="task_ended")
    assert {each.topic.value.split("/")[3] for each in other.heard} == {"r3", "r4"}


async def test_what_came_and_went_unseen_leaves_nothing_to_send():
    outbox = Outbox(Complaints())
    for number in range(1000):
        outbox.retain("lasting", json.dumps(number))
        outbox.retain(f"passing/{number}", "1")
        outbox.clear(f"passing/{number}")
    assert (outbox.wanted, list(outbox._due)) == ({"lasting": "999"}, ["lasting"])


async def test_the_embedded_broker_comes_back_at_the_same_address(tmp_path):
    def brokers():
        children = (each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE)
        return [each for each in children if any("feed._amqtt" in word for word in each.cmdline())]

    async with controller(tmp_path, "embedded") as rig:
        await rig.put("prices", "tea", 1)
        async with peer(rig.url) as other:
            await other.sees(f"{P}/boards/prices/tea")
        (broker,) = brokers()
        broker.kill()
        await until(lambda: not broker.is_running())
        async with peer(rig.url) as other:
            await other.sees(f"{P}/boards/prices/tea")
    assert brokers() == []
