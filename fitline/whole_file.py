"""Output that appears whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from fitline_models.errors import InputError

_SPOOL_BYTES = 16 << 20


@contextmanager
def whole_file(path: Path | None) -> Iterator[IO[bytes]]:
    """What is written reaches `path`, or standard output for None or "-", only if the block ends well."""
    path = None if path == Path("-") else path
    with _replacing(path) if path and (path.is_file() or not path.exists()) else _spooling(path) as file:
        yield file


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    target = path.resolve()  # A symbolic link stays one.
    draft = target.with_name(f".fitline-{secrets.token_hex(8)}.tmp")
    try:
        file = draft.open("xb")
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --output.") from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)  # A private file stays private.
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _spooling(path: Path | None) -> Iterator[IO[bytes]]:
    """A pipe or a device cannot be replaced, so its bytes wait until all of them are there."""
    with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        yield spool
        spool.seek(0)
        with path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:
            shutil.copyfileobj(spool, stream)
            stream.flush()
