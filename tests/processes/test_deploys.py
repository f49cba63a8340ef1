"""New code, deployed while approvals are pending, undoes nothing."""

import json

import pytest

from tests.processes.cluster import PATIENCE
from tests.processes.plans import APPS, book, delegate, look, pay

COMPATIBLE = {"AGENT_VERSION": "2"}
DIVERGING = {"AGENT_VERSION": "2", "AGENT_DETOUR": "yes"}


@pytest.fixture
def pending(shared):
    """A run on version 1 that has booked a flight and waits for the approval of a room."""
    run = shared.begin(book("flight"), delegate("clerk", look("price"), pay("room")))
    yield run, shared.item(run)
    shared.operator.cancel(run)
    shared.ended(run)
    shared.kill("workers")


def deploy(project, env):
    for worker in project.workers:
        worker.terminate()
        assert worker.wait(PATIENCE) == 0
    project.start(env=env)


def test_compatible_code_finishes_what_the_old_code_began(shared, pending):
    run, item = pending
    deploy(shared, COMPATIBLE)
    assert shared.items(run) == [item]
    shared.operator.approve(item)
    assert shared.ended(run).stop == "success"
    assert [line.name for line in shared.vendor.lines()] == ["flight", "price", "room"]


def test_diverging_code_parks_the_task_and_undoes_nothing_and_the_old_code_finishes_it(shared, pending):
    run, item = pending
    deploy(shared, DIVERGING)
    shared.operator.approve(item)
    parked = shared.item(run)
    assert (parked.kind, parked.agent) == ("diverged", "clerk")
    assert "version 1" in parked.text
    assert shared.operator.get(run).state == "waiting"
    assert [line.name for line in shared.vendor.lines()] == ["flight", "price"]

    shared.start(workers=2)
    assert shared.ended(run).stop == "success"
    assert [line.name for line in shared.vendor.lines()] == ["flight", "price", "room"]


def test_diverging_code_can_still_undo_a_parked_run_that_a_person_cancels(shared, pending):
    run, item = pending
    deploy(shared, DIVERGING)
    shared.operator.approve(item)
    assert shared.item(run).kind == "diverged"
    shared.operator.cancel(run)
    assert shared.ended(run).stop == "canceled"
    assert [line.name for line in shared.vendor.lines("book")] == ["flight"]
    assert not shared.vendor.standing()
    assert not shared.items(run)


def test_open_tasks_stay_on_their_version_while_new_ones_take_the_new(shared, pending):
    run, item = pending
    deploy(shared, None)
    [old] = shared.workers
    new = shared.start(workers=2, apps=APPS, env=DIVERGING).workers[1]
    shared.operator.approve(item)
    assert shared.ended(run).stop == "success"
    assert shared.ended(shared.begin(book("seat"))).stop == "success"
    booked = {line.name: line.pid for line in shared.vendor.lines("book")}
    assert (booked["room"], booked["detour"], booked["seat"]) == (old.pid, new.pid, new.pid)


def test_agents_show_lists_the_versions_that_open_tasks_still_need(shared, pending):
    run, item = pending
    shared.kill("everything")
    shared.start(env=COMPATIBLE)
    shown = json.loads(shared.cli("agents", "show", "clerk", "--json").stdout)
    assert (shown["version"], shown["versions_needed"]) == ("2", {"1": 1})
    assert "version 1: 1" in shared.cli("agents", "show", "clerk").stdout

    shared.operator.approve(item)
    shared.ended(run)
    assert shared.agent("clerk")["versions_needed"] == {}
