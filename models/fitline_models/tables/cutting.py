"""The one scan that a text file gets when it is opened: it checks the encoding and finds the pieces."""

import codecs
from collections.abc import Callable, Iterator

from fitline_models.errors import TooLargeError
from fitline_models.tables import limits
from fitline_models.tables.blobs import Blob, FileBlob, Region
from fitline_models.tables.decoding import check_utf8
from fitline_models.tables.dialect import CACHED_BYTES, line_ends

RowEnd = Callable[[bytes], int]  # How many bytes of some whole lines are whole rows.


def text_start(head: bytes) -> int:
    """Where the text begins, after any byte-order marks."""
    start = 0
    while head.startswith(codecs.BOM_UTF8, start):
        start += len(codecs.BOM_UTF8)
    return start


def whole_rows(blob: Blob, start: int, line: int, row_end: RowEnd = len, step: int | None = None) -> bytes:
    """UTF-8 text from `start` to the end of a row: about `step` bytes, or a piece if that holds no row."""
    for size in filter(None, (step, limits.PIECE_BYTES)):
        text = blob.read(start, start + size)
        if start + len(text) >= blob.size:
            check_utf8(blob.name, text, line)
            return text
        feed = text.rfind(b"\n")
        lines = text[: max(feed, text.rfind(b"\r", feed + 1, -1)) + 1]  # A final CR may be half of a CRLF.
        check_utf8(blob.name, lines, line)
        if end := row_end(lines):
            return lines[:end]
    raise TooLargeError(
        f"{blob.name}, line {line}: this row is over the limit of {limits.size_text(limits.PIECE_BYTES)}. "
        "Look for a quote that is never closed."
    )


def cut(blob: Blob, start: int, line: int, row_end: RowEnd = len) -> Iterator[tuple[Region, int]]:
    """At least one region of whole rows, each with the number of its first line."""
    # Small reads of a file are scanned while still in the processor's cache. From S3, each is a request.
    step = min(CACHED_BYTES, limits.PIECE_BYTES) if isinstance(blob, FileBlob) else None
    stop, next_line = start, line
    while (stop := stop + len(text := whole_rows(blob, stop, next_line, row_end, step))) < blob.size:
        next_line += len(line_ends(text))
        if step is None or stop - start + step > limits.PIECE_BYTES:
            yield Region(blob, start, stop), line
            start, line = stop, next_line
    yield Region(blob, start, stop), line
