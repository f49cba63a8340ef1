"""Approvals and cancellation, several levels down."""

import signal
import time
from itertools import permutations

import pytest

from tallyward import Conflict
from tests.processes.cluster import eventually, freeze
from tests.processes.plans import app, book, delegate, linger, look, pay, together
from tests.processes.project import Project


def three_levels_down(*plan):
    return delegate("broker", book("seat"), delegate("clerk", delegate("planner", *plan)))


def test_an_approval_three_levels_down_survives_a_restart_of_everything_and_resumes_the_same_task(shared):
    run = shared.begin(three_levels_down(look("price"), pay("room", 80)))
    item = shared.item(run)
    tasks = [task.id for task in shared.operator.get(run).tasks]
    shared.kill("everything")

    assert shared.start().item(run) == item
    assert (len(item.path), item.spend, item.can_undo) == (4, {"EUR": 80}, True)
    assert not shared.vendor.bookings("room")
    shared.operator.approve(item, by="ada")

    run = shared.ended(run)
    assert run.stop == "success"
    assert [task.id for task in run.tasks] == tasks
    assert run.effects[-1].task == tasks[3]
    assert [line.name for line in shared.vendor.lines()] == ["seat", "price", "room"]
    assert [event.data["by"] for event in shared.events(run, "item_closed")] == ["ada"]


def test_a_second_approval_does_nothing(shared):
    run = shared.begin(pay("room"), pay("room"))
    item = shared.item(run)
    shared.operator.approve(item, by="ada")
    twin = shared.item(run)
    assert (twin.arguments, twin.id != item.id) == (item.arguments, True)

    shared.operator.approve(item, by="bob")
    assert shared.items(run) == [twin]
    with pytest.raises(Conflict, match="approved by ada"):
        shared.operator.deny(item)

    shared.operator.approve(twin, by="cy")
    assert shared.ended(run).stop == "success"
    shared.operator.approve(twin, by="bob")
    assert len(shared.vendor.lines("book")) == 2
    assert [event.data["by"] for event in shared.events(run, "item_closed")] == ["ada", "cy"]


def test_an_agents_token_cannot_approve(shared):
    run = shared.begin(pay("room"))
    item = shared.item(run)
    refused = shared.cli(
        "approve", item.id, env={"TALLYWARD_TOKEN": (shared.home / "agent-token").read_text()}
    )
    assert refused.returncode == 2
    assert "operator" in refused.stderr
    assert shared.items(run) == [item]
    assert not shared.vendor.bookings()


FATES = ("approved", "denied", "expired")
ORDERS = ["-".join(order) for order in permutations(FATES)]


@pytest.fixture(scope="module")
def three_pending(tmp_path_factory):
    """For each order, a run that had three approvals pending and saw them closed in that order."""
    with Project(tmp_path_factory.mktemp("pending"), 'approval_timeout = "6s"') as project:
        project.start().vendor.hold("later")

        def child(order, fate):
            # Two are asked later than the third, so that they outlive it.
            wait = [] if fate == "expired" else [linger("later")]
            return delegate(
                "broker", delegate("clerk", book(f"{order} seat {fate}"), *wait, pay(f"{order} {fate}"))
            )

        items = {}

        def asked():
            items.update({item.arguments["name"]: item for item in project.operator.inbox()})
            return len(items)

        def close(order, fates):
            for fate in filter(None, fates.split("-")):
                verb = project.operator.approve if fate == "approved" else project.operator.deny
                verb(items[f"{order} {fate}"])

        runs = {order: project.begin(together(*(child(order, fate) for fate in FATES))) for order in ORDERS}
        eventually(lambda: asked() == len(ORDERS))
        doomed = list(items.values())
        eventually(lambda: time.time() > doomed[0].expires_at.timestamp() - 2.5)
        project.vendor.release()
        eventually(lambda: asked() == 3 * len(ORDERS))
        for order in ORDERS:
            close(order, order.partition("expired")[0])
        eventually(lambda: not any(item in doomed for item in project.operator.inbox()))
        for order in ORDERS:
            close(order, order.partition("expired")[2])
        yield project, runs, items


