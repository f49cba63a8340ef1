"""The kernel's own fence, for a frame that gets as far as the kernel."""

import pytest

from tallyward import Trust
from tallyward.controller.kernel import apply, decide
from tallyward.controller.kernel import commands as cmd
from tallyward.controller.kernel import requests as rq
from tallyward.controller.kernel.events import Terms
from tallyward.controller.kernel.state import Space


@pytest.mark.parametrize("board", ["", "depot"])
def test_a_superseded_attempt_can_neither_write_nor_release_the_lock_that_its_successor_holds(board):
    space = Space()

    def submit(command):
        for event in decide(space, command, 0):
            apply(space, event, 0)

    submit(cmd.Start("r1", rq.Order("shop", "work", "null", ""), Terms("seed", "on-the-loop", "fail", 60)))
    submit(cmd.Deliver("r1.t1", "frozen", "1"))
    submit(cmd.MakeCall("r1.t1", 1, "lock", rq.BoardLock("key", board=board)))
    submit(cmd.Unload("r1.t1", 1, crashed=True))
    submit(cmd.Deliver("r1.t1", "other", "1"))
    submit(cmd.MakeCall("r1.t1", 2, "new", rq.BoardPut("key", '"new"', Trust.MEDIUM, board=board)))
    submit(cmd.MakeCall("r1.t1", 1, "old", rq.BoardPut("key", '"old"', Trust.MEDIUM, board=board)))
    submit(cmd.MakeCall("r1.t1", 1, "release", rq.Withdraw("lock")))

    state = space.boards[board] if board else space.runs["r1"].board
    assert [entry.value for entry in state.history["key"]] == ['"new"']
    assert state.holder("key").id == "lock"
