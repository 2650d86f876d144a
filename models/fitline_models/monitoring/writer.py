"""Appends predictions to a model's journal: a server's as they come, and a command's when it ends."""

import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import accumulate, islice
from typing import IO

from fitline_models.core.errors import FitlineError, StoreError
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted
from fitline_models.inference.answers import Prediction
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import Entry, Gap, Predicted, microseconds, packed, predicted_entries
from fitline_models.monitoring.segments import SEGMENT_BYTES, ModelPaths, Retention, Segments
from fitline_models.monitoring.summary import TRAINING_ROWS_FOLDER, stored_summary
from fitline_models.registry.store import Store

BACKLOG_BYTES = 32 << 20  # The most that waits in memory for the store: about two million rows.

Pack = Callable[[Rows, Prediction], Iterable[tuple[bytes, int]]]  # Yields batches, each with its number of rows.


class JournalWriter:
    """Holds entries in memory, packed, for as long as the store refuses them. One thread may add as another flushes."""

    def __init__(self, paths: ModelPaths, retention: Retention) -> None:
        self.paths, self._retention = paths, retention
        self._trim_bytes = self._untrimmed = retention.size // 16  # It trims whenever it has added this much.
        self._segments = Segments(paths, "journal", min(SEGMENT_BYTES, self._trim_bytes))
        self._lock = threading.Lock()
        self._backlog: deque[tuple[bytes, int]] = deque()  # Each packed entry, and its rows.
        self._size = 0
        self._gap: Gap | None = None

    @property
    def waiting(self) -> bool:
        return bool(self._backlog or self._gap)

    @property
    def waiting_rows(self) -> int:
        with self._lock:
            return sum(rows for _, rows in self._backlog)

    def add(self, entry: Entry) -> int:
        """Queues the entry, and returns how many rows were lost for want of room."""
        content, rows = packed(entry), len(entry.ids) if isinstance(entry, Predicted) else 0
        with self._lock:
            if self._size < BACKLOG_BYTES:
                self._hold(content, rows)
                return 0
            if isinstance(entry, Predicted):
                earlier = self._gap or Gap(entry.times[0], 0, 0)
                self._gap = Gap(earlier.start, microseconds(), earlier.rows + rows)
        return rows

    def flush(self) -> None:
        """Writes what is waiting now, or drops it if the model is deleted. After a `StoreError`, the rest waits."""
        exists = self.paths.exists()
        self._drain(exists)
        with self._lock:
            if self._gap:
                self._hold(packed(self._gap), 0)
            gap, self._gap = self._gap, None
        if gap:
            self._drain(exists)
        if self._untrimmed >= self._trim_bytes:
            self._segments.trim(self._retention)
            self._untrimmed = 0

    def _drain(self, exists: bool) -> None:
        due = len(self._backlog)
        while due:
            with self._lock:
                waiting = [content for content, _ in islice(self._backlog, due)]
            count = 1 + sum(size < self._segments.room for size in accumulate(map(len, waiting[:-1])))
            content = b"".join(waiting[:count])
            if exists:
                self._segments.append(content)
                self._untrimmed += len(content)
            with self._lock:
                for _ in range(count):
                    self._backlog.popleft()
                self._size -= len(content)
            due -= count

    def _hold(self, content: bytes, rows: int) -> None:
        self._backlog.append((content, rows))
        self._size += len(content)


def trim(paths: ModelPaths, retention: Retention) -> None:
    """Applies a server's limits to a model's journal and true values, and forgets versions that neither needs."""
    if retention:
        Segments(paths, "journal").trim(retention)
        Segments(paths, "actuals").trim(retention)
        summary = stored_summary(paths)
        needed = {*paths.store.state(paths.name).versions, *(summary.expectations if summary else ())}
        for name in set(paths.store.objects.list(paths.key(TRAINING_ROWS_FOLDER))) - set(map(str, needed)):
            paths.store.objects.delete(paths.key(TRAINING_ROWS_FOLDER, name))


class Recording:
    """Spools a command's predictions, so that a run that fails leaves no entry."""

    def __init__(self, spool: IO[bytes], pack: Pack | None) -> None:
        self._spool, self._pack = spool, pack
        self._batches: list[tuple[int, int]] = []  # The bytes and rows of each in the spool.
        self._unwritten, self._problem = 0, ""

    @property
    def warning(self) -> str | None:
        """Says, once the recording has ended, how many predictions could not be journalled and why."""
        missed = f"{counted(self._unwritten, 'prediction')} could not be journalled, so no true value will match them."
        return f"{missed} {self._problem}" if self._unwritten else None

    def observe(self, rows: Rows, prediction: Prediction) -> None:
        for batch, count in self._pack(rows, prediction) if self._pack else ():
            self._unwritten += count
            try:
                if not self._problem:
                    self._batches.append((self._spool.write(batch), count))
            except OSError as error:
                self._problem = f"The temporary folder cannot be written: {error.strerror}."

    def write(self, send: Callable[[bytes], object]) -> None:
        try:
            self._spool.seek(0)
            for size, rows in self._batches:
                send(self._spool.read(size))
                self._unwritten -= rows
        except (FitlineError, OSError) as error:
            self._problem = str(error)


@contextmanager
def recording_to(send: Callable[[bytes], object], pack: Pack | None) -> Iterator[Recording]:
    """Yields a recording, and sends its batches if the block ends well. A failure only sets its `warning`."""
    spool = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
    try:
        yield (made := Recording(spool, pack))
        made.write(send)
    finally:
        with suppress(OSError):  # Closing flushes, which a full disk refuses again.
            spool.close()


def recording(store: Store, version: Version, enabled: bool = True) -> AbstractContextManager[Recording]:
    """Returns a recording that is appended to the store's own journal."""
    segments = Segments(ModelPaths(store, version.name, version.identity), "journal")

    def append(entry: bytes) -> None:
        if not segments.paths.exists():
            raise StoreError("The model has been deleted.")
        segments.append(entry)

    enabled = enabled and bool(Retention.from_environment() and version.fit.record.id_columns)
    return recording_to(append, _entries if enabled else None)


def _entries(rows: Rows, prediction: Prediction) -> Iterator[tuple[bytes, int]]:
    for entry in predicted_entries(prediction.version, [(time.time(), rows, prediction)]):
        yield packed(entry), len(entry.ids)