@pytest.mark.parametrize("order", ORDERS)
def test_of_three_pending_approvals_each_ends_rightly_in_any_order(three_pending, order):
    project, runs, items = three_pending
    run = project.ended(runs[order])
    [[approved, denied, expired]] = run.output
    assert (approved[0][-1]["name"], denied, expired) == (f"{order} approved", "denied", "denied")
    closed = {event.data["item"]: event.data["how"] for event in project.events(run, "item_closed")}
    assert closed == {items[f"{order} {fate}"].id: fate for fate in FATES}
    with pytest.raises(Conflict, match="expired"):
        project.operator.approve(items[f"{order} expired"])

    standing = [name for name in project.vendor.standing() if name.startswith(order)]
    assert standing == [f"{order} approved", f"{order} seat approved"]
    assert not project.vendor.bookings(f"{order} denied") + project.vendor.bookings(f"{order} expired")


def chain(*plan):
    """A > B > C. A and B have booked, and each would book again after C."""
    return (
        book("a"),
        delegate("broker", book("b"), delegate("clerk", *plan, book("late")), book("late")),
        book("late"),
    )


def assert_nothing_is_left(project, run, booked=("a", "b")):
    run = project.ended(run)
    project.vendor.release()
    project.catch_up()

    assert (run.stop, run.error.code) == ("canceled", "canceled")
    assert [(task.state, task.stop) for task in run.tasks] == [("ended", "canceled")] * 3
    assert [line.name for line in project.vendor.lines("book")] == list(booked)
    assert [line.name for line in project.vendor.lines("refund")] == list(reversed(booked))
    assert not project.items(run)
    assert project.operator.get(run) == run


@pytest.mark.parametrize("step", [look("c"), linger("c:reply")], ids=["in a tool", "in its own code"])
def test_cancelling_the_root_stops_a_grandchild_that_is_running(shared, step):
    shared.vendor.hold("c:reply")
    run = shared.begin(*chain(step))
    shared.vendor.reached("c:reply")
    shared.operator.cancel(run)
    assert_nothing_is_left(shared, run)


def test_cancelling_the_root_waits_for_a_grandchilds_write_and_then_undoes_it(shared):
    shared.vendor.hold("c:request")
    run = shared.begin(*chain(book("c")))
    shared.vendor.reached("c:request")
    assert shared.operator.cancel(run).state == "stopping"
    shared.vendor.release()
    assert_nothing_is_left(shared, run, booked=("a", "b", "c"))


def test_cancelling_the_root_voids_a_grandchilds_approval(shared):
    run = shared.begin(*chain(pay("c")))
    item = shared.item(run)
    shared.operator.cancel(run)
    with pytest.raises(Conflict, match="no longer needed"):
        shared.operator.approve(item)
    assert_nothing_is_left(shared, run)


def test_cancelling_the_root_stops_a_grandchild_that_its_worker_has_not_acknowledged(project):
    project.start(apps=[app("planner"), app("broker")])
    clerk = project.start_worker(app("clerk"))
    freeze(clerk)
    run = project.begin(*chain())
    project.until(run, lambda run: [task.state for task in run.tasks[2:]] == ["running"])
    project.operator.cancel(run)
    project.ended(run)
    clerk.send_signal(signal.SIGCONT)
    assert_nothing_is_left(project, run)


def test_a_cancellation_survives_a_restart_of_everything(shared):
    shared.vendor.hold("c:reply")
    run = shared.begin(*chain(look("c")))
    shared.vendor.reached("c:reply")
    shared.kill("workers")
    assert shared.operator.cancel(run).state == "stopping"
    shared.kill("controller")
    assert_nothing_is_left(shared.start(), run)
