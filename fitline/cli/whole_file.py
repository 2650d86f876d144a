"""Writes a command's output whole or not at all, even to a pipe."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from fitline_models.core.errors import InputError

_SPOOL_BYTES = 16 << 20


@contextmanager
def whole_file(path: Path | None) -> Iterator[BinaryIO]:
    """Yields a file whose content reaches `path`, or standard output for None or "-", only if the block ends well."""
    with ExitStack() as stack:
        try:
            if path is None or path == Path("-"):
                writer = _withheld(sys.stdout.buffer)
            elif path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
                writer = _withheld(stack.enter_context(path.open("wb")))
            else:
                if path.suffix.lower() == ".xlsx" and path.exists():
                    from fitline_models.io.output.workbook import refuse_to_replace  # It loads Polars.

                    refuse_to_replace(path)
                writer = _replacing(path.resolve())
            out = stack.enter_context(writer)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}. Choose another --output.") from None
        yield out


@contextmanager
def _withheld(pipe: BinaryIO) -> Iterator[BinaryIO]:
    """Spools the bytes until all of them are there, since what a pipe has taken cannot be taken back."""
    with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        yield cast(BinaryIO, spool)
        spool.seek(0)
        shutil.copyfileobj(spool, pipe)
        pipe.flush()


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".fitline-{secrets.token_hex(8)}.part")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
