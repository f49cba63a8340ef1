"""Deadlocks between real worker processes, whose last edges appear after the controller was killed."""

import json

from tests.processes.cluster import Cluster, eventually, kill

AGENTS = "tests.deadlock.agents"


def test_deadlocks_across_processes_are_shown_as_they_form_and_found_after_a_kill(tmp_path):
    def start(target, input, until):
        run = operator.start(target, input)
        waits_for(run, until)
        return run

    def waits_for(run, text):
        eventually(lambda: text in " ".join(operator.get(run).tasks[-1].waiting_on))

    def open_gate(key):
        operator._send(
            dict, "POST", "/board/entry", None, {"board": "gates", "key": key, "value": 1, "by": "ann"}
        )

    with Cluster(tmp_path) as cluster:
        controller, operator = cluster.start_controller(), cluster.operator
        workers = [
            cluster.spawn("worker", f"{AGENTS}:clerk", f"{AGENTS}:{name}") for name in ("flights", "hotels")
        ]
        for worker in workers:
            cluster.ready(worker)
        locks = [start("clerk/cross", plan, "gates") for plan in (("a", "b", "first"), ("b", "a", "last"))]
        slots = [start("flights", "first", "gates"), start("hotels", "last", "gates")]
        key = start("clerk/hope", None, "gates")
        open_gate("first")
        waits_for(locks[0], "lock 'b'")
        waits_for(slots[0], "a slot")

        kill(controller)
        cluster.start_controller()
        text, data = cluster.cli_each(["show", slots[0].id], ["show", locks[0].id, "--json"])
        open_gate("last")
        runs = [operator.wait(run) for run in (*locks, *slots, key)]
        failed = cluster.cli("show", locks[1].id)

    assert "waits for hotels/stay (r3.t2)" in text.stdout
    assert "waits for a slot of hotels (all 1 taken), held by hotels/stay (r4.t1)" in text.stdout
    [task] = json.loads(data.stdout)["tasks"]
    assert "lock 'b' on board 'depot', held by clerk/cross (r2.t1)" in task["waiting_on"]
    assert [run.error.code if run.error else run.stop for run in runs] == [
        *["success", "deadlock"] * 2,
        "deadlock",
    ]
    assert runs[1].error.message in failed.stdout
    assert "Take locks in the same order" in failed.stdout
    assert "holds a slot of flights and waits for hotels/stay" in runs[3].error.message
    assert "no live task can write" in runs[4].error.message
