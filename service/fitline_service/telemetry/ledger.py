"""Adds up one server's counts in a file that its workers inherit. It has no name, so no clean-up can delete it."""

import fcntl
import os
import tempfile
import threading
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex

import msgspec

from fitline_service.serving.model_cache import CATCH_UP_SECONDS

MEMORY_FOLDER = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
BATCHES, JOURNALS = 1 << 61, 1 << 62  # The offsets at which the locks for each kind of pending write begin.
_TOTALS_LOCK, _TURN_LOCK = 0, 1
_TOTALS_OFFSET = 8  # They follow the time of the last `request_flush`, and begin with their checksum.


# Route, method, status, model, version and latency bucket. A plain tuple, because every request makes one.
RequestLabels = tuple[str, str, int, str | None, int | None, int]


class DriftCounts(msgspec.Struct):
    counts: bytes = b""
    unshared: int = 0  # How many additions the store has not been given.
    shared_at: float = -1e9


class Totals(msgspec.Struct):
    requests: dict[RequestLabels, list[float]] = {}  # How many there were, their seconds and their rows.
    events: dict[tuple[str, str, int], int] = {}  # By counter, model and version.
    journal_errors: dict[str, str | None] = {}  # Of each model's last write.
    drift: dict[tuple[str, str], DriftCounts] = {}  # By model and identity.


class Ledger:
    """Shares the totals of one server's workers through a file. Make it before forking.

    A worker with a pending write locks the byte whose offset is the time. A reader can then wait for exactly the writes
    that were pending before it asked (a barrier), and a killed worker's locks end with it.
    """

    def __init__(self) -> None:
        self.replica = token_hex(8)  # Names this run of the server.
        file = tempfile.TemporaryFile(dir=MEMORY_FOLDER)  # noqa: SIM115
        weakref.finalize(self, file.close).atexit = False  # The last counts are written at exit.
        self._file, self._lock = file.fileno(), threading.Lock()

    @contextmanager
    def totals(self, write: bool = True) -> Iterator[Totals]:
        """Lends the totals to one thread of one worker at a time."""
        with self._lock:
            fcntl.lockf(self._file, fcntl.LOCK_EX, 1, _TOTALS_LOCK)
            try:
                stored = os.pread(self._file, os.fstat(self._file).st_size, _TOTALS_OFFSET)
                body = stored[8 : 8 + int.from_bytes(stored[4:8])]
                whole = body and zlib.crc32(body).to_bytes(4) == stored[:4]  # A worker may be killed as it writes.
                yield (totals := msgspec.msgpack.decode(body, type=Totals) if whole else Totals())
                if write:
                    body = msgspec.msgpack.encode(totals)
                    os.pwrite(self._file, zlib.crc32(body).to_bytes(4) + len(body).to_bytes(4) + body, _TOTALS_OFFSET)
            finally:
                self.release(_TOTALS_LOCK)

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Admits one worker at a time, without holding up the totals. It gives False if the wait was too long."""
        try:
            yield self._acquire(fcntl.LOCK_EX, _TURN_LOCK, 1, CATCH_UP_SECONDS)
        finally:
            self.release(_TURN_LOCK)

    def lock_pending(self, kind: int) -> int:
        """Marks a write as pending, and returns the lock to release once it is done."""
        while not self._acquire(fcntl.LOCK_EX, lock := kind + time.monotonic_ns(), 1, 0):
            pass
        return lock

    def release(self, start: int, length: int = 1) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, length, start)

    def wait_for_pending(self, kind: int, before: int) -> None:
        """Waits, briefly, for the writes that other workers had pending. This worker must have finished its own."""
        if self._acquire(fcntl.LOCK_SH, kind, before, CATCH_UP_SECONDS):
            self.release(kind, before)

    def request_flush(self) -> int:
        """Asks the workers to write their journals now, and returns the time."""
        os.pwrite(self._file, (now := time.monotonic_ns()).to_bytes(8), 0)
        return now

    def is_flush_requested(self, lock: int) -> bool:
        return lock - JOURNALS < int.from_bytes(os.pread(self._file, 8, 0))

    def _acquire(self, mode: int, start: int, length: int, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            try:
                fcntl.lockf(self._file, mode | fcntl.LOCK_NB, length, start)
            except (BlockingIOError, PermissionError):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.01)
            else:
                return True
