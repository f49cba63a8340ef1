"""The vendors' SQLite file, which several processes use at once."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

_TABLES = (
    "offers (id TEXT PRIMARY KEY, price TEXT, currency TEXT, needs TEXT, expires REAL)",
    "bookings (reference TEXT PRIMARY KEY, key TEXT UNIQUE, offer TEXT, canceled INTEGER DEFAULT 0)",
    "taken (item TEXT, reference TEXT, quantity INTEGER, PRIMARY KEY (item, reference))",
    "charges (reference TEXT PRIMARY KEY, key TEXT UNIQUE, payee TEXT, amount TEXT, currency TEXT,"
    " refunded INTEGER DEFAULT 0)",
)
_FILE = "vendors.db"
_LOCK_WAIT_SECONDS = 20
_READABLE = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


@dataclass(frozen=True)
class Database:
    """Every method of every vendor blocks, so agents call them in a thread."""

    path: Path
    seed: str
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    @classmethod
    def from_environment(cls) -> Self:
        folder = os.environ.get("TALLYWARD_DEMO_DIR") or os.environ.get("TALLYWARD_HOME") or ".tallyward"
        return cls(Path(folder).absolute() / _FILE, os.environ.get("TALLYWARD_DEMO_SEED") or "0")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Holds the write lock from the start, so that nobody takes a seat between a check and a booking."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # A connection lasts one transaction, because each call may come on another thread.
        connection = sqlite3.connect(self.path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
        with closing(connection), connection:
            connection.execute("BEGIN IMMEDIATE")
            for table in _TABLES:
                connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield connection


def count_at_vendors(folder: Path) -> str:
    """What the vendors' own books say, whatever the controller believes."""
    with Database(folder / _FILE, "").transaction() as db:
        booked, canceled = db.execute("SELECT count(*), total(canceled) FROM bookings").fetchone()
        charged, refunded = db.execute("SELECT count(*), total(refunded) FROM charges").fetchone()
    return f"bookings {booked} ({canceled:.0f} canceled), card charges {charged} ({refunded:.0f} refunded)"


def reference_for(prefix: str, key: str) -> str:
    """A booking reference that can be read aloud. The same key always gives the same one."""
    digest = hashlib.sha256(key.encode()).digest()
    return f"{prefix}-{''.join(_READABLE[byte % len(_READABLE)] for byte in digest[:8])}"
