"""What must hold after every event, and at the end. Totals are counted afresh, not taken from the ledger."""

from collections import Counter

from tallyward._json import loads
from tallyward.controller.kernel import events as ev
from tallyward.controller.kernel.state import Step
from tallyward.controller.kernel.transitions import TRANSITIONS
from tests.simulation.programs import SLOTS


class Watch:
    """Follows one life of a controller."""

    def __init__(self, space, weather):
        self._space, self._weather, self._require = space, weather, weather.require
        self._states = {task.id: task.state for task in space.tasks.values()}

    def __call__(self, event, task):
        self._weather.counts["events"] += 1
        before, self._states[task.id] = self._states.get(task.id, "queued"), task.state
        self._require(
            before == task.state or task.state in TRANSITIONS[before], f"{task.id}: {before} to {task.state}."
        )
        match event:
            case ev.TryBegun():
                self._check_try(task.calls[event.call], event.mode)
                self._check_limits(task, event.hold)
            case ev.Charged():
                self._check_limits(task, event.amounts, settling=True)
            case ev.TaskAdmitted() if slots := SLOTS[task.order.agent]:
                tasks = (each for each in self._space.tasks.values() if each.order.agent == task.order.agent)
                begun = [each for each in tasks if each.attempt and each.state != "ended"]
                self._require(len(begun) < slots, f"{task.id} was admitted beside {len(begun)} others.")
            case ev.TaskEnded():
                self._require(all(c.state == "ended" for c in task.children), f"{task.id} left a child open.")
                self._require(not (task.unsettled or task.locks), f"{task.id} ended with something in hand.")
            case ev.TaskParked():
                self._require(False, f"{task.id} diverged, though its program is deterministic.")

    def _check_try(self, step, mode):
        name = f"{step.label} of {step.task.id}"
        if mode == "act":
            self._require(all(t.active for t in step.task.lineage()), f"{name} acts in a stopped task.")
            self._require(not (step.answered or step.effect), f"{name} acts again.")
            self._require(not step.task.run.paused, f"{name} acts in a paused run.")
        if step.request.risk == 3:
            items = step.task.run.items.values()
            self._require(
                any(i.call is step and i.how == "approved" for i in items), f"{name} is unapproved."
            )

    def _check_limits(self, task, added, settling=False):
        for account in task.accounts:
            for meter, limit in account.limits.items():
                # A task may tighten a limit to below what it already holds, and that hold is still settled.
                excused = settling and meter != "steps" and any(meter in t.tightened for t in task.lineage())
                if added.get(meter, 0) > 0 and not excused:
                    used = account.spent.get(meter, 0) + account.held.get(meter, 0)
                    self._require(
                        used <= limit, f"{account.scope} {account.name} uses {used}/{limit} {meter}."
                    )


def check_ended(run, vendor, require):
    """`run` was read back from the journal."""
    steps = [call for task in run.tasks for call in task.calls.values() if isinstance(call, Step)]
    standing = {_order(step): step for step in steps if step.effect in ("standing", "undo_failed")}
    booked = vendor.standing(run.terms.labels["run"])
    require(all(task.state == "ended" for task in run.tasks), f"{run.id} has a task that did not end.")
    require(
        standing.keys() == booked.keys(), f"{run.id} has {[*standing]} standing; the vendor, {[*booked]}."
    )
    require(not any(step.effect in ("unknown", "undoing") for step in steps), f"{run.id} is unsettled.")
    for step in steps:
        if step.effect == "standing" and step.request.can_undo:
            require(_is_wanted(step), f"{step.effect_id} stands, though nobody took its result.")
        if step.effect == "undone":
            require(not _is_kept(step), f"{step.effect_id} was undone, though its result was taken.")

    euros = Counter()
    for id, step in standing.items():
        euros.update(dict.fromkeys(step.task.accounts, booked[id].euros if id in booked else 0))
    for account in {account: None for task in run.tasks for account in task.accounts}:
        where = f"{run.id}, {account.scope} {account.name}"
        require(account.spent.get("EUR", 0) == euros[account], f"{where}: the vendor took {euros[account]}.")
        require(not any(account.held.values()), f"{where}: a hold leaked.")


def _order(step):
    return loads(step.request.arguments)["id"]


def _is_wanted(step):
    lineage = list(step.task.lineage())
    for below, task in enumerate(lineage):
        if task.stop == "handoff":
            # A handoff cancels the tasks below it, and leaves their effects to the person.
            return all(each.stop in ("success", "canceled") for each in lineage[:below])
    return _is_kept(step) and all(task.taken for task in lineage[:-1])


def _is_kept(step):
    return step.value is not None and all(task.succeeded for task in step.task.lineage())
