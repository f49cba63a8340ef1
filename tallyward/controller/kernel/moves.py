"""Which of a task's outcomes are shown to its loop detector, and as what.

Only a task's own calls are, so the same work in sibling tasks is never a loop. A loop across agents still
shows: a supervisor sees each delegation with its reply, and `board_moves` follows what goes over a board.
Retries and replays give no new outcome, so they are not seen at all.
"""

from tallyward._json import loads
from tallyward._loops import Move, Thresholds, condensed, without_stamps
from tallyward._values import Risk, Trust
from tallyward.controller.kernel import board_moves, news
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.news import digest, habits_of, outcome, tugs_of
from tallyward.controller.kernel.state import Call, Space, Step, Task


def observe(space: Space, call: Call) -> None:
    """Part of `apply`: `call` has just been answered."""
    if not space.ladder or (call.value is None and not call.error):
        return
    task = call.task
    thresholds = space.ladder(task.order.agent).thresholds
    match call.request:
        case rq.Sleep() | rq.Ask():
            news.rest(task)
        case rq.UseTool() as tool:
            _tool(call, tool, thresholds)
        case rq.Delegate(order, spawn=True) if not call.error:
            news.gave(task, digest(order.agent, order.skill, order.digest))
        case rq.Delegate(listed=True):
            news.aside(task, _exchange(call, outcome(call), bool(call.error)))
        case rq.Delegate():
            news.show(call, call.made_as, thresholds, _exchange(call, outcome(call), bool(call.error)))
        case rq.TakeResult(child, peek=False):
            made = task.calls[child]
            news.show(call, made.made_as, thresholds, _exchange(made, outcome(call), bool(call.error)))
        case rq.TakeFirst(children, peek=False) if children and call.value:
            _winners(call, [task.calls[child] for child in loads(call.value)], thresholds)
        case rq.TakeItem(index=index) if call.value:
            _item(call, index)
        case rq.Emit(item):
            news.gave(task, output := digest("emit", condensed(item)))
            tugs_of(task).note(output)
        case rq.BoardPut(key) | rq.BoardGet(key) | rq.BoardWait(key) | rq.BoardLock(key) if call.error:
            action = type(call.request).__name__.replace("Board", "board.").lower()
            board_moves.look(call, action, key, outcome(call), thresholds)
        case rq.BoardPut() as put:
            board_moves.write(space, call, put, thresholds)
        case rq.BoardGet() | rq.BoardWait() as read:
            board_moves.read(space, call, read, thresholds)
        case rq.BoardList(prefix):
            board_moves.look(call, "board.entries", prefix, outcome(call), thresholds)
        case rq.Refused(kind, error):
            move = Move(task.order.agent, None, kind, "", error.message, True)
            news.show(call, call.made_as, thresholds, (move,))


def _tool(call: Call, tool: rq.UseTool, thresholds: Thresholds) -> None:
    task, arguments, result = call.task, condensed(tool.arguments), outcome(call)
    if isinstance(call, Step) and call.asked_person:
        news.rest(task)
    deed = digest(tool.name, arguments, without_stamps(result))
    news.did(task, deed)
    is_news_to_the_run = tugs_of(task).note(deed)
    if not _has_arguments(tool):
        return
    if is_news_to_the_run:
        for above in task.lineage():
            habits_of(above).worked = True
    move = Move(task.order.agent, None, tool.name, arguments, result, bool(call.error))
    news.show(call, call.made_as, thresholds, (move,))


def _has_arguments(tool: rq.UseTool) -> bool:
    """What `ctx.step` works on is hidden in its function, so two of its calls cannot be compared."""
    return not (tool.risk is Risk.PURE and tool.trust is Trust.LOW and tool.arguments == "{}")


def _exchange(made: Call, reply: str, failed: bool) -> tuple[Move, Move]:
    """Take note of a delegation that has ended, and give its request and its reply."""
    assert isinstance(made.request, rq.Delegate)
    task, order = made.task, made.request.order
    caller, callee, matter = task.order.agent, f"{order.agent}/{order.skill}", without_stamps(reply)
    # Without the input: agents that revert each other are often told only the number of the round.
    tugs_of(task).note(digest(callee, matter))
    # The same request with the same reply is still new work if the child did something else for it.
    behind = str(made.child.trail) if made.child else ""
    news.did(task, digest(callee, order.digest, matter, behind))
    request = Move(caller, callee, None, condensed(order.input), "")
    return request, Move(callee, caller, None, reply, "", failed, behind)


def _winners(call: Call, winners: list[Call], thresholds: Thresholds) -> None:
    began = min(call.task.calls[child.origin].made_as for child in call.awaited())
    exchanges = [_exchange(made, _output(made.child), False) for made in winners]
    if exchanges:
        news.show(call, began, thresholds, *exchanges)


def _output(child: Task | None) -> str:
    return condensed(child.output) if child and child.output else ""


def _item(call: Call, index: int) -> None:
    """Equal items of one stream are each news. The same stream once more is not."""
    (child,) = call.awaited()
    item = without_stamps(outcome(call))
    tugs_of(call.task).note(digest(child.name, item))
    if news.did(call.task, digest(child.name, child.order.digest, str(index), item)):
        news.learnt(call.task)
