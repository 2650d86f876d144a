"""Reads bytes by range, wherever they are kept."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from fitline_models.core.errors import InputError, TooLargeError
from fitline_models.io.tables import limits


class Blob(Protocol):
    @property
    def name(self) -> str:
        """Returns the name for messages, which is never a path that the user did not give."""

    @property
    def size(self) -> int: ...

    def read(self, start: int, stop: int) -> bytes: ...


@dataclass(frozen=True)
class MemoryBlob:
    name: str
    content: bytes

    @property
    def size(self) -> int:
        return len(self.content)

    def read(self, start: int, stop: int) -> bytes:
        return self.content[start:stop]


@dataclass(frozen=True)
class FileBlob:
    name: str
    path: Path
    size: int
    private: bool = False  # A temporary file, which no other machine can reach.

    def read(self, start: int, stop: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                if os.fstat(file.fileno()).st_size != self.size:
                    raise changed(self.name)
                file.seek(start)
                return file.read(min(stop, self.size) - start)
        except OSError as error:
            raise unopened(self.name, error) from None


@dataclass(frozen=True)
class Region:
    """Refers to a range of a blob. Sent to another process, it takes along the bytes that only this one has."""

    blob: Blob
    start: int
    stop: int

    def read(self) -> bytes:
        return self.blob.read(self.start, self.stop)

    def __reduce__(self) -> tuple[Any, ...]:
        if is_private(self.blob):
            return Region, (MemoryBlob(self.blob.name, self.read()), 0, self.stop - self.start)
        return Region, (self.blob, self.start, self.stop)


def is_private(blob: Blob) -> bool:
    return isinstance(blob, MemoryBlob) or (isinstance(blob, FileBlob) and blob.private)


def changed(name: str) -> InputError:
    return InputError(f"{name} changed while it was being read. Try again once it is complete.")


def unopened(name: str, error: OSError) -> InputError:
    return InputError(f"{name} cannot be read: {error.strerror}. Check the path and its permissions.")


def read_whole(blob: Blob) -> bytes:
    """Returns all the bytes, for a format that cannot be read in pieces."""
    limits.check_held_bytes(blob.name, blob.size)
    return blob.read(0, blob.size)


def blocks(blob: Blob) -> Iterator[bytes]:
    for start in range(0, blob.size, limits.PIECE_BYTES):
        yield blob.read(start, start + limits.PIECE_BYTES)


def spool(name: str, chunks: Iterable[bytes], cleanup: ExitStack, most: int = limits.MAX_FILE_BYTES) -> Blob:
    """Keeps a stream until `cleanup` closes: in memory if it fits one piece, or else in a temporary file."""
    held: list[bytes] = []
    file, size = None, 0
    for chunk in chunks:
        size += len(chunk)
        if size > most:
            raise TooLargeError(
                f"{name} unpacks to more than its limit of {limits.size_text(most)}. Unpack it yourself, or split it."
            )
        held.append(chunk)
        if size > limits.PIECE_BYTES:
            file = file or cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="fitline-"))  # noqa: SIM115
            file.writelines(held)
            held.clear()
    if file is None:
        return MemoryBlob(name, b"".join(held))
    file.flush()
    return FileBlob(name, Path(file.name), size, private=True)
