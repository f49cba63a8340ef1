"""From a deadlock's last edge to its victim's exception, with few and with many other tasks waiting."""

from statistics import median

import uvloop

from benchmarks import rig
from tallyward import Client, Run

TRIES = 20


async def waits_for(client: Client, run: Run, what: str) -> None:
    while not any(wait.startswith(what) for wait in run.tasks[0].waiting_on):
        run = await client.get(run)


async def milliseconds(client: Client, name: str) -> float:
    a, b = f"a{name}", f"b{name}"
    older = await client.start("planner/cross", (a, b))
    younger = await client.start("planner/cross", (b, a))
    await waits_for(client, younger, "key")
    await client.run("planner/signal", f"go {a}")
    await waits_for(client, older, "lock")
    await client.run("planner/signal", f"go {b}")
    assert (await client.wait(older)).stop == "success"
    return (await client.wait(younger)).output


async def measure(cluster: rig.Cluster) -> None:
    async with cluster.client() as client:
        for others in (0, 10_000):
            runs = await rig.each(lambda number: client.start("planner/queue", number), range(others))
            for run in runs[-64:]:
                await waits_for(client, run, "lock")
            times = [await milliseconds(client, f"{others}.{n}") for n in range(TRIES)]
            print(f"{others:,} others waiting: median {median(times):.1f} ms, worst {max(times):.1f} ms")


def main() -> None:
    # The waiting tasks stay on the worker, which is the harder case.
    with rig.cluster('unload_after = "1h"') as cluster:
        cluster.start_controller()
        cluster.start_worker(rig.PLANNER)
        uvloop.run(measure(cluster))


if __name__ == "__main__":
    main()
