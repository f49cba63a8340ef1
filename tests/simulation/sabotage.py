"""Rules broken on purpose, to show that the simulation can fail."""

from unittest import mock

from tallyward.controller._journal import Journal
from tallyward.controller.kernel import admission, deadlock, effects, stopping


def _ignore_holds(space, call, now, wanted):
    return True
    yield


BREAKS = {
    "holds": mock.patch.object(admission, "reserve", _ignore_holds),
    "repeats": mock.patch.object(effects, "_may_repeat", lambda step, tried: not tried),
    "undo": mock.patch.object(stopping, "to_undo", lambda step: False),
    "deadlock": mock.patch.object(deadlock, "check", lambda space, task, now: iter(())),
    "intent": mock.patch.object(Journal, "then", lambda journal, action: action()),
}
