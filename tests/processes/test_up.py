"""`init` and `up`, as a new user meets them."""

import json
import re
import shlex
import signal

import psutil
import pytest

from tests.processes.cluster import PATIENCE, eventually
from tests.processes.plans import app, book, write
from tests.processes.project import assert_refused

ONE_WORKER = f'[agents.planner]\napp = "{app("planner")}"\n'


def test_init_writes_a_project_that_runs_as_it_is_and_ctrl_c_leaves_no_process_behind(project):
    init = project.cli("init")
    assert init.returncode == 0
    up = project.up()
    assert len(project.processes()) == 4

    suggested = shlex.split(re.search(r"^ +tallyward (run .*)$", init.stdout, re.M)[1])
    bought = project.cli(*suggested, "--yes")
    assert (bought.returncode, bought.stdout[:27]) == (0, "Bought coffee for EUR 12.50")
    refused = project.cli("run", "buyer", "coffee", "--budget", "EUR=5")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "needs EUR 12.50" in refused.stderr

    up.send_signal(signal.SIGINT)
    assert up.wait(PATIENCE) == 0
    assert not project.processes()
    assert "Traceback" not in project.log(up)
    assert_refused(project.cli("runs"), "No controller", "tallyward up")


def test_init_overwrites_nothing(project):
    written = json.loads(project.cli("init", "new/shop", "--json").stdout)["files"]
    assert written == ["new/shop/tallyward.toml", "new/shop/shop.py"]
    (project.folder / "shop.py").write_text("mine")
    assert_refused(project.cli("init"), "shop.py", "already exists")
    assert (project.folder / "shop.py").read_text() == "mine"
    assert not (project.folder / "tallyward.toml").exists()


@pytest.fixture
def up(project):
    (project.folder / "tallyward.toml").write_text(ONE_WORKER)
    return project.up()


def test_up_restarts_a_dead_worker_and_its_run_goes_on(project, up):
    project.vendor.hold("room:reply")
    run = project.begin(book("room"))
    psutil.Process(project.vendor.reached("room:reply")).kill()
    project.vendor.release()
    assert project.ended(run).stop == "success"
    assert len(project.vendor.bookings()) == 1
    assert "A worker of planner stopped" in project.log(up)
    assert len(project.processes()) == 2


def test_kill_9_of_up_leaves_no_process_behind_even_if_a_tool_will_not_stop(project, up):
    project.vendor.hold("room:request")
    project.begin(book("room"))
    project.vendor.reached("room:request")
    up.kill()
    eventually(lambda: not project.processes())


def test_ctrl_c_again_ends_the_wait_for_a_tool_that_will_not_stop(project, up):
    project.vendor.hold("room:request")
    project.begin(book("room"))
    project.vendor.reached("room:request")
    up.send_signal(signal.SIGINT)
    eventually(lambda: not project.agent("planner")["online"])
    up.send_signal(signal.SIGINT)
    assert up.wait(PATIENCE) == 0
    assert not project.processes()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_stopping_up_lets_a_write_finish_and_the_next_up_goes_on(project, up, stop):
    project.vendor.hold("room:request")
    run = project.begin(write("wire", "room"), book("seat"))
    project.vendor.reached("room:request")
    up.send_signal(stop)
    eventually(lambda: not project.agent("planner")["online"])
    project.vendor.release()
    assert up.wait(PATIENCE) == 0
    assert not project.processes()

    project.up()
    assert project.operator.wait(run).stop == "success"
    assert [line.name for line in project.vendor.lines("book")] == ["room", "seat"]


def test_ctrl_c_while_workers_are_still_starting_leaves_no_process_behind(project):
    (project.folder / "tallyward.toml").write_text(f"{ONE_WORKER}workers = 2\n")
    up = project.spawn("up")
    eventually(lambda: len(project.processes()) > 1)
    up.send_signal(signal.SIGINT)
    assert up.wait(PATIENCE) == 0
    eventually(lambda: not project.processes())
    assert "Traceback" not in project.log(up)


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("missing:agent", ["no module missing"]),
        ("typo:agent", ["typo.py", "line 2", "undefined_name"]),
        (app("clerk"), ["[agents.clerk]"]),
    ],
    ids=["no module", "a mistake in the module", "another name"],
)
def test_up_with_a_worker_that_cannot_start_says_why_and_leaves_nothing_running(project, agent, words):
    (project.folder / "typo.py").write_text("\nundefined_name\n")
    (project.folder / "tallyward.toml").write_text(f'{ONE_WORKER}[agents.other]\napp = "{agent}"\n')
    result = project.cli("up")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert all(word in result.stderr for word in ["other", *words]), result.stderr
    assert not project.processes()


WITH_A_SERVER = """
import subprocess, sys
from tests.processes.agents import planner

subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"])
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_process_that_an_agent_started_does_not_outlive_up(project, stop):
    (project.folder / "served.py").write_text(WITH_A_SERVER)
    (project.folder / "tallyward.toml").write_text('[agents.planner]\napp = "served:planner"\n')
    up = project.up()
    assert len(project.processes()) == 3
    up.send_signal(stop)
    eventually(lambda: not project.processes(), timeout=20)
