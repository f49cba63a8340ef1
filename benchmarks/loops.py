"""What the loop detector costs for each move: `python -m benchmarks.loops`."""

import gc
import json
import random
import time
import tracemalloc
from collections.abc import Callable

from tallyward._json import MIB
from tallyward._loops import Detector, Move, Thresholds

MOVES = 10_000
SAMPLE = 100
"""Moves that are timed together."""
TRIES = 10
"""Samples at each point. The best one counts, since other processes only ever add time."""

_WORDS = ["".join(random.Random(seed).choices("abcdefghijklmnop", k=3 + seed % 6)) for seed in range(5000)]
_ASCII = " ".join(random.Random(0).choices(_WORDS, k=MIB // 6))[:MIB]
_CHINESE = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x5E00), k=MIB // 3)))


def prose(seed: int, words: int, vocabulary: int) -> str:
    return " ".join(random.Random(seed).choices(_WORDS[:vocabulary], k=words))


def inside(text: str, turn: int) -> str:
    middle = len(text) // 2
    return f"{text[:middle]}{turn}{text[middle:]}"


def tool(input: str, result: str) -> Move:
    return Move("clerk", None, "look", input, result)


WORKLOADS: dict[str, Callable[[int], Move]] = {
    "batch of ids": lambda n: tool(json.dumps({"id": n}), '"ok"'),
    "cycle of 8": lambda n: tool(json.dumps({"id": n % 8}), '"ok"'),
    "reworded searches": lambda n: tool(prose(n, 6, 10), prose(n, 80, 100)),
    "reworded messages": lambda n: Move("ab"[n % 2], "ba"[n % 2], None, prose(n, 80, 100), ""),
    "1 MiB results, new": lambda n: tool(json.dumps({"page": n}), inside(_ASCII, n)),
    "1 MiB results, repeated": lambda n: tool("{}", _ASCII),
    "1 MiB results, reworded": lambda n: tool(prose(n, 6, 10), inside(_ASCII, n)),
    "1 MiB results, Chinese": lambda n: tool(json.dumps({"page": n}), inside(_CHINESE, n)),
}


def microseconds(workload: Callable[[int], Move]) -> tuple[float, float]:
    """The mean time of a move, early and late."""

    def mean(detector: Detector, first: int) -> float:
        spent = 0.0
        for turn in range(first, first + SAMPLE):
            move = workload(turn)
            start = time.perf_counter()
            detector.feed(move)
            spent += time.perf_counter() - start
        return spent / SAMPLE * 1e6

    early = [mean(Detector(Thresholds()), 0) for _ in range(TRIES)]
    detector = Detector(Thresholds())
    late = [mean(detector, first) for first in range(0, MOVES, SAMPLE)][-TRIES:]
    return min(early), min(late)


def kibibytes(workload: Callable[[int], Move]) -> tuple[float, float]:
    """What the detector holds, early and late."""
    tracemalloc.start()
    detector, held = Detector(Thresholds()), []
    for turn in range(MOVES):
        detector.feed(workload(turn))
        if turn + 1 in (SAMPLE, MOVES):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0] / 1024)
    tracemalloc.stop()
    return held[0], held[1]


def short_task() -> float:
    """Microseconds to make a detector and feed it two moves."""
    thresholds, moves = Thresholds(), [WORKLOADS["batch of ids"](turn) for turn in range(2)]
    start = time.perf_counter()
    for _ in range(MOVES):
        detector = Detector(thresholds)
        for move in moves:
            detector.feed(move)
    return (time.perf_counter() - start) / MOVES * 1e6


def main() -> None:
    heads = [f"{unit} at {moves}" for unit in ("µs", "KiB") for moves in (SAMPLE, MOVES)]
    print(f"{'':24}", *(f"{head:>13}" for head in heads))
    for name, workload in WORKLOADS.items():
        figures = (*microseconds(workload), *kibibytes(workload))
        print(f"{name:24}", *(f"{figure:13.0f}" for figure in figures), flush=True)
    print(f"A new detector and its first two moves: {short_task():.1f} µs")


if __name__ == "__main__":
    main()
