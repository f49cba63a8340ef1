import sqlite3
from contextlib import closing
from datetime import date

import pytest

from tallyward.demos.travel._reading import read_request
from tallyward.demos.travel._world._atlas import load_atlas
from tallyward.demos.travel._world._money import load_rates


@pytest.fixture
def read():
    """Reads a request, and any answers, on Wednesday 13 January 2027."""

    def read(request, *answers, today=date(2027, 1, 13)):
        return read_request(request, answers, today, load_atlas(), load_rates())

    return read


@pytest.fixture
def vendors(tmp_path, monkeypatch):
    """Gives the vendors a database of their own, and runs SQL on it."""
    monkeypatch.setenv("TALLYWARD_DEMO_DIR", str(tmp_path))
    monkeypatch.delenv("TALLYWARD_DEMO_SEED", raising=False)

    def sql(statement):
        with closing(sqlite3.connect(tmp_path / "vendors.db")) as db, db:
            return db.execute(statement).fetchall()

    return sql
