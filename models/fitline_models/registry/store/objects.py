"""The few operations that a folder and S3 both have. Everything else in the store is built from them."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from fitline_models.core.errors import StoreError

Item = TypeVar("Item")
Result = TypeVar("Result")

ABANDONED_AFTER = 24 * 3600  # Seconds after which a half-finished write cannot still be going on.


class ForbiddenError(StoreError):
    """The store is there, but permissions keep this process from a part of it."""


class DiskFullError(StoreError):
    """There is no room for content. An empty object, which needs none, may still be created."""


class Objects(Protocol):
    """Keys have `/` between folders. A write is whole or absent, and durable. Failures are `StoreError`s."""

    billed: bool  # Each request costs money, and a listing a dozen times as much as a read.

    def create(self, key: str, content: bytes) -> bool:
        """False if the key is taken. Of any number of racing callers, one gets True."""

    def put(self, key: str, chunks: Iterable[bytes]) -> None:
        """Creates or replaces an object, without holding all of it in memory."""

    def get(self, key: str) -> bytes | None:
        """None if there is no such object."""

    def stream(self, key: str) -> Iterator[bytes]:
        """An object that must exist, in chunks."""

    def list(self, folder: str) -> Sequence[str]:
        """The sorted names of the objects and folders directly in a folder; none if it is absent."""

    def sizes(self, folder: str) -> Mapping[str, int]:
        """The bytes in each object directly in a folder, sorted by name."""

    def delete(self, key: str) -> None:
        """Does nothing if there is no such object."""

    def delete_folder(self, folder: str) -> None:
        """With all that is in it, however deep."""

    def map(self, read: Callable[[Item], Result], items: Iterable[Item]) -> Sequence[Result]:
        """Runs many reads, at once where that is faster."""


def unique_id() -> str:
    """24 hexadecimal digits that sort by the time they were made."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def is_abandoned(made_id: str) -> bool:
    """Whether a `unique_id` was made longer ago than any write takes."""
    return made_id < f"{int((time.time() - ABANDONED_AFTER) * 1e6):014x}"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
