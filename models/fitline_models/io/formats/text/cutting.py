"""Scans a text file once when it is opened, to check its encoding and cut it into pieces."""

import codecs
from collections.abc import Callable, Iterator

from fitline_models.core.errors import TooLargeError
from fitline_models.io.formats.text.decoding import check_utf8
from fitline_models.io.formats.text.dialect import count_lines
from fitline_models.io.tables import limits
from fitline_models.io.tables.blobs import Blob, Region

RowEnd = Callable[[bytes], int]  # How many bytes of some whole lines are whole rows.


def text_start(head: bytes) -> int:
    """Returns where the text begins, after any byte-order marks."""
    start = 0
    while head.startswith(codecs.BOM_UTF8, start):
        start += len(codecs.BOM_UTF8)
    return start


def whole_rows(blob: Blob, start: int, line: int, row_end: RowEnd = len) -> bytes:
    """Returns UTF-8 text from `start` to the end of a row, up to a piece long."""
    text = blob.read(start, start + limits.PIECE_BYTES)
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
    """Yields at least one region of whole rows, each with the number of its first line."""
    while (stop := start + len(text := whole_rows(blob, start, line, row_end))) < blob.size:
        yield Region(blob, start, stop), line
        start, line = stop, line + count_lines(text)
    yield Region(blob, start, stop), line
