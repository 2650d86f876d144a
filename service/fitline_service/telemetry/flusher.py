"""One thread in each worker takes the journal and the drift counts to the store, so that no request waits on it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from fitline_models.core.errors import StoreError
from fitline_models.core.text import counted
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import Entry
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.retention import Retention
from fitline_models.monitoring.segments import Segments
from fitline_models.monitoring.writer import JournalWriter
from fitline_models.registry.store import ModelState, Store
from fitline_service.telemetry.drift.counts import DAY, HOUR
from fitline_service.telemetry.drift.replicas import remove_spent_counts, share_counts
from fitline_service.telemetry.ledger import Ledger, read_counts

FOLDER_SECONDS = 2.0  # Between two writes of one thing.
S3_SECONDS = 60.0  # Longer, because each write is billed.
S3_SECONDS_A_MODEL = 20.0  # Longer still with many busy models, which then cost no more than three.
STOP_SECONDS = 6.0
_GLANCE_SECONDS = 0.1

_log = logging.getLogger("fitline.monitoring")


class Flusher:
    """It writes at once after a quiet spell, and otherwise when its interval is up or another worker hurries it."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        self.retention = Retention.from_environment()
        self._writers: dict[ModelPaths, JournalWriter] = {}
        self._counted: set[ModelPaths] = set()  # The ledger may have counts of theirs that the store has not.
        self._marker: Path | None = None
        self._thread: threading.Thread | None = None
        self._due = 0.0
        self._lock, self._writing, self._stopping = threading.Lock(), threading.Lock(), threading.Event()
        self._log_once = lru_cache(maxsize=256)(_log.error)

    def journal(self, version: Version, entry: Entry, events: Counter[tuple[str, str, int]]) -> None:
        home = ModelPaths(self._store, version.name, version.identity)
        with self._lock:
            writer = self._writers.get(home) or self._writers.setdefault(home, JournalWriter(home, self.retention))
        events["journal_lost_rows", version.name, version.number] += (lost := writer.add(entry))
        events["journal_rows", version.name, version.number] += len(getattr(entry, "ids", ())) - lost
        with self._lock:
            self._marker = self._marker or self._ledger.announce("held")
            self._start()

    def counted(self, versions: Iterable[Version]) -> None:
        with self._lock:
            for version in versions:
                self._counted.add(ModelPaths(self._store, version.name, version.identity))
                self._start()

    def write_journals(self) -> None:
        with self._writing:
            with self._lock:
                marker, self._marker = self._marker, None
                writers = [writer for writer in self._writers.values() if writer.waiting]
            errors = [
                (writer.home.name, self._attempt(writer.flush, "Predictions wait in memory.")) for writer in writers
            ]
            self._attempt(lambda: self._publish(errors), "")
            if marker:
                marker.unlink(missing_ok=True)
                marker.with_suffix(".pending").unlink(missing_ok=True)  # Its name, if it was hurried.

    def stop(self) -> None:
        """A last try, which a silent store cannot hold up for long."""
        self._stopping.set()
        with self._lock:
            self._start()
            thread = self._thread
        if thread:
            thread.join(STOP_SECONDS)
        for home, writer in self._writers.copy().items():
            if rows := writer.waiting_rows:
                _log.error("%s of %s never reached the journal.", counted(rows, "prediction"), home.name)

    def sweep_daily(self, states: Callable[[], Iterable[ModelState]]) -> None:
        """Removes what has grown too old, even of a model that has no traffic."""

        def sweep() -> None:
            pause = HOUR
            while not self._stopping.wait(pause):
                for state in states():
                    with suppress(StoreError):
                        self.sweep(ModelPaths(self._store, state.name, state.identity))
                pause = DAY

        threading.Thread(target=sweep, name="sweeping", daemon=True).start()

    def sweep(self, home: ModelPaths) -> None:
        remove_spent_counts(home, time.time())
        if self.retention:
            Segments(home, "journal", self.retention).trim()
            Segments(home, "actuals", self.retention).trim()

    def _start(self) -> None:
        if self._thread is None and self._has_work():
            self._thread = threading.Thread(target=self._run, name="keeper", daemon=True)
            self._thread.start()

    def _has_work(self) -> bool:
        return bool(self._counted) or any(writer.waiting for writer in self._writers.values())

    def _interval(self) -> float:
        with self._lock:
            busy = self._counted | {home for home, writer in self._writers.items() if writer.waiting}
        return max(S3_SECONDS, S3_SECONDS_A_MODEL * len(busy)) if self._store.objects.billed else FOLDER_SECONDS

    def _run(self) -> None:
        while True:
            while time.monotonic() < self._due and not self._stopping.wait(_GLANCE_SECONDS):
                if (marker := self._marker) and not marker.exists():
                    self.write_journals()
            last, interval = self._stopping.is_set(), self._interval()
            self._due = time.monotonic() + interval
            self.write_journals()
            with self._lock:
                homes, self._counted = self._counted, set()
            unshared = {home for home in homes if not self._share(home, 0 if last else interval)}
            with self._lock:
                self._counted |= unshared
                if last or not self._has_work():
                    self._thread = None
                    return

    def _share(self, home: ModelPaths, interval: float) -> bool:
        """Whether the store now has this server's counts. The workers take turns, and one write serves them all."""
        key, where, done = (home.name, home.identity), "WHERE model = ? AND identity = ?", False

        def share() -> None:
            nonlocal done
            with self._ledger.alone():
                with self._ledger.transaction() as database:
                    unshared, at = database.execute(f"SELECT unshared, shared_at FROM drift {where}", key).fetchone()
                    counts, now = read_counts(database, *key), time.monotonic()
                if unshared and at and now < at + 0.9 * interval:
                    return
                if unshared:
                    share_counts(home, self._ledger.replica, counts)
                    with self._ledger.transaction() as database:
                        update = f"UPDATE drift SET unshared = unshared - ?, shared_at = ? {where}"
                        database.execute(update, (unshared, now, *key))
            done = True

        self._attempt(share, "Drift counts stay in this server.")
        return done

    def _publish(self, errors: list[tuple[str, str | None]]) -> None:
        if errors:
            with self._ledger.transaction() as database:
                database.executemany("REPLACE INTO journals VALUES (?, ?)", errors)

    def _attempt(self, action: Callable[[], None], consequence: str) -> str | None:
        """What went wrong, if anything. Nothing may end the thread."""
        try:
            action()
        except Exception as error:
            self._log_once("%s %s", str(error), consequence)
            return str(error)
        return None
