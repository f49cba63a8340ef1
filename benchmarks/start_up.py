"""How long the commands take, and what an idle controller weighs."""

import time
from statistics import median

from benchmarks import rig


def seconds(cluster: rig.Cluster, *command: str) -> float:
    began = time.perf_counter()
    cluster.cli(*command).check_returncode()
    return time.perf_counter() - began


def main() -> None:
    with rig.cluster() as cluster:
        for command in ("--help", "demo"):
            print(f"tallyward {command}: {median(seconds(cluster, command) for _ in range(5)):.2f} s")
        controller = cluster.start_controller()
        cluster.start_worker(rig.PLANNER)
        print(f"An idle controller: {rig.mebibytes(controller):.0f} MiB")


if __name__ == "__main__":
    main()
