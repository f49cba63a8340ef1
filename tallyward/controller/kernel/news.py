"""What counts as news for a task, and how its moves reach its detector.

A thing is news for a task if the task has not met it lately. News that the detector is not shown still
tells one round from the next, in one of three strengths:

- `did`: a deed. It excuses repeated board calls, and a repeated request from the task above. It does not
  excuse a repeated tool call, or a model that words each turn anew would hide every cycle.
- `gave`: output. It excuses any exact repeat, but no rewording.
- `learnt`: input. Nothing that follows is compared with what came before.
"""

import re
from dataclasses import replace
from itertools import islice

from xxhash import xxh3_64_intdigest

from tallyward._loops import Move, Thresholds, condensed
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.habits import Habits, Tugs
from tallyward.controller.kernel.state import Call, Task

_TWINS_SOUGHT = 16
_OCCASION = re.compile(
    r"""\br\d+\.t\d+\b
      | \b(?:request|trace|correlation)(?:[ _-]?id)?\W{1,4}(?=[a-z_-]*\d)[\w-]{8,}""",
    re.VERBOSE | re.IGNORECASE,
)
"""Ids that say on which occasion an error came, and nothing about its cause."""


def did(task: Task, deed: int) -> bool:
    """Add it to the trail of each task, from this one up, for which it is news."""
    for above in task.lineage():
        if above.active and not habits_of(above).recent.is_news(deed):
            return above is not task
        above.trail += deed
    return True


def gave(task: Task, output: int) -> None:
    habits_of(task).epoch += did(task, output)


def learnt(task: Task) -> None:
    habits = habits_of(task)
    habits.detector = None
    habits.epoch += 1


def rest(task: Task) -> None:
    """Repeats that a timer or a person separates are for budgets to bound."""
    for above in task.lineage():
        habits = habits_of(above)
        habits.start_afresh()
        habits.rested = True
        # A parent that is not waiting has not rested. If it takes the result later, the trail tells it.
        above.trail += task.run.revision
        if not above.watchers:
            break
    tugs_of(task).rest()


def show(call: Call, began: int, thresholds: Thresholds, *outcomes: tuple[Move, ...]) -> None:
    """Each outcome is the moves of one step. Steps that ran side by side are shown as one, when all end."""
    task, habits = call.task, habits_of(call.task)
    ran_beside_another, habits.last_answer = began < habits.last_answer, task.run.revision
    has_twin = _has_twin(call)
    if len(outcomes) == 1 and not (ran_beside_another or has_twin):
        _feed(habits, thresholds, *outcomes[0])
        return
    for moves in outcomes:
        habits.add_to_batch(aside(task, moves))
    if not has_twin and (batch := habits.end_batch()):
        first, size = outcomes[0][0], f"{len(batch)} calls at once"
        _feed(
            habits,
            thresholds,
            Move(first.agent, None, first.action or first.to, size, "", False, str(sum(batch))),
        )


def aside(task: Task, moves: tuple[Move, ...]) -> int:
    """A step that the last did not lead to is no repeat, but it may be progress. Gives its checksum."""
    habits = habits_of(task)
    checksum = digest(*(f"{m.agent} {m.to} {m.action} {m.identity} {m.input} {m.result}" for m in moves))
    if habits.recent.is_news(checksum):
        habits.start_afresh()
    return checksum


def _feed(habits: Habits, thresholds: Thresholds, *moves: Move) -> None:
    if habits.epoch:
        moves = (*moves[:-1], replace(moves[-1], identity=f"{moves[-1].identity} {habits.epoch}"))
    habits.count(habits.feed(thresholds, *moves))


def _has_twin(call: Call) -> bool:
    """One of a batch, with others of the same kind still under way."""
    return any(_kind(other) == _kind(call) for other in islice(reversed(call.task.pending), _TWINS_SOUGHT))


def _kind(call: Call) -> object:
    match call.request:
        case rq.UseTool(name):
            return name
        case rq.Delegate(order):
            return order.agent, order.skill
    return call


def digest(*parts: str) -> int:
    return xxh3_64_intdigest("\0".join(parts).encode("utf-8", "surrogatepass"))


def outcome(call: Call) -> str:
    return _OCCASION.sub("", condensed(call.error.message)) if call.error else condensed(call.value or "")


def habits_of(task: Task) -> Habits:
    task.habits = task.habits or Habits()
    return task.habits


def tugs_of(task: Task) -> Tugs:
    task.run.tugs = task.run.tugs or Tugs()
    return task.run.tugs
