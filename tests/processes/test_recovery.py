"""Open runs go on by themselves after a crash, a long wait or an orderly stop."""

import asyncio
import signal

import pytest

from tests.processes.cluster import PATIENCE, eventually, freeze, kill
from tests.processes.plans import (
    APPS,
    ask,
    book,
    crash,
    delegate,
    emit,
    linger,
    look,
    mark,
    pay,
    sleep,
    together,
    write,
)
from tests.processes.project import Project


def calls(vendor):
    return sorted(line.name for line in vendor.lines() if line.kind in ("read", "book", "refund"))


@pytest.mark.parametrize("victim", ["controller", "workers", "everything"])
def test_a_run_goes_on_after_kill_9_and_no_recorded_step_repeats(shared, victim):
    shared.vendor.hold("middle")
    below = delegate("clerk", look("c"), write("wire", "d"), linger("middle"), write("order", "e"))
    run = shared.begin(emit("one"), together(look("a"), book("b")), delegate("broker", below), emit("two"))
    shared.vendor.reached("middle")
    shared.kill(victim)
    shared.start().vendor.reached("middle", times=2)
    shared.vendor.release()

    run = shared.ended(run)
    assert (run.stop, len(run.tasks), run.spent["steps"], run.spent["EUR"]) == ("success", 3, 7, 3)
    assert calls(shared.vendor) == ["a", "b", "c", "d", "e"]
    assert [event.data["item"] for event in shared.events(run, "emitted")] == ["one", "two"]


def test_a_write_that_ends_while_the_controller_is_dead_keeps_its_receipt_and_needs_nobody(shared):
    shared.vendor.hold("room:request")
    run = shared.begin(write("wire", "room"))
    shared.vendor.reached("room:request")
    shared.kill("controller")
    shared.vendor.release()
    [reference] = eventually(shared.vendor.bookings)

    run = shared.start().ended(run)
    assert (run.stop, run.output) == ("success", [{"name": "room", "reference": reference}])
    assert not shared.events(run, "item_opened")
    assert calls(shared.vendor) == ["room"]


def test_a_run_that_was_accepted_with_no_worker_is_not_lost_and_its_key_still_names_it(shared):
    shared.kill("workers")
    run = shared.begin(book("room"), key="order-17")
    shared.kill("controller")
    assert shared.start().begin(book("room"), key="order-17").id == run.id
    assert shared.ended(run).stop == "success"
    assert calls(shared.vendor) == ["room"]


async def test_a_client_waits_through_a_restart_of_the_controller(shared):
    shared.vendor.hold("room:reply")
    async with shared.client() as client, asyncio.TaskGroup() as group:
        waiting = group.create_task(client.run("planner", [book("room")]))
        await asyncio.to_thread(shared.vendor.reached, "room:reply")
        await asyncio.to_thread(lambda: (shared.kill("controller"), shared.start()))
        shared.vendor.release()
    assert waiting.result().stop == "success"


async def test_a_client_finds_a_controller_that_came_back_on_another_port(shared):
    async with shared.client() as client:
        await client.inbox()
        await asyncio.to_thread(lambda: (shared.kill("controller"), shared.start()))
        assert (await client.run("planner", [look("price")])).stop == "success"


def test_a_dead_workers_task_moves_to_another_worker(shared):
    shared.start(workers=2).vendor.hold("middle")
    run = shared.begin(book("before"), linger("middle"), book("after"))
    dead = shared.worker(shared.vendor.reached("middle"))
    [other] = [worker for worker in shared.workers if worker is not dead]
    kill(dead)
    shared.vendor.release()

    assert shared.ended(run).stop == "success"
    booked = [(line.name, line.pid) for line in shared.vendor.lines("book")]
    assert booked == [("before", dead.pid), ("after", other.pid)]


def test_runs_go_on_after_the_controller_was_frozen_for_longer_than_a_lease(shared):
    shared.vendor.hold("room:reply")
    run = shared.begin(look("price"), write("wire", "room"), book("seat"))
    shared.vendor.reached("room:reply")
    [worker] = shared.workers
    losses = shared.log(worker).count("Lost the controller")
    freeze(shared.controller)
    try:
        shared.vendor.release()
        eventually(lambda: shared.log(worker).count("Lost the controller") > losses)
    finally:
        shared.controller.send_signal(signal.SIGCONT)

    assert shared.ended(run).stop == "success"
    assert calls(shared.vendor) == ["price", "room", "seat"]


