"""Keeping the embedded broker running.

It gets a process of its own. amqtt bounds none of its queues, so inside the controller a flood or a slow
subscriber would take the memory and the time of runs.
"""

import asyncio
import logging
import secrets
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from typing import NoReturn

from tallyward._addresses import LOOPBACK, bind
from tallyward._errors import InvalidInput
from tallyward._home import Home
from tallyward._tasks import task_group
from tallyward.controller.feed._broker import Broker

log = logging.getLogger(__name__)

_USER = "tallyward"
_RESTART_PAUSE = 1.0
_GRACE = 0.5


@asynccontextmanager
async def embedded_broker(home: Home) -> AsyncIterator[Broker]:
    if not find_spec("amqtt"):
        raise InvalidInput(
            "The embedded MQTT broker is not installed.",
            suggestion="Install it (`pip install '.[broker]'` in a clone), or give --mqtt a broker's URL.",
        )
    # The socket is ours, so clients may connect before the broker is up, and a restart keeps the port.
    with bind(LOOPBACK, 0, "--mqtt") as listener:
        port, password = listener.getsockname()[1], secrets.token_urlsafe(24)
        await asyncio.to_thread(home.leave_mqtt_url, f"mqtt://{_USER}:{password}@{LOOPBACK}:{port}")
        async with task_group() as group:
            keeper = group.create_task(_keep_running(listener, f"{_USER}:{password}"))
            try:
                yield Broker(LOOPBACK, port, _USER, password, embedded=True)
            finally:
                keeper.cancel()
                await asyncio.to_thread(home.leave_mqtt_url, None)


async def _keep_running(listener: socket.socket, credential: str) -> NoReturn:
    while True:
        try:
            log.warning("The embedded MQTT broker exited with %s.", await _run(listener, credential))
        except OSError as error:
            log.warning("Cannot start the embedded MQTT broker: %s.", error.strerror)
        await asyncio.sleep(_RESTART_PAUSE)


async def _run(listener: socket.socket, credential: str) -> int:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}._amqtt", str(listener.fileno())),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        # Out of Ctrl-C's reach, so that it is there for the controller's last words.
        start_new_session=True,
    )
    assert process.stdin
    try:
        process.stdin.write(f"{credential}\n".encode())
        return await process.wait()
    finally:
        process.stdin.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                await process.wait()
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
