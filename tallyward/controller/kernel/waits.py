"""The wait graph: who waits for whom, and who can still proceed.

A task can proceed if any one of its waits can, and a wait can if `need` of its tasks can. A cycle proves
nothing about waits like these, so the graph is reduced instead: start from the tasks that move by themselves,
and see whom they free.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.state import Call, Space, Task


@dataclass(slots=True, eq=False)
class Wait:
    kind: Literal["child", "lock", "key", "slot", "person", "work"]
    """`work` ends by itself: a tool, a timer, a hold."""
    call: Call | None = None
    tasks: Sequence[Task] = ()
    need: int = 1


Graph = dict[Task, list[Wait]]


def waits_of(space: Space, task: Task) -> Iterator[Wait]:
    """What stands between the task and its end."""
    if task.state == "queued":
        yield _for_slot(space, task)
    elif task.state == "parked":
        yield Wait("person")
    elif not task.active:
        unsettled = [step for each in task.subtree() for step in each.unsettled]
        yield Wait("person" if unsettled and all(step.item for step in unsettled) else "work")
    elif task.blocked_at is None:
        yield Wait("work")
    else:
        yield from (wait_of(space, call) for call in task.pending)


def _for_slot(space: Space, task: Task) -> Wait:
    agent, slots = task.order.agent, task.order.slots
    if slots is None:
        return Wait("work")
    # A deploy can change the limit. Each task keeps the one that it came with, and none passes the first.
    first = next(iter(space.lines[agent]))
    holders = list(space.slots.get(agent, ()))
    need = len(holders) - min(slots, first.order.slots or slots) + 1
    return Wait("slot", tasks=holders, need=need) if need > 0 else Wait("work")


def wait_of(space: Space, call: Call) -> Wait:
    task, run = call.task, call.task.run
    if call.item or (run.paused and call in space.queued):
        return Wait("person", call)
    match call.request:
        case rq.BoardLock(key) if holder := space.board(call).holder(key):
            return Wait("lock", call, [holder.task])
        # A key on a named board can be written from outside, so no wait for one is hopeless.
        case rq.BoardWait(timeout=None, board=""):
            return Wait("key", call, [other for other in run.tasks if other is not task and other.active])
        case rq.TakeFirst(need=need):
            children = call.awaited()
            open_children = [child for child in children if child.state != "ended"]
            return Wait("child", call, open_children, need - sum(child.succeeded for child in children))
    if open_children := [child for child in call.awaited() if child.state != "ended"]:
        return Wait("child", call, open_children)
    return Wait("work", call)


def stuck(space: Space, tasks: Iterable[Task], ends_by_itself: Callable[[Wait], bool]) -> Graph:
    """Those of `tasks`, and of the tasks that they wait for, that cannot proceed."""

    def moves(task: Task) -> bool:
        return task.state in ("ready", "running") and task.blocked_at is None

    graph: Graph = {}
    free: dict[Task, None] = {}
    frontier = list(tasks)
    while frontier:
        task = frontier.pop()
        if task in graph or task in free:
            continue
        waits = []
        for wait in waits_of(space, task):
            # Nearly every wait is for something that is plainly at work, and ends the search here.
            if ends_by_itself(wait) or sum(map(moves, wait.tasks)) >= wait.need:
                free[task] = None
                break
            waits.append(wait)
        else:
            graph[task] = waits
            frontier += (other for wait in waits for other in wait.tasks)
    return reduce(graph, list(free))


def reduce(graph: Graph, free: list[Task]) -> Graph:
    """Remove from `graph` every task that `free` tasks set free, and so on."""
    if not graph:
        return graph
    missing = {wait: wait.need for waits in graph.values() for wait in waits}
    waiters: dict[Task, list[tuple[Task, Wait]]] = {}
    for task, waits in graph.items():
        for wait in waits:
            for other in wait.tasks:
                waiters.setdefault(other, []).append((task, wait))
    for freed in free:
        for task, wait in waiters.get(freed, ()):
            missing[wait] -= 1
            if missing[wait] <= 0 and graph.pop(task, None) is not None:
                free.append(task)
    return graph