@pytest.mark.parametrize("where", ["skill", "tool"])
def test_a_task_that_kills_its_worker_every_time_is_stopped_and_undone_and_its_neighbour_is_not(
    shared, where
):
    shared.vendor.hold("neighbour")
    neighbour = shared.begin(book("seat"), linger("neighbour"))
    shared.vendor.reached("neighbour")
    run = shared.begin(book("room"), delegate("clerk", crash(where)))
    eventually(lambda: shared.vendor.lines("crash"))
    run = shared.until(run, lambda run: keep_two_workers(shared) and run.state == "ended")
    shared.vendor.release()

    assert (run.stop, run.error.code) == ("failure", "agent_error")
    assert "worker" in run.error.message
    assert 2 <= len(shared.vendor.lines("crash")) <= 10
    assert shared.start().ended(neighbour).stop == "success"
    assert shared.vendor.standing() == ["seat"]
    shared.kill("workers")


def keep_two_workers(project):
    """Without waiting for them, since one may be killed before it has said that it is ready."""
    project.workers = [worker for worker in project.workers if worker.poll() is None]
    project.workers += [project.spawn("worker", *APPS) for _ in range(2 - len(project.workers))]
    return True


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("impatient"), 'unload_after = "100ms"') as project:
        yield project.start()


@pytest.mark.parametrize("wait", [ask("Which room?"), pay("deposit"), sleep(1)], ids=lambda step: step["do"])
def test_a_long_wait_unloads_the_task_and_its_end_brings_it_back(impatient, wait):
    impatient.vendor.forget()
    run = impatient.begin(delegate("clerk", mark("top"), look("price"), wait, book("room")))
    eventually(lambda: len(impatient.events(run, "task_unloaded")) == 2)
    for item in impatient.items(run):
        impatient.operator.approve(item) if item.kind == "approval" else impatient.operator.answer(item, "12")

    assert impatient.ended(run).stop == "success"
    assert len(impatient.vendor.lines("mark")) == 2
    assert [name for name in calls(impatient.vendor) if name != "deposit"] == ["price", "room"]


def test_outcomes_that_arrive_while_a_task_is_being_brought_back_are_not_taken_for_divergence(impatient):
    timers = together(*(sleep(round(0.4 + n / 1000, 3)) for n in range(40)))
    for run in [impatient.begin(timers) for _ in range(12)]:
        assert impatient.operator.wait(run).stop == "success", impatient.items(run)


def test_sigterm_lets_a_workers_write_finish_and_moves_its_tasks_to_another(shared):
    shared.start(workers=2).vendor.hold("room:request")
    run = shared.begin(write("wire", "room"), book("seat"))
    leaving = shared.worker(shared.vendor.reached("room:request"))
    leaving.terminate()
    eventually(lambda: shared.agent("planner")["workers"] == 1)
    assert shared.ended(shared.begin(look("meanwhile"))).stop == "success"
    assert leaving.poll() is None
    shared.vendor.release()

    assert leaving.wait(PATIENCE) == 0
    assert shared.ended(run).stop == "success"
    assert [line.name for line in shared.vendor.lines() if line.pid == leaving.pid] == [
        "room:request",
        "room",
    ]
    assert not shared.events(run, "try_failed")
    assert "Traceback" not in shared.log(leaving)


def test_sigterm_lets_a_controller_journal_the_write_that_is_running_and_begin_no_other(shared):
    shared.vendor.hold("room:request")
    run = shared.begin(write("wire", "room"), book("seat"))
    shared.vendor.reached("room:request")
    shared.controller.terminate()
    eventually(lambda: not shared.agent("planner")["online"])
    shared.vendor.release()

    assert shared.controller.wait(PATIENCE) == 0
    assert "Traceback" not in shared.log(shared.controller)
    assert calls(shared.vendor) == ["room"]
    # Now only the journal can know the receipt.
    shared.kill("workers")
    assert shared.start().ended(run).stop == "success"
    assert calls(shared.vendor) == ["room", "seat"]


def test_sigterm_stops_a_worker_whose_controller_is_dead(shared):
    [worker] = shared.workers
    shared.kill("controller")
    worker.terminate()
    assert worker.wait(PATIENCE) == 0
    assert "Traceback" not in shared.log(worker)
