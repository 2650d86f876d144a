"""Where one server's workers add up their counts: a small SQLite database, which outlives any of them."""

import fcntl
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from fitline_service.telemetry.drift.counts import Counts

PATIENCE_SECONDS = 2.5

Events = Mapping[tuple[str, str, int], int]  # By counter, model and version.

_TABLES = """
CREATE TABLE IF NOT EXISTS requests (
    route TEXT, method TEXT, status TEXT, model TEXT, version TEXT, bucket INTEGER,
    requests INTEGER, seconds REAL, rows INTEGER,
    PRIMARY KEY (route, method, status, model, version, bucket)
);
CREATE TABLE IF NOT EXISTS events (
    counter TEXT, model TEXT, version INTEGER, count INTEGER, PRIMARY KEY (counter, model, version)
);
CREATE TABLE IF NOT EXISTS drift (
    model TEXT, identity TEXT, counts BLOB, unshared INTEGER, shared_at REAL, PRIMARY KEY (model, identity)
);
CREATE TABLE IF NOT EXISTS journals (model TEXT PRIMARY KEY, error TEXT);
CREATE TABLE IF NOT EXISTS replica (name TEXT);
INSERT INTO replica SELECT lower(hex(randomblob(8))) WHERE NOT EXISTS (SELECT * FROM replica);
"""


class Ledger:
    """Kept in `folder`, or in memory if there is none and so no other worker.

    Workers write in batches. Each leaves a marker in the folder while it holds a batch, so that a
    reader can wait for exactly the requests that were answered before it asked.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None  # Opened on first use: it cannot cross a fork.

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._connection is None:
                self._connection = self._connect()
            with self._connection as database:
                database.execute("BEGIN IMMEDIATE")
                yield database

    def _connect(self) -> sqlite3.Connection:
        place = self._folder / "counts.sqlite" if self._folder else ":memory:"
        database = sqlite3.connect(place, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, database.close).atexit = False  # The last counts are written at exit.
        # The counts must survive a killed worker, but they end with the service: no need to sync.
        database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;" + _TABLES)
        return database

    @property
    def replica(self) -> str:
        """A name for this run of the server."""
        with self.transaction() as database:
            return str(database.execute("SELECT name FROM replica").fetchone()[0])

    def announce(self, state: str = "pending") -> Path | None:
        """A marker, which the caller removes once its batch is written. One that is `held` waits to be hurried."""
        if self._folder is None:
            return None
        marker = self._folder / f"{token_hex(8)}.{state}"
        try:
            marker.touch()
        except OSError:  # No reason to fail a request. Writing the batch will report it.
            return None
        return marker

    def hurry(self) -> None:
        """Makes every `held` marker `pending`, which tells its worker to write now."""
        for marker in self._folder.glob("*.held") if self._folder else []:
            with suppress(OSError):
                marker.rename(marker.with_suffix(".pending"))

    def await_batches(self) -> None:
        markers = list(self._folder.glob("*.pending")) if self._folder else []
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (markers := [each for each in markers if each.exists()]) and time.monotonic() < deadline:
            time.sleep(0.01)
        for marker in markers:  # Its worker was killed.
            marker.unlink(missing_ok=True)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """One worker at a time, without holding up the database."""
        if self._folder is None:
            yield
            return
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def add_events(database: sqlite3.Connection, events: Events) -> None:
    database.executemany(
        "INSERT INTO events VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
        ((*key, count) for key, count in events.items()),
    )


def read_counts(database: sqlite3.Connection, model: str, identity: str) -> Counts:
    found = database.execute("SELECT counts FROM drift WHERE model = ? AND identity = ?", (model, identity)).fetchone()
    return Counts.from_bytes(found[0]) if found else Counts()


def add_counts(database: sqlite3.Connection, model: str, identity: str, counts: Counts, now: float) -> None:
    total = (read_counts(database, model, identity) + counts).compacted(now)
    database.execute(
        "INSERT INTO drift VALUES (?, ?, ?, 1, 0) "
        "ON CONFLICT DO UPDATE SET counts = excluded.counts, unshared = unshared + 1",
        (model, identity, bytes(total)),
    )
