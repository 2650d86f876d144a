"""Defines the object storage that a folder and S3 both provide. The rest of the store is built on it."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from fitline_models.core.errors import StoreError

Item = TypeVar("Item")
Result = TypeVar("Result")

ABANDONED_SECONDS = 24 * 3600  # After this long, a half-finished write cannot still be going on.
CONCURRENT_READS = 16


class ForbiddenError(StoreError):
    """The store is there, but permissions keep this process from a part of it."""


class DiskFullError(StoreError):
    """There is no room for content. An empty object, which needs none, may still be created."""


class Objects(Protocol):
    """Stores bytes by key, with `/` between folders. Writes are atomic and durable, and failures are `StoreError`s."""

    billed: bool  # Each request costs money, and a listing a dozen times as much as a read.

    def create(self, key: str, content: bytes) -> bool:
        """Writes an object, or returns False if the key is taken. Of any number of racing callers, one gets True."""

    def put(self, key: str, chunks: Iterable[bytes]) -> None:
        """Creates or replaces an object, without holding all of it in memory."""

    def get(self, key: str) -> bytes | None:
        """Returns an object's content, or None if there is no such object."""

    def stream(self, key: str) -> Iterator[bytes]:
        """Yields an object that must exist, in chunks."""

    def list(self, folder: str) -> Sequence[str]:
        """Returns the sorted names of the objects and folders directly in a folder; none if it is absent."""

    def sizes(self, folder: str) -> Mapping[str, int]:
        """Returns the size in bytes of each object directly in a folder, sorted by name."""

    def delete(self, key: str) -> None:
        """Removes an object, if it exists."""

    def delete_folder(self, folder: str) -> None:
        """Removes a folder and everything in it."""

    def map(self, read: Callable[[Item], Result], items: Iterable[Item]) -> Sequence[Result]:
        """Applies `read` to each item, concurrently where that is faster."""


def unique_id() -> str:
    """Returns 24 random hexadecimal digits that sort by the time they were made."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def is_abandoned(made_id: str) -> bool:
    """Tells whether a `unique_id` was made longer ago than any write takes."""
    return made_id < f"{int((time.time() - ABANDONED_SECONDS) * 1e6):014x}"


def timestamp(seconds: float | None = None) -> str:
    """Spells a moment, by default the present one, in UTC as ISO 8601 does."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() if seconds is None else seconds))
