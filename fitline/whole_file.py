"""A command's output, which appears whole or not at all even on a pipe."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from fitline_models.tables import writing

_SPOOL_BYTES = 16 << 20


@contextmanager
def whole_file(path: Path | None) -> Iterator[BinaryIO]:
    """What is written reaches `path`, or standard output for None or "-", only if the block ends well."""
    path = None if path == Path("-") else path
    with writing.whole_file(path) if path else nullcontext(sys.stdout.buffer) as out:
        if path and (path.is_file() or not path.exists()):
            yield out
            return
        # What a pipe has taken cannot be taken back, so the bytes wait until all of them are there.
        with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            yield cast(BinaryIO, spool)
            spool.seek(0)
            shutil.copyfileobj(spool, out)
            out.flush()
