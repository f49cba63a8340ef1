"""Simulate many seeds, or tell the story of one: python -m tests.simulation --help"""

import argparse
import gc
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial

from tests.simulation.loop import EPOCH
from tests.simulation.sabotage import BREAKS
from tests.simulation.world import simulate


def outcome(broken, seed):
    with BREAKS[broken] if broken else nullcontext():
        weather, _ = simulate(seed)
    return seed, weather.counts, weather.violations


def tell(broken, seed):
    with BREAKS[broken] if broken else nullcontext():
        weather, entries = simulate(seed)
    for _, at, events in sorted(entries, key=lambda entry: entry.at):
        for event in events:
            print(f"{at - EPOCH:9.3f} {event}")
    print(*weather.violations, sep="\n")
    return bool(weather.violations)


def sweep(broken, seeds, jobs):
    began, totals, failed = time.monotonic(), Counter(), 0
    with ProcessPoolExecutor(jobs) as pool:
        for seed, counts, violations in pool.map(partial(outcome, broken), seeds, chunksize=50):
            totals += counts
            failed += bool(violations)
            if violations and failed <= 20:
                print(f"--seed {seed}: {violations[0]}", flush=True)
    print(*(f"{number:>12,} {name}" for name, number in sorted(totals.items())), sep="\n")
    print(f"{failed:,} of {len(seeds):,} seeds failed, in {time.monotonic() - began:.0f} s.")
    return bool(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    parser.add_argument("--seed", type=int, help="print the journal of this one")
    parser.add_argument("--break", dest="broken", choices=BREAKS, help="a rule to break on purpose")
    flags = parser.parse_args()
    gc.freeze()
    gc.set_threshold(50_000)
    if flags.seed is not None:
        sys.exit(tell(flags.broken, flags.seed))
    sys.exit(sweep(flags.broken, range(flags.first, flags.first + flags.seeds), flags.jobs))
