"""What loop detection costs for each step, inside the kernel, early and late in a task."""

import gc
import json
import random
import time
import tracemalloc
from collections.abc import Callable
from statistics import median
from unittest import mock

from tallyward import Risk, Trust
from tallyward._config import Ladder
from tallyward._json import MIB
from tallyward.controller.kernel import apply, decide, moves
from tallyward.controller.kernel import commands as cmd
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.events import Terms
from tallyward.controller.kernel.state import Call, Space

STEPS, SAMPLE = 10_000, 100

_WORDS = ["".join(random.Random(seed).choices("abcdefghijklmnop", k=3 + seed % 6)) for seed in range(5000)]
_ASCII = " ".join(random.Random(0).choices(_WORDS, k=MIB // 6))[:MIB]
_CHINESE = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x5E00), k=MIB // 3)))

Workload = Callable[[int], tuple[object, str]]
"""From a step's number to its argument and its result."""


def prose(seed: int, words: int, vocabulary: int) -> str:
    return " ".join(random.Random(seed).choices(_WORDS[:vocabulary], k=words))


def inside(text: str, turn: int) -> str:
    middle = len(text) // 2
    return f"{text[:middle]}{turn}{text[middle:]}"


WORKLOADS: dict[str, Workload] = {
    "batch of ids": lambda n: (n, "ok"),
    "cycle of 8": lambda n: (n % 8, "ok"),
    "reworded searches": lambda n: (prose(n, 6, 10), prose(n, 80, 100)),
    "1 MiB results, new": lambda n: (n, inside(_ASCII, n)),
    "1 MiB results, repeated": lambda n: (None, _ASCII),
    "1 MiB results, reworded": lambda n: (prose(n, 6, 10), inside(_ASCII, n)),
    "1 MiB results, Chinese": lambda n: (n, inside(_CHINESE, n)),
}


class Task:
    """One task in a real kernel, which warns it and never stops it."""

    def __init__(self, workload: Workload) -> None:
        ladder = Ladder(then="warn")
        self._workload, self._space, self._steps = workload, Space(ladder=lambda agent: ladder), 0
        self._submit(
            cmd.Start("r1", rq.Order("clerk", "work", "null", ""), Terms("", "autonomous", "fail", 1))
        )
        self._submit(cmd.Deliver("r1.t1", "worker", "1"))

    def step(self, times: int) -> None:
        for number in range(self._steps, self._steps + times):
            argument, result = self._workload(number)
            tool = rq.UseTool("look", json.dumps({"for": argument}), Risk.READ, 60, Trust.HIGH)
            self._submit(cmd.MakeCall("r1.t1", 1, str(number), tool))
            self._submit(cmd.Report("r1.t1", str(number), 1, f'"{result}"'))
            # The record is kept for replay. Without it, all that still grows is loop detection's.
            task = self._space.tasks["r1.t1"]
            task.calls.clear()
            task.outcomes.clear()
        self._steps += times

    def _submit(self, command: cmd.Command) -> None:
        for event in decide(self._space, command, 0):
            apply(self._space, event, 0)


def microseconds(workload: Workload) -> tuple[float, float]:
    observe, times = moves.observe, []

    def timed(space: Space, call: Call) -> None:
        began = time.perf_counter()
        observe(space, call)
        times.append((time.perf_counter() - began) * 1e6)

    with mock.patch.object(moves, "observe", timed):
        Task(workload).step(STEPS + SAMPLE)
    return median(times[SAMPLE : 2 * SAMPLE]), median(times[STEPS:])


def kibibytes(workload: Workload) -> list[float]:
    tracemalloc.start()
    task, held = Task(workload), []
    for times in (SAMPLE, 1000 - SAMPLE, STEPS - 1000):
        task.step(times)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0] / 1024)
    tracemalloc.stop()
    return held


def main() -> None:
    heads = ["µs at 100", "µs at 10,000", "KiB at 100", "KiB at 1,000", "KiB at 10,000"]
    print(f"{'':24}", *(f"{head:>13}" for head in heads))
    for name, workload in WORKLOADS.items():
        figures = (*microseconds(workload), *kibibytes(workload))
        print(f"{name:24}", *(f"{figure:13.0f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
