"""Who is stuck, by brute force: let every task that can move end, over and over, and see who stays.

It reads the tasks and their calls, and nothing of the wait graph, the lines for locks or the lines for slots.
"""

from tallyward.controller.kernel import requests as rq

_LIVE = ("queued", "ready", "running", "unloaded", "parked")


class Oracle:
    def __init__(self):
        self.tasks = []
        """Those that have not ended, oldest first."""
        self.blocked = set()
        """Those whose worker has said that every branch waits, and that have had no outcome since."""

    def stuck(self):
        """Each stuck task, with its waits as (kind, the tasks that can help, how many of them must)."""
        left = {
            task: self._waits(task) for task in self.tasks if task in self.blocked or task.state == "queued"
        }
        while True:
            moving = [
                task
                for task, waits in left.items()
                if any(sum(other not in left for other in others) >= need for _, others, need in waits)
            ]
            if not moving:
                return left
            for task in moving:
                del left[task]

    def complaint_about(self, victim):
        """What is wrong with giving `victim` a Deadlock now, if anything is."""
        stuck = self.stuck()
        if victim not in stuck:
            return f"False alarm: {victim.id} can proceed."
        cycle = _ahead_of(victim, stuck) | {victim}
        if any(victim not in _ahead_of(task, stuck) for task in cycle - {victim}):
            return f"Wrong victim: {victim.id} only queues behind a deadlock."
        choices = [task for task in cycle if any(kind != "child" for kind, _, _ in stuck[task])]
        if victim is not (best := min(choices, key=self._loss)):
            return f"Wrong victim: {best.id} has less to undo than {victim.id}, or as much and is younger."
        return None

    def _loss(self, task):
        # A task that never began has nothing to lose. Its caller has.
        loser = task.parent if task.state == "queued" else task
        effects = sum(step.effect == "standing" and loser in step.task.lineage() for step in task.run.effects)
        return effects, -self.tasks.index(loser), -self.tasks.index(task)

    def _waits(self, task):
        if task.state != "queued":
            return [self._wait(call) for call in task.pending]
        agent, slots = task.order.agent, task.order.slots
        holders = [other for other in self.tasks if other.order.agent == agent and other.state != "queued"]
        if slots is None:
            return [("slot", holders, 0)]
        # Nobody is passed over, and each task in line has the limit that held when it was asked for.
        ahead = [
            t for t in self.tasks[: self.tasks.index(task)] if t.order.agent == agent and t not in holders
        ]
        least = min(each.order.slots or slots for each in (*ahead, task))
        return [("slot", holders, len(holders) - least + 1)]

    def _wait(self, call):
        task, request = call.task, call.request
        kind = type(request)
        if kind is rq.BoardLock:
            first = min(self._rivals(call), key=lambda rival: int(rival.id))
            return "lock", [first.task], first is not call
        if kind is rq.BoardWait and request.timeout is None and not request.board:
            others = [t for t in self.tasks if t.run is task.run and t is not task and t.state in _LIVE]
            return "key", others, request.key not in task.run.board.entries
        if kind is rq.TakeFirst:
            children = [task.calls[maker].child for maker in request.children]
            hopeful = [child for child in children if child.state != "ended" or child.succeeded]
            return "child", hopeful, request.need if len(hopeful) >= request.need else 0
        if kind is rq.TakeResult or kind is rq.TakeItem:
            return "child", [task.calls[request.child].child], 1
        if kind is rq.Delegate and call.child:
            return "child", [call.child], 1
        return "outside", [], 0

    def _rivals(self, call):
        for task in self.tasks:
            if call.request.board or task.run is call.task.run:
                yield from (each for each in (*task.locks, *task.pending) if each.request == call.request)


def _ahead_of(start, stuck):
    """The stuck tasks that `start` waits for, directly or not."""
    found, news = set(), {start}
    while news:
        news = {t for task in news for _, others, _ in stuck[task] for t in others if t in stuck} - found
        found |= news
    return found
