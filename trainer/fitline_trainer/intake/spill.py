"""Where a process keeps the arrays of one training: in memory while they are few, then on disk."""

import mmap
import os
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fitline_models.errors import FitlineError

Arrays = Sequence[NDArray[Any]]
MEMORY_BYTES = 32 * 2**20
ABANDONED_SECONDS = 3600  # A cluster's worker outlives a client that was killed before it could tidy up.


@dataclass(frozen=True)
class _Spilled:
    offset: int
    size: int
    layouts: tuple[tuple[tuple[int, ...], np.dtype[Any], int], ...]  # Each array's shape, type and start.


class SpillCache:
    """Its one file has no name, so the system reclaims it however the process ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[Hashable, Arrays | _Spilled] = {}
        self._file: IO[bytes] | None = None
        self._in_memory = self._on_disk = 0
        self.last_used = time.monotonic()

    def get(self, key: Hashable) -> Arrays | None:
        """Read-only. Spilled arrays are mapped, and their pages are let go when the arrays are."""
        entry = self._entries.get(key)
        if not isinstance(entry, _Spilled):
            return entry
        assert self._file is not None
        pages = mmap.mmap(self._file.fileno(), entry.size, access=mmap.ACCESS_READ, offset=entry.offset)
        return [np.ndarray(shape, dtype, pages, start) for shape, dtype, start in entry.layouts]

    def put(self, key: Hashable, arrays: Arrays) -> Arrays:
        arrays = [np.ascontiguousarray(each) for each in arrays]
        for each in arrays:
            each.flags.writeable = False
        size = sum(each.nbytes for each in arrays)
        with self._lock:
            if fits := not size or self._in_memory + size <= MEMORY_BYTES:
                self._in_memory += size
        try:
            self._entries[key] = arrays if fits else self._spill(arrays)
        except OSError as error:
            raise FitlineError(
                f"Cannot keep the parsed rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space there, or set TMPDIR to a folder that has more."
            ) from None
        return arrays

    def remember(self, key: Hashable, compute: Callable[[], Arrays]) -> Arrays:
        found = self.get(key)
        return self.put(key, compute()) if found is None else found

    def _spill(self, arrays: Arrays) -> _Spilled:
        layouts, size = [], 0
        for each in arrays:
            start = _rounded_up(size, 64) if each.size else 0
            layouts.append((each.shape, each.dtype, start))
            size = max(size, start + each.nbytes)
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="fitline-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)  # Not sooner: after an error, tasks run on.
            offset = self._on_disk
            self._on_disk += _rounded_up(size, mmap.ALLOCATIONGRANULARITY)
            # Still under the lock: a second writer would only spin in the kernel until the first is done.
            for each, (_, _, start) in zip(arrays, layouts, strict=True):
                content, written = each.reshape(-1).view(np.uint8).data, 0
                while written < len(content):
                    written += os.pwrite(self._file.fileno(), content[written:], offset + start + written)
        return _Spilled(offset, size, tuple(layouts))


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


_caches: dict[str, SpillCache] = {}
_ended: deque[str] = deque(maxlen=100)
_caches_lock = threading.Lock()


def cache_of(run: str) -> SpillCache:
    """This process's cache for a training. Whatever is not in it can be read again from the table."""
    now = time.monotonic()
    with _caches_lock:
        if run not in _caches:
            if run in _ended:
                raise RuntimeError("This training has ended.")
            for old in [each for each, cache in _caches.items() if now - cache.last_used > ABANDONED_SECONDS]:
                del _caches[old]
            _caches[run] = SpillCache()
        _caches[run].last_used = now
        return _caches[run]


def discard(run: str) -> None:
    with _caches_lock:
        _caches.pop(run, None)
        _ended.append(run)
