"""Cards announced and discovered by the A2A-over-MQTT profile."""

import pytest

from tallyward import Agent, Context, NoAgent
from tallyward.controller import _registry
from tests.mqtt.rig import A2A, WORKER_ADDRESS, P, clerk, connected, controller, peer, until

pytestmark = pytest.mark.usefixtures("tidy")


def card(name, version="1"):
    skills = [{"id": "forecast", "description": "Forecasts rain."}]
    return {"name": name, "version": version, "url": "https://weather.test/a2a", "skills": skills}


async def test_a_card_is_announced_under_its_own_client_id_without_the_workers_address(tmp_path, mosquitto):
    odd = Agent("Hôtel 1.0+#", "Has an awkward name.")

    @odd.skill
    async def book(ctx: Context, room: int) -> None: ...

    source = f"{P}/H.C3.B4tel.201.2E0.2B.23"
    topic = f"{A2A}/{source}"
    async with connected(tmp_path, mosquitto.url, {}, "#", f"{A2A}/#", v5=True) as (rig, other):
        async with rig.hosting(odd):
            await other.sees(topic, name="Hôtel 1.0+#")
            assert other.properties(topic) == {"a2a-status": "online", "a2a-status-source": "agent"}
            assert f" as {source} (p5" in mosquitto.log
        await until(
            lambda: other.properties(topic) == {"a2a-status": "offline", "a2a-status-source": "agent"}
        )
        assert not rig.controller.registry.waiting
        await until(lambda: not rig.controller._fleet.links)
        await rig.controller.operations.remove_agent(odd.name)
        await until(lambda: not other[topic])
    assert not any(WORKER_ADDRESS.encode() in each.payload for each in other.heard)


async def test_a_card_waits_until_admitted_and_then_stays_its_sources(tmp_path, mosquitto):
    topic = f"{A2A}/acme/ops/weather"
    async with peer(mosquitto.url, v5=True) as other:
        await other.send(topic, card("weather"), retain=True)
        async with controller(tmp_path, mosquitto.url) as rig:
            operations = rig.controller.operations
            await until(lambda: rig.controller.registry.waiting)
            (shown,) = await operations.agents()
            assert (shown.name, shown.waiting, shown.source) == ("weather", True, "mqtt:acme/ops/weather")
            assert operations.find("rain", []) == []
            with pytest.raises(NoAgent, match="not been admitted"):
                await rig.client.run("weather/forecast")
            assert not (await operations.admit_agent("weather")).waiting
            assert [match.agent for match in operations.find("rain", [])] == ["weather"]
        await other.send(topic, card("weather", "2"), retain=True)
        async with controller(tmp_path, mosquitto.url) as rig:
            registry = rig.controller.registry
            await until(lambda: registry.agents["weather"].card.version == "2")
            await other.send(topic, card("renamed"), retain=True)
            await until(lambda: (list(registry.agents), list(registry.waiting)) == ([], ["renamed"]))
            await other.send(topic, b"", retain=True)
            await until(lambda: not registry.waiting)


async def test_a_rule_admits_but_no_card_takes_anothers_name(tmp_path, mosquitto, monkeypatch):
    monkeypatch.setattr(_registry, "MAX_WAITING", 3)
    config = {"mqtt": {"admit": ["acme/ops/*"]}, "agents": {"later": {"app": "shop:later"}}}
    async with connected(tmp_path, mosquitto.url, config, v5=True) as (rig, other), rig.hosting(clerk):
        registry = rig.controller.registry
        await rig.controller.operations.add_agent(
            '{"name": "added", "url": "https://a.test"}', "A card", None
        )
        await other.send(f"{A2A}/acme/ops/weather", card("weather"))
        for number in range(6):
            await other.send(f"{A2A}/acme/labs/n{number}", card(f"n{number}"))
        for name in ("clerk", "added", "weather", "n0", "later"):
            await other.send(f"{A2A}/acme/ops/as-{name}", card(name, "fake"))
        for junk in (b"[]", b"{", b"\xff", b'{"name": 1}'):
            await other.send(f"{A2A}/acme/ops/junk", junk)
        await other.send(f"{A2A}/acme/ops/a b", card("spaced"))
        await other.send(f"{A2A}/acme/ops/last", card("last"))
        await until(lambda: "last" in registry.agents)
        assert sorted(registry.agents) == ["added", "clerk", "last", "weather"]
        assert sorted(registry.waiting) == ["n0", "n1", "n2"]
        assert "fake" not in [agent.card.version for agent in (registry.agents | registry.waiting).values()]
        assert registry.agents["clerk"].native
