"""Appends a server's predictions to a model's journal, and keeps it within its limits."""

import threading
from collections import deque
from itertools import accumulate, islice

from fitline_models.monitoring.entries import Entry, Gap, Predicted, microseconds, packed
from fitline_models.monitoring.segments import SEGMENT_BYTES, ModelPaths, Retention, Segments
from fitline_models.monitoring.summary import TRAINED, stored_summary

BACKLOG_BYTES = 32 << 20  # About two million rows.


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
        for name in set(paths.store.objects.list(paths.key(TRAINED))) - set(map(str, needed)):
            paths.store.objects.delete(paths.key(TRAINED, name))
