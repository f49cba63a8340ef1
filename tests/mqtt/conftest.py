import asyncio
import gc

import pytest

from tests.mqtt.brokers import Mosquitto


@pytest.fixture
def stopped_mosquitto(tmp_path):
    broker = Mosquitto(tmp_path / "mosquitto")
    yield broker
    broker.kill()


@pytest.fixture
def mosquitto(stopped_mosquitto):
    return stopped_mosquitto.start()


@pytest.fixture(params=["embedded", "mosquitto"])
def either(request):
    """A value for `--mqtt`."""
    return "embedded" if request.param == "embedded" else request.getfixturevalue("mosquitto").url


@pytest.fixture
async def tidy(caplog):
    """No task outlives the test, and none died unheard."""
    yield
    await asyncio.sleep(0)
    gc.collect(1)
    ours = [task for task in asyncio.all_tasks() if "tallyward/controller/feed" in repr(task)]
    faults = [
        each.getMessage() for each in caplog.get_records("call") if each.exc_info or each.name == "asyncio"
    ]
    assert (ours, faults) == ([], [])
