import pytest

from tests.processes.cluster import kill
from tests.processes.project import Project


@pytest.fixture
def project(tmp_path):
    """One for this test alone, with nothing started."""
    with Project(tmp_path) as project:
        yield project


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("shared")) as project:
        yield project.start()


@pytest.fixture
def shared(running):
    """A controller and a worker for all tests of one file. What an earlier test killed is started again."""
    kill(*running.workers[1:])
    running.start().vendor.forget()
    yield running
    running.vendor.release()
