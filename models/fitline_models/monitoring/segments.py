"""Where a model's journal lies in the store: files of entries, each with one writer, named by when it began."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from fitline_models.monitoring.entries import Entry, microseconds, unpacked
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.retention import DAY, Retention
from fitline_models.registry.store.objects import unique_id

SEGMENT_BYTES = 256 * 1024  # A segment takes no more entries once it is this large, or a day old.
_READS_AT_ONCE = 16
_SUFFIX = ".jsonl.gz"


class Segments:
    def __init__(self, home: ModelPaths, kind: Literal["journal", "actuals"], retention: Retention) -> None:
        self._home, self._objects, self._folder = home, home.store.objects, home.key(kind)
        self._retention = retention
        self._name, self._content = "", b""  # Of the segment that this writer has open.
        self.damaged: list[str] = []

    def sizes(self) -> dict[str, int]:
        """Oldest first."""
        return {name: size for name, size in sorted(self._objects.sizes(self._folder).items()) if _begun(name)}

    def read(self, names: Iterable[str]) -> Iterator[Entry]:
        """A segment that cannot be unpacked is passed over, and noted in `damaged`."""
        keys = [f"{self._folder}/{name}" for name in names]
        for start in range(0, len(keys), _READS_AT_ONCE):
            some = keys[start : start + _READS_AT_ONCE]
            for key, stored in zip(some, self._objects.map(self._objects.get, some), strict=True):
                try:
                    yield from unpacked(stored or b"")  # It may have been trimmed since it was listed.
                except (OSError, EOFError, ValueError, zlib.error):
                    self.damaged.append(key)

    @property
    def room(self) -> int:
        """How many bytes are worth appending at once."""
        return min(SEGMENT_BYTES, self._retention.size // 16)

    def append(self, entries: bytes) -> None:
        """S3 cannot append, so the open segment is written again, longer. Repeating a failed call is safe."""
        if not self._is_open():
            self._name, self._content = unique_id() + _SUFFIX, b""
        self._objects.put(f"{self._folder}/{self._name}", [self._content, entries])
        self._content += entries

    def _is_open(self) -> bool:
        if not self._name or len(self._content) >= self.room or _begun(self._name) < microseconds() - DAY:
            return False
        # A folder may be restored while it serves. Writing the segment again would bring back what that undid.
        return self._objects.billed or (self._objects.get(f"{self._folder}/{self._name}") or b"").startswith(
            self._content
        )

    def trim(self) -> None:
        if not (sizes := self.sizes()):
            return
        self._retention.announce(self._home)
        for name in _expired(sizes, self._retention.in_force(self._home)):
            self._objects.delete(f"{self._folder}/{name}")
            if name == self._name:
                self._name = ""


def _expired(sizes: Mapping[str, int], retention: Retention) -> Iterator[str]:
    oldest, total = retention.oldest(microseconds()), sum(sizes.values())
    for name, size in sizes.items():
        if total > retention.size or _begun(name) + DAY < oldest:
            total -= size
            yield name


def _begun(name: str) -> int:
    """The time in a segment's name, or 0 for a file that is no segment."""
    try:
        return int(name[:14], 16) if name.endswith(_SUFFIX) else 0
    except ValueError:
        return 0
