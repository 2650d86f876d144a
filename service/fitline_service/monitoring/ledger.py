"""Where the workers add up their counts: one small SQLite database, which outlives any of them."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

PATIENCE_SECONDS = 2.0

_TABLES = """
CREATE TABLE IF NOT EXISTS requests (
    route TEXT, method TEXT, status TEXT, model TEXT, version TEXT, bucket INTEGER,
    requests INTEGER, seconds REAL, rows INTEGER,
    PRIMARY KEY (route, method, status, model, version, bucket)
);
CREATE TABLE IF NOT EXISTS hours (version TEXT, at REAL, tally BLOB, PRIMARY KEY (version, at));
CREATE TABLE IF NOT EXISTS latest (version TEXT, at REAL, tally BLOB);
CREATE INDEX IF NOT EXISTS latest_by_version ON latest (version);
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
        # The counts must survive a killed worker, but they end with the service: no need to sync.
        database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;" + _TABLES)
        weakref.finalize(self, database.close)
        return database

    def announce_batch(self) -> Path | None:
        """The marker, which the caller removes once the batch is written."""
        if self._folder is None:
            return None
        marker = self._folder / f"{token_hex(8)}.pending"
        try:
            marker.touch()
        except OSError:  # No reason to fail a request. Writing the batch will report it.
            return None
        return marker

    def await_batches(self) -> None:
        markers = list(self._folder.glob("*.pending")) if self._folder else []
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (markers := [each for each in markers if each.exists()]) and time.monotonic() < deadline:
            time.sleep(0.01)
        for marker in markers:  # Its worker was killed.
            marker.unlink(missing_ok=True)
