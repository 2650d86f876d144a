"""Keeps the arrays of one training for a process: in memory while they are few, then on disk."""

import mmap
import os
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline_models.core.errors import FitlineError

Arrays = Sequence[NDArray[Any]]
MEMORY_BYTES = 32 * 2**20
FILE_BYTES = 16 * 2**20  # A file takes this much, or its share of all that is on disk.
_FILE_SHARE = 1 / 16  # A terabyte then needs under 200 open files.
ABANDONED_SECONDS = 3600  # A cluster's worker outlives a client that was killed before it could tidy up.


class _File:
    """Holds one use of a temporary file, which lasts while any entry or array refers to it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.size = descriptor, 0

    def append(self, arrays: Arrays) -> "_Spilled":
        layouts, size = [], 0
        for each in arrays:
            start = _rounded_up(size, 64) if each.size else 0
            layouts.append((each.shape, each.dtype, start))
            size = max(size, start + each.nbytes)
            content, written = each.reshape(-1).view(np.uint8).data, 0
            while written < len(content):
                written += os.pwrite(self.descriptor, content[written:], self.size + start + written)
        spilled = _Spilled(self, self.size, size, tuple(layouts))
        self.size += _rounded_up(size, mmap.ALLOCATIONGRANULARITY)
        return spilled


class _Pages(mmap.mmap):
    file: _File  # Keeps it from being written over while an array maps it.


@dataclass(frozen=True)
class _Spilled:
    file: _File
    offset: int
    size: int
    layouts: tuple[tuple[tuple[int, ...], np.dtype[Any], int], ...]  # Each array's shape, type and start.

    def mapped(self) -> Arrays:
        pages = _Pages(self.file.descriptor, self.size, access=mmap.ACCESS_READ, offset=self.offset)
        pages.file = self.file
        return [np.ndarray(shape, dtype, pages, start) for shape, dtype, start in self.layouts]


class SpillCache:
    """Caches arrays. Its files have no names, so the system reclaims them however the process ends.

    Entries that come together share a file. Forgetting them in that order makes room for later ones.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[Hashable, Arrays | _Spilled] = {}
        self._file: _File | None = None
        self._spare: list[int] = []  # The descriptors of files to write over.
        self._in_memory = self._on_disk = 0
        self.last_used = time.monotonic()

    def get(self, key: Hashable) -> Arrays | None:
        """Returns read-only arrays. Spilled ones are mapped, and their pages are let go when the arrays are."""
        entry = self._entries.get(key)
        return entry.mapped() if isinstance(entry, _Spilled) else entry

    def forget(self, key: Hashable) -> None:
        """Drops an entry. Arrays that were got from it stay valid."""
        entry = self._entries.pop(key, ())
        with self._lock:
            if isinstance(entry, _Spilled):
                self._on_disk -= entry.size
            else:
                self._in_memory -= sum(each.nbytes for each in entry)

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
        with self._lock:  # A second writer would only spin in the kernel until the first is done.
            if self._file is None or self._file.size >= max(FILE_BYTES, _FILE_SHARE * self._on_disk):
                self._file = self._another_file()
            spilled = self._file.append(arrays)
            self._on_disk += spilled.size
        return spilled

    def _another_file(self) -> _File:
        if not self._spare:
            opened = tempfile.TemporaryFile(prefix="fitline-")  # noqa: SIM115
            weakref.finalize(self, opened.close)  # Not sooner: after an error, tasks run on.
            self._spare.append(opened.fileno())
        file = _File(self._spare.pop())
        weakref.finalize(file, self._spare.append, file.descriptor)
        return file


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


_caches: dict[str, SpillCache] = {}
_ended: deque[str] = deque(maxlen=100)
_caches_lock = threading.Lock()


def cache_of(run: str) -> SpillCache:
    """Returns this process's cache for a training. Whatever is not in it can be read again from the table."""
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
