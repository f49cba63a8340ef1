"""Which of a task's outcomes are shown to its loop detector, and as what.

Only a task's own calls are, so the same work in sibling tasks is never a loop. A loop across agents still
shows: a supervisor sees each delegation with its reply, and a task on a board sees what it writes and reads.
Retries and replays give no new outcome, so they are not seen at all.
"""

from itertools import islice

from xxhash import xxh3_64_intdigest

from tallyward._loops import Finding, Move, Thresholds
from tallyward._values import Risk, Trust
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.habits import Habits, Tugs
from tallyward.controller.kernel.state import Call, Space, Step, Task

_TWINS_SOUGHT = 16


def observe(space: Space, call: Call) -> None:
    """Part of `apply`: `call` has just been answered."""
    if not space.ladder or (call.value is None and not call.error):
        return
    task = call.task
    thresholds = space.ladder(task.order.agent).thresholds
    match call.request:
        case rq.Sleep() | rq.Ask():
            _rest(task)
        case rq.UseTool() as tool:
            _tool(call, tool, thresholds)
        case rq.Delegate(spawn=True) if not call.error:
            pass
        case rq.Delegate() | rq.TakeResult(peek=False):
            _delegation(call, thresholds)
        case rq.BoardPut() as put if not call.error:
            _write(space, call, put, thresholds)
        case rq.BoardGet() | rq.BoardWait() as read if not call.error:
            _read(space, call, read, thresholds)
        case rq.Refused(kind, error):
            _show(call, call.made_as, thresholds, Move(task.order.agent, None, kind, "", error.message, True))


def _rest(task: Task) -> None:
    """Repeats that a timer or a person separates are for budgets to bound, here and in the tasks above."""
    for above in task.lineage():
        habits = _habits(above)
        habits.start_afresh()
        habits.rested = True
    _tugs(task).rest()


def _tool(call: Call, tool: rq.UseTool, thresholds: Thresholds) -> None:
    task = call.task
    if isinstance(call, Step) and call.asked_person:
        _rest(task)
    if not _has_arguments(tool):
        return
    asked = xxh3_64_intdigest(f"{tool.name} {tool.arguments}".encode())
    for above in task.lineage():
        above.trail += asked
    _tugs(task).note(asked)
    move = Move(task.order.agent, None, tool.name, tool.arguments, _outcome(call), bool(call.error))
    _show(call, call.made_as, thresholds, move)


def _has_arguments(tool: rq.UseTool) -> bool:
    """What `ctx.step` works on is hidden in its function, so two of its calls cannot be compared."""
    return not (tool.risk is Risk.PURE and tool.trust is Trust.LOW and tool.arguments == "{}")


def _delegation(call: Call, thresholds: Thresholds) -> None:
    task = call.task
    made = task.calls[call.request.child] if isinstance(call.request, rq.TakeResult) else call
    assert isinstance(made.request, rq.Delegate)
    order, caller = made.request.order, task.order.agent
    callee = f"{order.agent}/{order.skill}"
    # The same request with the same reply is still new work if the child did something else for it.
    did = str(made.child.trail) if made.child else ""
    request = Move(caller, callee, None, order.input, "")
    _show(
        call,
        made.made_as,
        thresholds,
        request,
        Move(callee, caller, None, _outcome(call), "", bool(call.error), did),
    )


def _write(space: Space, call: Call, put: rq.BoardPut, thresholds: Thresholds) -> None:
    task, key, version = call.task, (put.board, put.key), space.board(call).version(put.key)
    habits, tugs, agent = _habits(task), _tugs(task), task.order.agent
    if habits.rested:
        habits.rested, tugs.after_rest[key] = False, version
    checksum = xxh3_64_intdigest(put.value.encode())
    reverts = 0 if put.append else tugs.reverts(key, task.id, agent, checksum, put.value)
    # Each side has set its value `repeats` times once there have been this many reverts.
    if (beyond := reverts - 2 * (thresholds.repeats - 1)) >= 0:
        text = "\n  ".join(
            [f"The key {put.key!r} was set back {reverts} times in a row:", *tugs.evidence(key)]
        )
        suggestion = "Let one agent own the key, or have a third decide between them."
        habits.count(Finding("oscillation", text, suggestion), at_least=beyond + 1)
    else:
        # An append leaves a longer list, however alike the items are.
        identity = str(version) if put.append else ""
        _show(
            call,
            call.made_as,
            thresholds,
            Move(agent, f"key {put.key!r}", None, put.value, "", False, identity),
        )


def _read(space: Space, call: Call, read: rq.BoardGet | rq.BoardWait, thresholds: Thresholds) -> None:
    task, board, waited = call.task, space.board(call), isinstance(read, rq.BoardWait)
    if call.value == "null" or read.key not in board.entries:
        if waited:
            _rest(task)
        else:
            _show(
                call,
                call.made_as,
                thresholds,
                Move(task.order.agent, None, "board.get", repr(read.key), "null"),
            )
        return
    newest = board.version(read.key)
    written = board.written(
        read.key, min(read.after + 1, newest) if isinstance(read, rq.BoardWait) else newest
    )
    from_outside = written.task.partition(".")[0] != task.run.id
    is_paced = from_outside or written.version <= _tugs(task).after_rest.get((read.board, read.key), 0)
    if is_paced and _habits(task).recent.is_news((read.board, read.key, written.version)):
        _rest(task)
    else:
        identity = f"{read.key} {written.version if written.appended else ''}"
        _show(
            call,
            call.made_as,
            thresholds,
            Move(written.author, task.order.agent, None, written.value, "", False, identity),
        )


def _show(call: Call, began: int, thresholds: Thresholds, *moves: Move) -> None:
    habits = _habits(call.task)
    ran_beside_another, habits.last_answer = began < habits.last_answer, call.task.run.revision
    if not (ran_beside_another or _has_twin(call)):
        habits.count(habits.feed(thresholds, *moves))
    elif habits.recent.is_news(tuple(map(_checksum, moves))):
        # It cannot have been asked for because of the last move, so it is no repeat. But it may be progress.
        habits.start_afresh()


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


def _checksum(move: Move) -> int:
    head = xxh3_64_intdigest(f"{move.agent} {move.to} {move.action} {move.identity}".encode())
    return xxh3_64_intdigest(move.result.encode(), xxh3_64_intdigest(move.input.encode(), head))


def _outcome(call: Call) -> str:
    return call.error.message if call.error else call.value or ""


def _habits(task: Task) -> Habits:
    task.habits = task.habits or Habits()
    return task.habits


def _tugs(task: Task) -> Tugs:
    task.run.tugs = task.run.tugs or Tugs()
    return task.run.tugs
