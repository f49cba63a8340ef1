"""A write happens once and is undone once, whatever becomes of the processes around it."""

import signal

import pytest

from tallyward import Budget
from tests.processes.cluster import eventually, freeze
from tests.processes.plans import book, delegate, first, linger, look, together, write
from tests.processes.project import Project

TOOLS = ("book", "order", "wire")


@pytest.fixture(scope="module", params=["connection", "workers", "everything"])
def lost_replies(request, tmp_path_factory):
    """A run for each tool. The vendor has charged, and the reply was lost with what the parameter names."""
    with Project(tmp_path_factory.mktemp("lost")) as project:
        vendor, replies = project.start().vendor, [f"{tool}:reply" for tool in TOOLS]
        vendor.hold(*replies)
        runs = {tool: project.begin(write(tool, tool, 40)) for tool in TOOLS}
        vendor.reached(*replies)
        if request.param == "connection":
            for reply in replies:
                vendor.lose_once(reply)
        else:
            project.kill(request.param)
        vendor.release()
        yield project.start(), runs


def assert_charged_once(project, run, name):
    run = project.ended(run)
    [reference] = project.vendor.bookings(name)
    receipt = {"name": name, "reference": reference}
    assert (run.stop, run.output) == ("success", [receipt])
    assert [(effect.state, effect.result) for effect in run.effects] == [("standing", receipt)]
    assert run.spent["EUR"] == 40
    assert not project.vendor.refunds(name)
    assert not project.items(run)


def test_an_idempotent_write_whose_reply_is_lost_is_repeated_with_its_key(lost_replies):
    project, runs = lost_replies
    assert_charged_once(project, runs["book"], "book")
    original, repeat = project.vendor.lines("book", "book")
    assert repeat.key == original.key


def test_a_write_whose_reply_is_lost_is_reconciled_and_not_repeated(lost_replies):
    project, runs = lost_replies
    assert_charged_once(project, runs["order"], "order")


def test_a_person_is_asked_about_a_lost_reply_that_nothing_can_recover(lost_replies):
    project, runs = lost_replies
    item = project.item(runs["wire"])
    waiting = project.operator.get(runs["wire"])
    assert (item.kind, item.tool, item.arguments) == (
        "unknown_outcome",
        "wire",
        {"name": "wire", "price": 40},
    )
    assert (waiting.state, waiting.effects[0].state, waiting.spent["EUR"]) == ("waiting", "unknown", 40)

    [reference] = project.vendor.bookings("wire")
    project.operator.settle(item.effect, "done", result={"name": "wire", "reference": reference})
    assert_charged_once(project, waiting, "wire")


@pytest.fixture(scope="module")
def thawed(tmp_path_factory):
    """A worker was frozen in six writes until each had been dealt with without it, and has now woken."""
    with Project(tmp_path_factory.mktemp("frozen")) as project:
        vendor, [frozen] = project.start().vendor, project.workers
        cases = [(tool, point) for tool in TOOLS for point in ("request", "reply")]
        points = [f"{tool}-{point}:{point}" for tool, point in cases]
        vendor.hold(*points)
        runs = {f"{tool}-{point}": project.begin(write(tool, f"{tool}-{point}", 40)) for tool, point in cases}
        vendor.reached(*points)
        freeze(frozen)
        vendor.release()
        project.start(workers=2)
        for run in runs.values():
            project.until(run, lambda run: run.state in ("ended", "waiting"))
        frozen.send_signal(signal.SIGCONT)
        eventually(lambda: sum(line.pid == frozen.pid for line in vendor.lines("book")) == len(cases))
        yield project, runs


@pytest.mark.parametrize("name", ["book-request", "book-reply", "order-reply", "wire-request", "wire-reply"])
def test_a_booking_that_outlasts_its_frozen_workers_lease_happens_once_and_keeps_its_receipt(thawed, name):
    project, runs = thawed
    assert_charged_once(project, runs[name], name)


def test_a_booking_that_lands_after_it_was_given_up_keeps_its_receipt_and_is_undone(thawed):
    project, runs = thawed
    run = project.until(runs["order-request"], lambda run: [e.state for e in run.effects] == ["undone"])
    [reference] = project.vendor.bookings("order-request")
    assert (run.stop, run.error.code, run.spent["EUR"]) == ("failure", "not_done", 0)
    assert run.effects[0].result["reference"] == reference
    assert project.vendor.refunds("order-request") == [reference]


def test_a_worker_that_wakes_after_its_lease_takes_work_again(thawed):
    project, _ = thawed
    eventually(lambda: project.agent("planner")["workers"] == 2)
    run = project.ended(project.begin(together(*(delegate("clerk", look(f"after-{n}")) for n in range(8)))))
    assert run.stop == "success"
    assert {line.pid for line in project.vendor.lines("read")} == {worker.pid for worker in project.workers}


