"""A planner fans out to three workers that do nothing, 64 runs at once, beside the same in bare gRPC."""

import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from statistics import median

import psutil
import uvloop

from benchmarks import bare, rig
from benchmarks.agents import LEAVES

ROUNDS, RUNS = 5, 1500

Call = Callable[[int], Awaitable[int]]


def start_bare(stack: ExitStack, *leaves: str) -> str:
    process = subprocess.Popen(
        [sys.executable, "-m", bare.__name__, *leaves], stdout=subprocess.PIPE, text=True
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process.stdout.readline().strip()


def cpu_seconds() -> float:
    us = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (us, *us.children()))


async def measure(call: Call, runs: int, at_once: int) -> tuple[float, float]:
    """Runs in a second, and milliseconds of CPU for each over all processes."""
    began, cpu = time.perf_counter(), cpu_seconds()
    results = await rig.each(call, range(runs), at_once)
    assert sorted(results) == [3 * number for number in range(runs)]
    return runs / (time.perf_counter() - began), (cpu_seconds() - cpu) / runs * 1000


async def compare(cluster: rig.Cluster, bare_planner: str) -> None:
    async with cluster.client() as client:

        async def run(number: int) -> int:
            return (await client.run("planner/fan_out", number)).output

        calls = {"Tallyward": run, "bare gRPC": bare.caller(bare_planner)}
        rounds = [
            {name: await measure(call, RUNS, 64) for name, call in calls.items()} for _ in range(ROUNDS + 1)
        ]
        del rounds[0]  # Warming up.
        for name, call in calls.items():
            rate, cpu = map(median, zip(*(each[name] for each in rounds), strict=True))
            alone, _ = await measure(call, 200, 1)
            print(f"{name}: {rate:.0f} runs/s, {cpu:.2f} ms of CPU each; {1000 / alone:.1f} ms alone")
    ratios = [each["Tallyward"][0] / each["bare gRPC"][0] for each in rounds]
    print(f"Ratio of the rates: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f} by round)")


def main() -> None:
    with rig.cluster() as cluster, ExitStack() as stack:
        cluster.start_controller()
        for name in ("planner", *LEAVES):
            cluster.start_worker(f"benchmarks.agents:{name}")
        uvloop.run(compare(cluster, start_bare(stack, *(start_bare(stack) for _ in LEAVES))))


if __name__ == "__main__":
    main()
