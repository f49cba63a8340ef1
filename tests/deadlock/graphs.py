"""Hold the kernel's deadlock verdicts on random graphs against an oracle: python -m tests.deadlock.graphs"""

import argparse
import sys
import time
from collections import Counter
from itertools import count
from random import Random

from tallyward import Risk, Trust
from tallyward._errors import Failure
from tallyward.controller.kernel import apply, decide
from tallyward.controller.kernel import commands as cmd
from tallyward.controller.kernel import events as ev
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.state import Space
from tests.deadlock.oracle import Oracle

_TERMS = ev.Terms("seed", "on-the-loop", "fail", 1e6)
_WRITE = rq.UseTool("book", "{}", Risk.REVERSIBLE, 1e6, Trust.HIGH, can_undo=True)
_READ = rq.UseTool("look", "{}", Risk.READ, 1e6, Trust.HIGH)
_FROM_OUTSIDE = (
    rq.Ask("Well?", "{}"),
    rq.Sleep(1000),
    _READ,
    rq.BoardWait("x", timeout=1000),
    rq.BoardWait("x", board="named"),
)
_LOCKS = (
    rq.BoardLock("a"),
    rq.BoardLock("a", board="named"),
    rq.BoardLock("b"),
    rq.BoardLock("b", board="named"),
)


class Wrong(AssertionError):
    pass


