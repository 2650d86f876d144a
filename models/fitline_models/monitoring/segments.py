"""Keeps a model's journal and true values in the store, as files of entries. Each file has one writer."""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from fitline_models.core.errors import InputError, StoreError
from fitline_models.core.literals.dates import MICROSECONDS_A_DAY
from fitline_models.core.text import quote
from fitline_models.io.tables.limits import MB
from fitline_models.monitoring.entries import Entry, microseconds, unpacked
from fitline_models.registry.store import Store
from fitline_models.registry.store.objects import CONCURRENT_READS, unique_id
from fitline_models.registry.store.reader import model_folder

SEGMENT_BYTES = 256 * 1024  # A segment takes no more entries once it is this large, or a day old.
DAMAGE = (OSError, EOFError, ValueError, zlib.error)  # What unpacking a damaged file raises.
_SUFFIX = ".jsonl.gz"


@dataclass(frozen=True)
class ModelPaths:
    """Locates one model's folder for monitoring. A model that is deleted and trained again gets another."""

    store: Store
    name: str
    identity: str

    def key(self, *parts: str) -> str:
        return "/".join([model_folder(self.name), "monitoring", self.identity, *parts])

    def exists(self) -> bool:
        """Tells whether the model is still there. A write would bring back a deleted folder or an unmounted store."""
        return self.store.has(self.name, self.identity)


class Retention(msgspec.Struct, frozen=True):
    """Bounds the predictions, and apart from them the true values. With either limit at 0, nothing is added."""

    days: float = 90
    megabytes: float = 1024
    given: bool = False  # By this process's environment.

    @staticmethod
    def from_environment() -> "Retention":
        limits = {}
        for field, name in (("days", "FITLINE_JOURNAL_DAYS"), ("megabytes", "FITLINE_JOURNAL_MB")):
            if given := os.environ.get(name):
                with suppress(ValueError):
                    limits[field] = float(given)
                if not 0 <= limits.get(field, -1) < 1e9:
                    raise InputError(f"{name} cannot be {quote(given)}. Give a number, or 0 for no journal.")
        return Retention(given=bool(limits), **limits)

    def in_force(self, paths: ModelPaths) -> "Retention":
        """Returns the limits to apply. Those that were set are stored, and a server that sets none keeps as much."""
        stored = paths.store.objects.get(key := paths.key("retention.json"))
        if self.given and stored != msgspec.json.encode(self):
            paths.store.objects.put(key, [msgspec.json.encode(self)])
        elif stored and not self.given:
            with suppress(msgspec.DecodeError):
                other = msgspec.json.decode(stored, type=Retention)
                return Retention(max(self.days, other.days), max(self.megabytes, other.megabytes))
        return self

    def __bool__(self) -> bool:
        return bool(self.days and self.megabytes)

    @property
    def size(self) -> int:
        return int(self.megabytes * MB)


def id_hashes(ids: Iterable[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint32)


class Segments:
    """Keeps a journal's segments, each named by when it began and indexed by its size and its ids' hashes."""

    def __init__(self, paths: ModelPaths, kind: Literal["journal", "actuals"], room: int = SEGMENT_BYTES) -> None:
        self.paths, self.room = paths, room
        self._objects, self._folder, self._indexes = paths.store.objects, paths.key(kind), paths.key("index")
        self._name, self._content = "", b""  # Of the segment that this writer has open.
        self.damaged: list[str] = []

    def sizes(self) -> dict[str, int]:
        """Lists the segments, oldest first."""
        return {name: size for name, size in sorted(self._objects.sizes(self._folder).items()) if _begun(name)}

    def read(self, names: Iterable[str]) -> Iterator[Entry]:
        """Yields the entries. A segment that cannot be unpacked is passed over, and noted in `damaged`."""
        for name, stored in self._fetched(self._folder, list(names)):
            try:
                yield from unpacked(stored)
            except DAMAGE:
                self.damaged.append(f"{self._folder}/{name}")

    def containing(self, hashes: NDArray[np.uint32]) -> list[str]:
        """Names the segments that may hold any of these ids. It makes the indexes that are missing or stale."""
        sizes, without = self.sizes(), set()
        # Reading a small segment costs no more than reading its index.
        for name, stored in self._fetched(self._indexes, [name for name in sizes if sizes[name] > SEGMENT_BYTES / 16]):
            with suppress(*DAMAGE):
                index = np.frombuffer(stored, np.uint32)
                if not len(index) or index[0] != sizes[name]:
                    index = self._index(name, self._objects.get(f"{self._folder}/{name}") or b"")
                if not (index[np.searchsorted(index[1:], hashes, "right")] == hashes).any():
                    without.add(name)
        return [name for name in sizes if name not in without]

    def append(self, entries: bytes) -> None:
        """Writes the open segment again, longer, since S3 cannot append. Repeating a failed call is safe."""
        if not self._is_open():
            self._name, self._content = unique_id() + _SUFFIX, b""
        self._objects.put(f"{self._folder}/{self._name}", [self._content, entries])
        self._content += entries
        if len(self._content) >= SEGMENT_BYTES:
            self._index(self._name, self._content)

    def trim(self, retention: Retention) -> None:
        """Deletes the oldest segments that exceed the limits. Only a server calls this, never a passing command."""
        if sizes := self.sizes():
            for name in _expired(sizes, retention.in_force(self.paths)):
                self._objects.delete(f"{self._indexes}/{name}")
                self._objects.delete(f"{self._folder}/{name}")
                self._name = "" if name == self._name else self._name

    def _index(self, name: str, content: bytes) -> NDArray[np.uint32]:
        hashes = id_hashes(id for entry in unpacked(content) for id in getattr(entry, "ids", ()))
        index = np.insert(np.sort(hashes), 0, len(content))
        with suppress(StoreError):  # It can always be made again.
            self._objects.put(f"{self._indexes}/{name}", [index.tobytes()])
        return index

    def _fetched(self, folder: str, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yields each object's name and content, which is empty if it was trimmed since it was listed."""
        for start in range(0, len(names), CONCURRENT_READS):
            some = names[start : start + CONCURRENT_READS]
            contents = self._objects.map(lambda name: self._objects.get(f"{folder}/{name}") or b"", some)
            yield from zip(some, contents, strict=True)

    def _is_open(self) -> bool:
        if (
            not self._name
            or len(self._content) >= self.room
            or _begun(self._name) < microseconds() - MICROSECONDS_A_DAY
        ):
            return False
        # A folder may be restored while it serves. Writing the segment again would bring back what that undid.
        key = f"{self._folder}/{self._name}"
        return self._objects.billed or (self._objects.get(key) or b"").startswith(self._content)


def _expired(sizes: Mapping[str, int], retention: Retention) -> Iterator[str]:
    oldest, total = microseconds() - retention.days * MICROSECONDS_A_DAY, sum(sizes.values())
    for name, size in sizes.items():
        if total > retention.size or _begun(name) + MICROSECONDS_A_DAY < oldest:
            total -= size
            yield name


def _begun(name: str) -> int:
    """Returns the time in a segment's name, or 0 for a file that is no segment."""
    try:
        return int(name[:14], 16) if name.endswith(_SUFFIX) else 0
    except ValueError:
        return 0
