"""A journal that cannot be used is refused and left alone; one that can is copied and pruned safely."""

import resource
import shutil
import sqlite3
import sys
from contextlib import closing, suppress

import psutil
import pytest

from tallyward import NotFound, Unavailable
from tests.processes.cluster import PATIENCE, eventually
from tests.processes.plans import ask, book, delegate, look, pay, write
from tests.processes.project import Project, assert_refused, no_file_beyond


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The file of a controller that was stopped in order: r1 has ended, and r2 waits for approval."""
    with Project(tmp_path_factory.mktemp("original")) as project:
        project.start().ended(project.begin(book("ended-flight")))
        project.item(project.begin(book("open-flight"), pay("room")))
        project.controller.terminate()
        assert project.controller.wait(PATIENCE) == 0
        return project.home / "journal.db"


@pytest.fixture
def journal(project, original):
    project.home.mkdir()
    return shutil.copy(original, project.home / "journal.db")


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def assert_finishes_its_open_run(project):
    [item] = project.operator.inbox()
    assert project.ended(project.operator.approve(item)).stop == "success"
    assert project.operator.get("r1").stop == "success"
    assert [line.name for line in project.vendor.lines("book")] == ["room"]


def edit(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def foreign(path):
    path.unlink()
    execute(path, "CREATE TABLE customers (name)")


DAMAGE = {
    "a newer format": (lambda path: execute(path, "PRAGMA user_version = 999"), "newer", "Upgrade"),
    "another program's database": (foreign, "not a journal", "--store"),
    "text": (edit(lambda _: b"not a database\n" * 500), "corrupt", "backup"),
    "cut short": (edit(lambda data: data[: len(data) // 2]), "corrupt", "backup"),
    "zeroed pages": (edit(lambda data: data[:4096].ljust(len(data), b"\0")), "corrupt", "backup"),
    "a changed record": (
        edit(lambda data: data.replace(b"open-flight", b"open-fright")),
        "corrupt",
        "backup",
    ),
    "a missing table": (lambda path: execute(path, "DROP TABLE days"), "corrupt", "backup"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_journal_that_cannot_be_used_is_refused_and_left_as_it_is(project, journal, damage):
    spoil, *words = DAMAGE[damage]
    spoil(journal)
    before = journal.read_bytes()
    assert_refused(project.cli("controller"), journal, *words)
    assert journal.read_bytes() == before


def test_a_corrupt_record_of_an_ended_run_is_reported_and_stops_no_other_run(project, journal):
    edit(lambda data: data.replace(b"ended-flight", b"ended-fright"))(journal)
    project.start()
    assert_refused(project.cli("show", "r1"), "corrupt", "r1")
    [item] = project.operator.inbox()
    assert project.ended(project.operator.approve(item)).stop == "success"


def test_a_backup_of_a_corrupt_journal_is_refused(project, journal):
    edit(lambda data: data.replace(b"open-flight", b"open-fright"))(journal)
    assert_refused(project.cli("backup", "copy.db"), "corrupt")
    assert not (project.folder / "copy.db").exists()


def test_a_second_controller_on_the_same_file_is_refused_and_disturbs_nothing(project, journal):
    url = project.start().url
    link = project.folder / "link.db"
    link.symlink_to(journal)
    elsewhere = {"TALLYWARD_HOME": str(project.folder / "elsewhere")}
    assert_refused(project.cli("controller"), "Another controller", journal)
    assert_refused(
        project.cli("controller", "--store", f"sqlite:///{link}", env=elsewhere), "Another controller"
    )
    assert project.url == url
    assert_finishes_its_open_run(project)


@pytest.mark.parametrize("room", [0, 8192])
def test_a_first_start_on_a_full_disk_is_refused_and_works_once_there_is_space(project, room):
    assert_refused(project.cli("controller", preexec_fn=no_file_beyond(room)), "disk")
    assert project.start().ended(project.begin(book("room"))).stop == "success"
    assert (project.home / ".gitignore").exists()


def test_a_full_disk_refuses_a_start_and_a_backup_and_damages_nothing(project, journal):
    assert_refused(project.cli("controller", preexec_fn=no_file_beyond(0)), "disk")
    assert_refused(project.cli("backup", "copy.db", preexec_fn=no_file_beyond(32 * 1024)), "disk")
    assert not list(project.folder.glob("*copy.db*"))
    assert_finishes_its_open_run(project.start())


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can change the limits of a running process.")
def test_a_disk_that_fills_up_refuses_new_work_and_runs_go_on_when_space_returns(project):
    vendor = project.start().vendor
    vendor.hold("room:request")
    run = project.begin(book("flight"), delegate("clerk", write("wire", "room"), book("taxi")))
    waiting = project.begin(pay("deposit"))
    item = project.item(waiting)
    vendor.reached("room:request")
    controller = psutil.Process(project.controller.pid)
    usual = controller.rlimit(resource.RLIMIT_FSIZE)
    controller.rlimit(resource.RLIMIT_FSIZE, ((project.home / "journal.db-wal").stat().st_size, usual[1]))

    assert_refused(project.cli("approve", item.id), "disk", "free some space")
    vendor.release()
    eventually(lambda: vendor.bookings("room"))
    assert_refused(project.cli("run", "planner", "[]", "--detach"), "disk", "free some space")
    assert vendor.standing() == ["flight", "room"]

    controller.rlimit(resource.RLIMIT_FSIZE, usual)

    def answers():
        with suppress(Unavailable):
            return project.operator.inbox()

    assert eventually(answers) == [item]
    assert project.ended(run).stop == "success"
    assert [line.name for line in vendor.lines("book")] == ["flight", "room", "taxi"]
    assert "disk may be full" in project.log(project.controller)
    assert "Traceback" not in project.log(project.controller) + project.log(project.workers[0])
    project.kill("everything")
    assert execute(project.home / "journal.db", "PRAGMA integrity_check") == [("ok",)]
    assert execute(project.home / "journal.db", "SELECT count(*) FROM runs") == [(2,)]


def test_a_backup_taken_online_opens_and_finishes_its_runs_with_the_same_keys(project):
    vendor = project.start().vendor
    vendor.hold("flight:reply")
    ended = project.ended(project.begin(look("price")))
    booking, waiting = project.begin(book("flight")), project.begin(book("seat"), pay("room"))
    item = project.item(waiting)
    vendor.reached("flight:reply")
    project.kill("workers")
    project.until(booking, lambda run: run.effects)
    assert project.cli("backup", "copy.db").returncode == 0
    assert_refused(project.cli("backup", "copy.db"), "already exists")
    project.kill("everything")
    shutil.rmtree(project.home)
    vendor.release()

    project.controller = project.start_controller("--store", "sqlite:///copy.db")
    project.start().operator.approve(item)
    assert project.operator.get(ended) == ended
    assert [project.ended(run).stop for run in (booking, waiting)] == ["success", "success"]
    assert vendor.standing() == ["flight", "room", "seat"]


def test_retention_prunes_ended_runs_only_and_never_gives_their_ids_out_again(tmp_path):
    with Project(tmp_path, 'retention = "200ms"') as project:
        waiting = project.start().begin(book("flight"), ask("Which room?"), book("room"))
        item = project.item(waiting)
        ended = project.begin(book("seat"))

        def pruned():
            try:
                project.operator.get(ended)
            except NotFound:
                return True
            return False

        eventually(pruned)
        assert execute(project.home / "journal.db", "SELECT DISTINCT run FROM entries") == [(1,)]
        project.kill("controller")
        assert project.start().items(waiting) == [item]
        assert project.begin().id == "r3"
        project.operator.answer(item, "12")
        eventually(lambda: project.vendor.bookings("room"))
        assert [line.name for line in project.vendor.lines()] == ["flight", "seat", "room"]