class Graph:
    """A few runs whose tasks follow random programs, one command at a time and in a random order."""

    def __init__(self, seed, tell=None):
        self.victims = Counter()
        """By the kind of wait that was ended."""
        self._random = random = Random(seed)
        self._space, self._oracle, self._tell = Space(), Oracle(), tell
        self._now, self._ids, self._programs = 0.0, count(), {}
        # Each graph has leanings of its own, so that one kind of wait does not hide the others.
        self._slots = {agent: random.choice([None, None, 1, 2]) for agent in "pq"}
        self._locks = random.sample(_LOCKS, random.choice([0, 2, 2, 3]))
        self._kinds = ["child"] * 4 + ["lock"] * 2 * len(self._locks)
        self._kinds += ["key"] * random.choice([0, 0, 3]) + ["outside"] * random.choice([0, 1, 2])
        self._room = random.choice([2, 3, 3, 4, 6])
        """How many more children may be made."""

    def play(self):
        random = self._random
        for number in range(random.choice([1, 1, 2, 2, 3])):
            self._submit(cmd.Start(f"r{number + 1}", self._order(), _TERMS))
        redeploy = random.randrange(40)
        for turn in range(random.choice([16, 24, 40])):
            if turn == redeploy and not self._space.queued:
                self._slots = {agent: slots and 3 - slots for agent, slots in self._slots.items()}
            busy = [t for t in self._oracle.tasks if t.state == "running" and t not in self._oracle.blocked]
            if busy and random.random() < 0.93:
                self._submit(next(self._programs[random.choice(busy)]))
            elif self._space.runs:
                self._submit(self._news())
        return self.victims

    def _submit(self, command):
        space, oracle = self._space, self._oracle
        self._now += 0.001
        if self._tell:
            self._tell(command)
        if type(command) is cmd.Block:
            task = space.tasks[command.task]
            if command.seen == len(task.outcomes):
                oracle.blocked.add(task)
        for event in decide(space, command, self._now):
            if self._tell:
                self._tell(f"    {event}")
            kind = type(event)
            if (kind is ev.CallAnswered or kind is ev.TaskStopping) and event.error:
                self._judge(event)
            task = apply(space, event, self._now)
            if kind is ev.CallAnswered:
                oracle.blocked.discard(task)
            elif kind is ev.TaskCreated or kind is ev.RunStarted:
                oracle.tasks.append(task)
                self._programs[task] = self._program(task)
            elif kind is ev.TaskEnded:
                oracle.tasks.remove(task)
        if stuck := oracle.stuck():
            raise Wrong(f"Miss: {', '.join(task.id for task in stuck)} can never proceed.")
        if space.ready:
            task = next(iter(next(iter(space.ready.values()))))
            self._submit(cmd.Deliver(task.id, "worker", "1"))
            if task.calls:
                self._submit(cmd.CatchUp(task.id, task.attempt))

    def _judge(self, event):
        # A parent that is told of its child's end is no second victim.
        if event.error.code != "deadlock" or event.error.facts["victim"] != event.task:
            return
        task = self._space.tasks[event.task]
        if complaint := self._oracle.complaint_about(task):
            raise Wrong(complaint)
        request = task.calls[event.call].request if type(event) is ev.CallAnswered else None
        self.victims[{type(None): "slot", rq.BoardLock: "lock", rq.BoardWait: "key"}[type(request)]] += 1

    def _order(self):
        agent = self._random.choice("pq")
        return rq.Order(agent, "work", "null", str(next(self._ids)), slots=self._slots[agent])

    def _call(self, task, request):
        return cmd.MakeCall(task.id, task.attempt, str(next(self._ids)), request)

    def _program(self, task):
        """What the task's worker sends. Nothing but an outcome lets it go on after it has blocked."""
        random, chance = self._random, self._random.random
        if chance() < 0.25:
            yield (write := self._call(task, _WRITE))
            if task.calls[write.call].worker:
                yield cmd.Report(task.id, write.call, len(task.calls[write.call].tries), value="null")
        if self._locks and chance() < 0.7:
            yield self._call(task, random.choice(self._locks))
            if task.pending and chance() < 0.7:
                yield cmd.Block(task.id, task.attempt, len(task.outcomes))
        for _ in range(random.choice([0, 0, 1, 2] if task.parent else [0, 1, 2, 3])):
            if self._room:
                self._room -= 1
                yield self._call(task, rq.Delegate(self._order(), spawn=True))
        while chance() < (0.65 if task.waited_after is None else 0.45) or not task.calls:
            if task.waited_after is not None and chance() < 0.5:
                yield self._call(task, self._deed(task))
            for _ in range(random.choice([1, 1, 1, 2, 3])):
                yield self._call(task, self._wait(task))
            if task.pending and task.outcomes and chance() < 0.1:
                # This report crossed an outcome on its way.
                yield cmd.Block(task.id, task.attempt, len(task.outcomes) - 1)
            if task.pending:
                yield cmd.Block(task.id, task.attempt, len(task.outcomes))
        if task.pending and chance() < 0.7:
            yield cmd.Block(task.id, task.attempt, len(task.outcomes))
        if chance() < 0.3:
            yield cmd.Fail(task.id, task.attempt, Failure("agent_error", "It gave up."))
        yield cmd.Succeed(task.id, task.attempt, "null", len(task.outcomes))

    def _wait(self, task):
        random = self._random
        kind = random.choice(self._kinds)
        if kind == "child":
            if makers := [call.id for call in task.calls.values() if call.child]:
                some = tuple(
                    random.sample(makers, random.choice([len(makers), random.randint(1, len(makers))]))
                )
                if len(some) > 1:
                    return rq.TakeFirst(some, random.randint(1, len(some)))
                return rq.TakeResult(some[0]) if random.random() < 0.8 else rq.TakeItem(some[0], 0)
            if self._room:
                self._room -= 1
                return rq.Delegate(self._order())
            kind = random.choice(self._kinds)
        if kind == "lock":
            held = [call.request for call in task.locks if random.random() < 0.8]
            return random.choice([lock for lock in self._locks if lock not in held] or self._locks)
        return random.choice(_FROM_OUTSIDE) if kind == "outside" else rq.BoardWait(random.choice("xy"))

    def _deed(self, task):
        """Write a key, release a lock, give up a wait, or cancel or undo a child."""
        calls = [*task.locks, *task.pending, *(call for call in task.calls.values() if call.child)]
        if calls and self._random.random() < 0.7:
            return rq.Withdraw(self._random.choice(calls).id, even_if_taken=True)
        return rq.BoardPut(self._random.choice("xy"), "1", Trust.MEDIUM)

    def _news(self):
        """Something from outside: a tool's or a person's answer, the time, a lost worker, an operator."""
        random, space = self._random, self._space
        run = random.choice(list(space.runs.values()))
        news = [
            cmd.Answer(run.id, item, "person", '"yes"')
            for item in run.inbox
            if run.inbox[item].kind == "question"
        ]
        for task in run.tasks:
            for step in task.unsettled:
                if step.worker:
                    news.append(cmd.Report(task.id, step.id, len(step.tries), value="null"))
                elif step.errand:
                    news.append(cmd.SendErrand(task.id, step.id, "worker"))
        if run.paused and run.root.active:
            news.append(cmd.Resume(run.id, "person"))
        if news and random.random() < 0.8:
            return random.choice(news)
        task, roll = random.choice(run.tasks), random.random()
        if roll < 0.1:
            return cmd.Cancel(run.id, "person")
        if roll < 0.25 and run.root.active:
            return cmd.Pause(run.id, "person")
        if roll < 0.5:
            return cmd.Unload(task.id, task.attempt)
        self._now += 1000
        return cmd.Tick(run.id)


def sweep(seeds):
    """Counts of what happened, and what was wrong by seed."""
    counts, wrong = Counter(), {}
    for seed in seeds:
        try:
            victims = Graph(seed).play()
        except Exception as error:
            wrong[seed] = str(error) if isinstance(error, Wrong) else repr(error)
        else:
            counts.update(victims, graphs=bool(victims))
    return counts, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=100_000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--seed", type=int, help="print the commands and events of this one")
    flags = parser.parse_args()
    if flags.seed is not None:
        Graph(flags.seed, print).play()
        return False
    began = time.monotonic()
    counts, wrong = sweep(range(flags.first, flags.first + flags.graphs))
    for seed in list(wrong)[:20]:
        print(f"--seed {seed}: {wrong[seed]}")
    ended = ", ".join(f"{counts[kind]:,} for a {kind}" for kind in ("lock", "key", "slot"))
    print(f"{counts['graphs']:,} of {flags.graphs:,} graphs had a deadlock. Waits that were ended: {ended}.")
    print(f"{len(wrong):,} had a miss, a false alarm or a wrong victim, in {time.monotonic() - began:.0f} s.")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
