"""Appending to one model's journal. Entries wait in memory, packed, for as long as the store refuses them."""

import threading
from collections import deque
from typing import NamedTuple

from fitline_models.monitoring.entries import Entry, Gap, Predicted, microseconds, packed
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.retention import Retention
from fitline_models.monitoring.segments import Segments

BACKLOG_BYTES = 32 << 20  # About two million rows.
_TRIM_SHARE = 16  # The journal is trimmed each time that this writer has added a sixteenth of its limit.


class _Waiting(NamedTuple):
    content: bytes
    rows: int


class JournalWriter:
    """One thread may add while another flushes."""

    def __init__(self, home: ModelPaths, retention: Retention) -> None:
        self.home, self._segments = home, Segments(home, "journal", retention)
        self._trim_bytes = self._untrimmed = retention.size // _TRIM_SHARE
        self._lock = threading.Lock()
        self._backlog: deque[_Waiting] = deque()
        self._size = 0
        self._gap: Gap | None = None

    @property
    def waiting(self) -> bool:
        return bool(self._backlog or self._gap)

    @property
    def waiting_rows(self) -> int:
        with self._lock:
            return sum(each.rows for each in self._backlog)

    def add(self, entry: Entry) -> int:
        """Returns how many rows were lost, for want of room."""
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
        """Writes what is waiting now. After a `StoreError`, the rest still waits."""
        exists = self.home.exists()
        self._drain(exists)
        with self._lock:
            if gap := self._gap:
                self._gap = None
                self._hold(packed(gap), 0)
        if gap:
            self._drain(exists)
        if self._untrimmed >= self._trim_bytes:
            self._segments.trim()
            self._untrimmed = 0

    def _drain(self, exists: bool) -> None:
        """A deleted model's entries are dropped."""
        due = len(self._backlog)
        while due:
            some = self._oldest(due)
            content = b"".join(each.content for each in some)
            if exists:
                self._segments.append(content)
                self._untrimmed += len(content)
            with self._lock:
                for _ in some:
                    self._backlog.popleft()
                self._size -= len(content)
            due -= len(some)

    def _hold(self, content: bytes, rows: int) -> None:
        self._backlog.append(_Waiting(content, rows))
        self._size += len(content)

    def _oldest(self, most: int) -> list[_Waiting]:
        some, size = [], 0
        with self._lock:
            for each in self._backlog:
                some.append(each)
                size += len(each.content)
                if size >= self._segments.room or len(some) == most:
                    break
        return some