@pytest.mark.parametrize("victim", ["controller", "everything"])
def test_a_flight_is_cancelled_once_if_the_budget_runs_out_and_its_undo_is_cut_off(shared, victim):
    vendor, points = shared.vendor, ["early:undo-request", "late:undo-reply"]
    vendor.hold(*points)
    out_of_money = shared.begin(
        delegate("broker", book("early", 900)),
        delegate("clerk", book("hotel", 700)),
        budget=Budget(meters={"EUR": 1500}),
    )
    out_of_steps = shared.begin(delegate("broker", book("late", 900)), book("hotel"), budget=Budget(steps=2))
    vendor.reached(*points)
    shared.kill(victim)
    vendor.release()
    shared.start()

    for run, flight in ((out_of_money, "early"), (out_of_steps, "late")):
        run = shared.ended(run)
        assert (run.stop, run.error.code, run.spent["EUR"]) == ("budget", "budget_exhausted", 0)
        assert [effect.state for effect in run.effects] == ["undone"]
        assert len(vendor.bookings(flight)) == 1
        assert vendor.refunds(flight) == vendor.bookings(flight)
    assert not vendor.bookings("hotel")


def five_children(hang, **budget):
    """Children 0, 2 and 4 hang, and would book afterwards."""
    return [
        delegate("clerk", *([] if n % 2 else [hang(f"slow-{n}")]), book(f"room-{n}"), **budget)
        for n in range(5)
    ]


HANGS = {"in a tool": look, "in their own code": lambda name: linger(f"{name}:reply")}
SLOW = [f"slow-{n}:reply" for n in (0, 2, 4)]


def assert_late_replies_change_nothing(project, run):
    story = project.story(run)
    project.vendor.release()
    project.catch_up()
    assert project.operator.get(run) == run
    assert project.story(run) == story
    assert project.vendor.standing() == ["room-1", "room-3"]
    assert len(project.vendor.bookings()) == 2


@pytest.mark.parametrize("where", HANGS)
def test_a_parent_has_two_results_in_time_when_three_of_five_children_run_out_of_theirs(shared, where):
    shared.vendor.hold(*SLOW)
    run = shared.ended(shared.begin(together(*five_children(HANGS[where], time=2)), budget=Budget(time=30)))
    assert run.stop == "success"
    [results] = run.output
    assert results[::2] == ["budget_exhausted"] * 3
    assert [receipt["name"] for [receipt] in results[1::2]] == ["room-1", "room-3"]
    assert_late_replies_change_nothing(shared, run)


@pytest.mark.parametrize("where", HANGS)
def test_a_parent_that_needs_two_of_five_does_not_wait_for_the_three_that_hang(shared, where):
    shared.vendor.hold(*SLOW, "room-3:request")
    run = shared.begin(first(2, *five_children(HANGS[where])), budget=Budget(time=30))
    shared.vendor.reached(*SLOW)
    shared.vendor.release("room-3:request")
    run = shared.ended(run)
    assert run.stop == "success"
    assert sorted(receipt["name"] for [receipt] in run.output[0]) == ["room-1", "room-3"]
    assert [task.stop for task in run.tasks[1::2]] == ["canceled"] * 3
    assert_late_replies_change_nothing(shared, run)


def test_children_that_hang_in_a_write_are_undone_when_it_lands_and_the_parent_keeps_its_two_results(shared):
    shared.vendor.hold(*SLOW, "room-3:request")
    run = shared.begin(first(2, *five_children(book)), budget=Budget(time=3))
    shared.vendor.reached(*SLOW)
    shared.vendor.release("room-3:request")
    shared.until(run, lambda run: run.tasks[0].seconds > 3)
    shared.vendor.release()
    run = shared.ended(run)
    assert run.stop == "success", shared.story(run)
    assert shared.vendor.standing() == ["room-1", "room-3"]
    assert len(shared.vendor.bookings()) == 5


@pytest.mark.parametrize("point", ["second:request", "second:reply", "second:done"])
def test_when_two_children_book_and_the_parent_takes_the_first_the_other_is_undone(shared, point):
    vendor = shared.vendor
    vendor.hold("first:request", point)
    children = (
        delegate("broker", book("first", 30)),
        delegate("clerk", book("second", 50), linger("second:done")),
    )
    run = shared.begin(first(1, *children))
    vendor.reached(point)
    vendor.release("first:request")
    shared.until(run, lambda run: run.tasks[2].state in ("stopping", "ended"))
    vendor.release()

    run = shared.ended(run)
    assert (run.stop, run.output[0][0][0]["name"], run.spent["EUR"]) == ("success", "first", 30)
    assert vendor.standing() == ["first"]
    assert len(vendor.refunds("second")) == 1


def test_a_child_that_succeeded_but_was_not_taken_is_undone_even_after_a_restart(shared):
    vendor = shared.vendor
    vendor.hold("second:request", "parent")
    run = shared.begin(
        first(1, delegate("broker", book("first")), delegate("clerk", book("second"))), linger("parent")
    )
    vendor.reached("parent")
    vendor.release("second:request")
    shared.until(run, lambda run: run.tasks[2].stop == "success")
    shared.kill("everything")
    vendor.release()

    run = shared.start().ended(run)
    assert (run.stop, run.output[0][0][0]["name"]) == ("success", "first")
    assert vendor.standing() == ["first"]
    assert len(vendor.refunds("second")) == 1
