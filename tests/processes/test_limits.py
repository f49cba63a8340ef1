"""A limit holds when many children, in several processes, ask at the same moment."""

from collections import Counter

import pytest

from tallyward import Budget
from tests.processes.cluster import eventually
from tests.processes.plans import book, delegate, linger, look, together
from tests.processes.project import Project

CONFIG = """
[budget.level.2]
EUR = 9

[budget.level.3]
steps = 9

[agents.clerk]
budget = { EUR = 9 }
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("fleet"), CONFIG) as project:
        yield project.start(workers=3)


def crowd(*agents):
    """64 children that wait at one gate and then book."""
    return together(
        *(delegate(agents[n % len(agents)], linger("gate"), book(f"seat-{n}")) for n in range(64))
    )


CROWDS = {
    "a named meter of the run": (crowd("broker"), Budget(meters={"EUR": 9})),
    "the steps of the run": (crowd("broker"), Budget(steps=64 + 9)),
    "an agent": (crowd("clerk"), None),
    "a named meter of a level": (delegate("planner", crowd("broker", "planner")), None),
    "the steps of a level": (delegate("planner", delegate("broker", crowd("broker", "planner"))), None),
}


@pytest.mark.parametrize("limit", CROWDS)
def test_64_children_released_together_under_a_limit_of_9_make_exactly_9_calls(fleet, limit):
    vendor, (step, budget) = fleet.vendor, CROWDS[limit]
    vendor.forget()
    vendor.hold("gate")
    run = fleet.begin(step, budget=budget)
    vendor.reached("gate", times=64)
    vendor.release()

    run = fleet.ended(run)
    assert {line.pid for line in vendor.lines("held")} == {worker.pid for worker in fleet.workers}
    assert len(vendor.lines("book")) == 9
    assert (run.stop, run.spent["EUR"]) == ("success", 9)
    assert Counter(task.stop for task in run.tasks[-64:]) == {"success": 9, "budget": 55}


def test_what_running_calls_hold_is_still_held_after_the_controller_is_killed(fleet):
    vendor = fleet.vendor
    vendor.forget()
    vendor.hold(*(f"seat-{n}:reply" for n in range(64)))
    run = fleet.begin(crowd("broker"), budget=Budget(meters={"EUR": 9}))
    fleet.until(run, lambda run: len(fleet.events(run, "call_queued")) == 55)
    fleet.kill("controller")
    fleet.start(workers=3).catch_up()
    vendor.release()

    run = fleet.ended(run)
    assert (run.stop, run.spent["EUR"], len(vendor.bookings())) == ("success", 9, 9)


def test_work_spreads_over_the_workers_of_one_agent(fleet):
    eventually(lambda: fleet.agent("broker")["workers"] == 3)
    vendor, replies = fleet.vendor, [f"price-{n}:reply" for n in range(30)]
    vendor.forget()
    vendor.hold(*replies)
    run = fleet.begin(together(*(delegate("broker", look(f"price-{n}")) for n in range(30))))
    vendor.reached(*replies)
    vendor.release()

    assert fleet.ended(run).stop == "success"
    shares = Counter(line.pid for line in vendor.lines("read"))
    assert all(shares[worker.pid] >= 8 for worker in fleet.workers), shares
