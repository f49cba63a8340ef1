"""A write after its first try: finding out what happened, and undoing it.

Both run as errands, from the journal alone, so they need no replay and work for a task that has stopped.
"""

from tallyward._budget import ONE
from tallyward._errors import NotDone
from tallyward.controller.kernel import events as ev
from tallyward.controller.kernel.admission import accounts_of
from tallyward.controller.kernel.commands import SendErrand
from tallyward.controller.kernel.inbox import open_item
from tallyward.controller.kernel.ledger import shortfalls
from tallyward.controller.kernel.state import Space, Step, day_of
from tallyward.controller.kernel.timers import GRACE

MAX_ERRANDS = 5
"""Tries of an undo or a reconcile, and cut-off repeats of a write, before a person is asked."""


def advance(space: Space, step: Step, now: float) -> ev.Events:
    if step.effect == "unknown":
        yield from _find_out(space, step, now)
    elif step.effect == "undoing":
        yield from _undo(step)
    elif step.effect == "standing" and step.request.can_undo and _is_orphan(step):
        yield ev.EffectChanged(step.task.id, step.id, "undoing")


def send_errand(space: Space, command: SendErrand, now: float) -> ev.Events:
    step = space.tasks[command.task].calls[command.call]
    assert isinstance(step, Step) and step.errand
    yield ev.TryBegun(command.task, step.id, step.errand, command.worker)


def _find_out(space: Space, step: Step, now: float) -> ev.Events:
    task, tool = step.task, step.request
    tried = step.tries[step.fresh_from :]
    if _may_repeat(step, tried) and not shortfalls(accounts_of(space, task, now), {"steps": ONE}):
        yield ev.Charged(task.id, step.id, {"steps": ONE}, day_of(now))
        yield ev.ErrandWanted(task.id, step.id, "repeat")
    elif tool.can_reconcile and tried.count("reconcile") < MAX_ERRANDS:
        # Until then the write may still be on its way, and "not done" would be a guess.
        safe_from = step.acted_until + GRACE
        if now < safe_from:
            yield ev.TryPutOff(task.id, step.id, safe_from)
        else:
            yield ev.ErrandWanted(task.id, step.id, "reconcile")
    else:
        text = f"It is not known whether {step.label} took effect: {_last_word(step)} Check with the vendor."
        yield open_item(task, "unknown_outcome", text, step)


def _may_repeat(step: Step, tried: list[ev.Mode]) -> bool:
    tool = step.request
    return (
        tool.idempotent
        and step.raised <= tool.retries
        and len(tried) < tool.retries + MAX_ERRANDS
        and "reconcile" not in tried
        and not _refused_for_good(step)
        # Once nobody wants the write, a repeat could be the very thing that makes it happen.
        and (tool.can_undo or not step.answered)
    )


def _undo(step: Step) -> ev.Events:
    tries = len(step.tries) - step.fresh_from
    if not tries or (tries < MAX_ERRANDS and not _refused_for_good(step)):
        yield ev.ErrandWanted(step.task.id, step.id, "undo")
    else:
        yield ev.EffectChanged(step.task.id, step.id, "undo_failed")
        text = f"{step.label} could not be undone, and still stands: {_last_word(step)}"
        yield open_item(step.task, "undo_failed", text, step)


def _is_orphan(step: Step) -> bool:
    """Its caller never got the result, and no cleanup will come for it."""
    return (
        step.answered
        and step.value is None
        and not any(task.cleaning or task.stop == "handoff" for task in step.task.lineage())
    )


def _refused_for_good(step: Step) -> bool:
    error = step.last_error
    return error is not None and error.code == NotDone.code and not error.retryable


def _last_word(step: Step) -> str:
    return f"{step.last_error.message.rstrip('.')}." if step.last_error else "its worker did not report back."
