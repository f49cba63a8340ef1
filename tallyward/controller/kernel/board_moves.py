"""Loops on a board: spinning, reverting, and talking in circles.

Healthy work is full of constant board calls: a heartbeat, a status, a look at a flag. So the task's
detector is shown only those that it repeats with no news of any kind between.
"""

from tallyward._loops import Finding, Move, Thresholds, condensed, without_stamps
from tallyward.controller.kernel import news
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.habits import Habits, Said
from tallyward.controller.kernel.news import digest, habits_of, tugs_of
from tallyward.controller.kernel.state import Call, Space, Task
from tallyward.controller.kernel.talks import Talk


def write(space: Space, call: Call, put: rq.BoardPut, thresholds: Thresholds) -> None:
    task, key, version = call.task, (put.board, put.key), space.board(call).version(put.key)
    habits, tugs, agent, value = habits_of(task), tugs_of(task), task.order.agent, condensed(put.value)
    if habits.rested:
        tugs.write_after_rest(key, version)
    deed, matter = digest("put", *key, value), digest(*key, without_stamps(value))
    news.gave(task, deed)
    # An append leaves a longer list, however alike the items are. Only a reply can be a mere repeat.
    is_logged = put.append and not habits.heard
    is_echo = not (habits.recent.is_news((deed, task.trail)) or is_logged)
    talk, is_new_matter = _take_turn(task), tugs.note(matter)
    tugs.say(key, Said(version, talk, is_echo))
    if is_new_matter and (
        finding := talk.feed(Move(agent, "the board", None, value, "", False, put.key), thresholds)
    ):
        _answerable(task).count(finding)
    elif is_logged:
        habits.logged += 1
    elif put.append or not _oscillates(task, put, matter, thresholds):
        _show_if_idle(call, deed, Move(agent, None, "board.put", f"{put.key!r}, {value}", ""), thresholds)
    if talk.turns > 1:
        for above in task.lineage():
            habits_of(above).has_replied = True


def _take_turn(task: Task) -> Talk:
    habits = habits_of(task)
    if habits.rested or habits.worked:
        talk = Talk()
    elif habits.heard:
        talk = habits.heard.reply()
    else:
        talk = habits.talk if habits.talk and habits.talk.is_open else Talk()
    talk.writes += 1
    habits.talk, habits.heard, habits.rested, habits.worked = talk, None, False, False
    return talk


def _answerable(task: Task) -> Habits:
    """If each turn is a new task, the one that keeps starting them is in the loop."""
    return next(
        (habits for above in task.lineage() if (habits := habits_of(above)).has_replied), habits_of(task)
    )


def _oscillates(task: Task, put: rq.BoardPut, matter: int, thresholds: Thresholds) -> bool:
    tugs, key = tugs_of(task), (put.board, put.key)
    reverts = tugs.reverts(key, task.id, task.order.agent, matter, put.value)
    # Each side has set its value `repeats` times once there have been this many reverts.
    if (beyond := reverts - 2 * (thresholds.repeats - 1)) < 0:
        return False
    text = "\n  ".join([f"The key {put.key!r} was set back {reverts} times in a row:", *tugs.evidence(key)])
    suggestion = "Let one agent own the key, or have a third decide between them."
    habits_of(task).count(Finding("oscillation", text, suggestion), at_least=beyond + 1)
    return True


def read(space: Space, call: Call, request: rq.BoardGet | rq.BoardWait, thresholds: Thresholds) -> None:
    task, board, key = call.task, space.board(call), (request.board, request.key)
    if call.value == "null" or request.key not in board.entries:
        if isinstance(request, rq.BoardWait):
            news.rest(task)
        else:
            look(call, "board.get", request.key, "null", thresholds)
        return
    habits, tugs, version = habits_of(task), tugs_of(task), board.version(request.key)
    if isinstance(request, rq.BoardWait):
        version = min(request.after + 1, version)
    written = board.written(request.key, version)
    if written.task != task.id and habits.recent.is_news((*key, written.version)):
        from_outside = written.task.partition(".")[0] != task.run.id
        if from_outside or written.version <= tugs.after_rest.get(key, 0):
            news.rest(task)
            return
        said = tugs.said(key, written.version)
        if said and not (habits.heard and habits.heard.turns > said.talk.turns):
            habits.heard = said.talk
        # An equal value is still another vote or another job, unless its writer is only repeating itself.
        if not (said and said.is_echo):
            news.learnt(task)
    action = "board.wait" if isinstance(request, rq.BoardWait) else "board.get"
    look(call, action, request.key, without_stamps(condensed(written.value)), thresholds)


def look(call: Call, action: str, key: str, found: str, thresholds: Thresholds) -> None:
    """A call that changed nothing: a read, a listing, or any that failed."""
    assert isinstance(call.request, rq.OnBoard)
    task, seen = call.task, digest(action, call.request.board, key, found)
    if news.did(task, seen):
        news.learnt(task)
    _show_if_idle(
        call, seen, Move(task.order.agent, None, action, repr(key), found, bool(call.error)), thresholds
    )


def _show_if_idle(call: Call, checksum: int, move: Move, thresholds: Thresholds) -> None:
    task, habits = call.task, habits_of(call.task)
    if habits.recent.is_news((checksum, task.trail, habits.epoch, habits.logged)):
        habits.count(None)
    else:
        news.show(call, call.made_as, thresholds, (move,))
