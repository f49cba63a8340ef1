"""A quick share of the random graphs, and proof that they catch a kernel that is wrong."""

from importlib import import_module

from tallyward.controller.kernel import deadlock, waits
from tests.deadlock.graphs import sweep


def test_random_graphs_show_no_miss_no_false_alarm_and_no_wrong_victim():
    counts, wrong = sweep(range(2000))
    assert wrong == {}, "python -m tests.deadlock.graphs --seed N tells the story of one."
    assert 400 < counts["graphs"] < 1600
    assert min(counts[kind] for kind in ("lock", "key", "slot")) > 100


def plain_cycle_search(space, tasks, ends_by_itself):
    """Takes every task on a cycle for stuck, though one of its waits may have another way out."""
    found = waits.stuck(space, tasks, ends_by_itself)
    [start] = tasks
    graph, queue = {}, [start]
    for task in queue:
        if task not in graph:
            graph[task] = [wait for wait in waits.waits_of(space, task) if wait.on]
            queue += (other for wait in graph[task] for other in wait.on)
    cycle = {start} if start in queue[1:] else set()
    for _ in graph:
        cycle |= {task for task in graph if cycle and any(cycle & set(wait.on) for wait in graph[task])}
    return found or {task: graph[task] for task in cycle}


def first_complaint(kind):
    complaints = (complaint for seed in range(2000) for complaint in sweep([seed])[1].values())
    return next((complaint for complaint in complaints if kind in complaint), None)


def test_a_plain_cycle_search_is_caught_raising_a_false_alarm(monkeypatch):
    monkeypatch.setattr(deadlock, "stuck", plain_cycle_search)
    assert first_complaint("False alarm")


def test_a_kernel_that_does_not_look_again_when_a_task_ends_is_caught_missing_one(monkeypatch):
    module = import_module("tallyward.controller.kernel.decide")
    monkeypatch.setattr(module, "_left_waiting", module._first_in_line)
    assert first_complaint("Miss")


def test_a_victim_from_behind_the_cycle_is_caught(monkeypatch):
    def with_those_behind(space, tasks, ends_by_itself):
        return waits.stuck(space, space.tasks.values(), ends_by_itself)

    monkeypatch.setattr(deadlock, "stuck", with_those_behind)
    monkeypatch.setattr(deadlock, "_knot", lambda graph, start: list(graph))
    assert first_complaint("only queues behind")


def test_a_victim_that_is_merely_youngest_is_caught(monkeypatch):
    monkeypatch.setattr(deadlock, "_to_undo", lambda task: 0)
    assert first_complaint("less to undo")
