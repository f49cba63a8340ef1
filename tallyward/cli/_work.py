"""The `worker` command."""

import gc
from contextlib import suppress

from tallyward._errors import InvalidInput, TallywardError
from tallyward._tasks import race
from tallyward.cli._arguments import check_host
from tallyward.cli._process import Exit, StopSignals, out_json, say
from tallyward.cli._supervisor import Lifeline
from tallyward.workers._grpc import serve
from tallyward.workers._loading import load_agent


async def worker(apps: list[str], host: str, insecure: bool, as_json: bool) -> Exit:
    lifeline = Lifeline.inherited()
    try:
        await _work(apps, host, insecure, as_json, lifeline)
    except TallywardError as error:
        if not lifeline:
            raise
        with suppress(OSError):
            lifeline.failed(error)
        return Exit.BAD_INPUT
    return Exit.DONE


async def _work(apps: list[str], host: str, insecure: bool, as_json: bool, lifeline: Lifeline | None) -> None:
    check_host(host, insecure)
    if host in ("0.0.0.0", "::"):
        raise InvalidInput(f"The controller cannot call {host}. Give --host this machine's own address.")
    agents = [load_agent(app) for app in apps]
    names = [agent.name for agent in agents]
    async with serve(agents, host) as running:
        signals = StopSignals()
        gc.freeze()
        if lifeline:
            lifeline.ready(names)
        elif as_json:
            out_json({"agents": names})
        else:
            say(f"The worker is ready with {', '.join(names)}. Ctrl-C stops it.")
        await signals.asked.wait()
        await race(running.drain(signals.patience), signals.insisted.wait())
