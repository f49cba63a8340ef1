"""What the benchmarks share."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from subprocess import Popen
from typing import TypeVar

import psutil

from tests.processes.cluster import Cluster

T = TypeVar("T")

PLANNER = "benchmarks.agents:planner"


@contextmanager
def cluster(config: str = "") -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="tallyward-bench-") as folder, Cluster(folder, config) as running:
        yield running


async def each(work: Callable[[int], Awaitable[T]], numbers: Iterable[int], at_once: int = 64) -> list[T]:
    results, waiting = [], iter(numbers)

    async def lane() -> None:
        for number in waiting:
            results.append(await work(number))

    await asyncio.gather(*(lane() for _ in range(at_once)))
    return results


def mebibytes(process: Popen[bytes]) -> float:
    return psutil.Process(process.pid).memory_info().rss / 2**20
