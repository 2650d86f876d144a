"""Takes the journal and the drift counts to the store, in one thread a worker, so that no request waits on it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial

from fitline_models.core.errors import FitlineError
from fitline_models.core.text import counted
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import Entry
from fitline_models.monitoring.segments import ModelPaths, Retention
from fitline_models.monitoring.writer import JournalWriter, trim
from fitline_models.registry.store import ModelState, Store
from fitline_service.telemetry.drift.counts import DAY, HOUR, remove_spent_counts, store_counts
from fitline_service.telemetry.ledger import JOURNALS, Ledger

FLUSH_SECONDS = 2.0  # Between two writes of one thing.
S3_FLUSH_SECONDS = 20.0  # For each busy model, and for at least three, because each write is billed.
LAST_FLUSH_SECONDS = 6.0

_log = logging.getLogger("fitline.monitoring")


class Flusher:
    """Writes at once after a quiet spell, and otherwise when its interval is up or another worker asks it to."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        self.retention = Retention.from_environment()
        self._writers: dict[ModelPaths, JournalWriter] = {}
        self._counted: set[ModelPaths] = set()  # The ledger may have drift counts of theirs that the store has not.
        self._pending: int | None = None
        self._thread: threading.Thread | None = None
        self._due = 0.0
        self._lock, self._writing, self._stopping = threading.Lock(), threading.Lock(), threading.Event()
        self._log_once = lru_cache(maxsize=256)(_log.error)

    def journal(self, version: Version, entry: Entry) -> int:
        """Queues the entry, and returns how many rows were lost for want of room."""
        paths = ModelPaths(self._store, version.name, version.identity)
        with self._lock:
            writer = self._writers.get(paths) or self._writers.setdefault(paths, JournalWriter(paths, self.retention))
        lost = writer.add(entry)
        with self._lock:
            self._pending = self._pending or self._ledger.lock_pending(JOURNALS)
            self._start()
        return lost

    def counted(self, versions: Iterable[Version]) -> None:
        with self._lock:
            self._counted.update(ModelPaths(self._store, each.name, each.identity) for each in versions)
            self._start()

    def write_journals(self) -> None:
        with self._writing:
            with self._lock:
                pending, self._pending = self._pending, None
                writers = [writer for writer in self._writers.values() if writer.waiting]
            errors = {each.paths.name: self._attempt(each.flush, "Predictions wait in memory.") for each in writers}
            with suppress(OSError), self._ledger.totals(write=bool(errors)) as totals:
                totals.journal_errors |= errors
            if pending:
                self._ledger.release(pending)

    def stop(self) -> None:
        """Makes a last try, which a silent store cannot hold up for long."""
        self._stopping.set()
        with self._lock:
            thread = self._thread
        if thread:
            thread.join(LAST_FLUSH_SECONDS)
        for paths, writer in self._writers.copy().items():
            if rows := writer.waiting_rows:
                _log.error("%s of %s never reached the journal.", counted(rows, "prediction"), paths.name)

    def sweep_daily(self, states: Callable[[], Iterable[ModelState]]) -> None:
        """Removes what has grown too old, even of a model that has no traffic."""

        def sweep() -> None:
            pause = HOUR
            while not self._stopping.wait(pause):
                for state in states():
                    with suppress(FitlineError):
                        remove_spent_counts(paths := ModelPaths(self._store, state.name, state.identity), time.time())
                        trim(paths, self.retention)
                pause = DAY

        threading.Thread(target=sweep, name="sweeping", daemon=True).start()

    def _busy(self) -> set[ModelPaths]:
        return self._counted | {paths for paths, writer in self._writers.items() if writer.waiting}

    def _start(self) -> None:
        if self._thread is None and self._busy():
            self._thread = threading.Thread(target=self._run, name="flusher", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while True:
            while time.monotonic() < self._due and not self._stopping.wait(0.1):
                if (pending := self._pending) and self._ledger.is_flush_requested(pending):
                    self.write_journals()
            last = self._stopping.is_set()
            with self._lock:
                interval = S3_FLUSH_SECONDS * max(3, len(self._busy())) if self._store.objects.billed else FLUSH_SECONDS
                counted, self._counted, self._due = self._counted, set(), time.monotonic() + interval
            self.write_journals()
            for paths in counted:
                if self._attempt(partial(self._share, paths, 0 if last else interval), "Drift counts stay here."):
                    self._retry(paths)
            with self._lock:
                if last or not self._busy():
                    self._thread = None
                    return

    def _share(self, paths: ModelPaths, interval: float) -> None:
        """Stores the server's drift counts. The workers take turns, and one write serves them all."""
        key, now = (paths.name, paths.identity), time.monotonic()
        with self._ledger.turn() as taken:
            with self._ledger.totals(write=False) as totals:
                found = totals.drift[key]
            if found.unshared and (not taken or now < found.shared_at + 0.9 * interval):
                self._retry(paths)
            elif found.unshared:
                store_counts(paths, self._ledger.replica, found.counts)
                with self._ledger.totals() as totals:
                    totals.drift[key].unshared -= found.unshared
                    totals.drift[key].shared_at = now

    def _retry(self, paths: ModelPaths) -> None:
        with self._lock:
            self._counted.add(paths)

    def _attempt(self, action: Callable[[], None], consequence: str) -> str | None:
        """Returns what went wrong, if anything. Nothing may end the thread."""
        try:
            action()
        except Exception as error:
            self._log_once("%s %s", str(error), consequence)
            return str(error)
        return None
