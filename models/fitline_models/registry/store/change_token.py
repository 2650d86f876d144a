"""Asking "has anything changed?" with one read, where a listing costs a dozen times as much."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fitline_models.core.errors import StoreError
from fitline_models.registry.store.objects import Objects, unique_id

TRUSTED_SECONDS = 600.0  # A writer may be killed before it moves the beacon, so stillness is trusted only so long.


class ChangeToken:
    """One small object that writers replace after each change. Where listings are free, there is none."""

    def __init__(self, objects: Objects, key: str) -> None:
        self._objects, self._key = objects, key
        self._seen: bytes | None = None
        self._trusted_until = 0.0

    def move(self) -> None:
        if self._objects.billed:
            with suppress(StoreError):  # The change itself is made, and readers will come round to it.
                self._objects.put(self._key, [unique_id().encode()])

    @contextmanager
    def looking(self) -> Iterator[bool]:
        """Whether there may be a change since the last block that ended without an error."""
        found = self._objects.get(self._key) if self._objects.billed else None
        moved = not self._objects.billed or found != self._seen or time.monotonic() >= self._trusted_until
        yield moved
        if moved:
            self._seen, self._trusted_until = found, time.monotonic() + TRUSTED_SECONDS
