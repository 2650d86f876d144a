"""Scans a text file once when it is opened, to check its encoding and cut it into pieces."""

import codecs
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile

from fitline_models.core.errors import TooLargeError
from fitline_models.io.formats.decoding import NotUtf8Error, check_utf8
from fitline_models.io.formats.dialect import count_lines
from fitline_models.io.tables import limits
from fitline_models.io.tables.blobs import Blob, Region

RowEnd = Callable[[bytes], int]  # How many bytes of some whole lines are whole rows.
_HEAD_BYTES, _HEAD_LINES = 2**21, 2_000
_PEEK_BYTES = 2**16
_MOST_THREADS = 4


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
    lines = _whole_lines(text)
    check_utf8(blob.name, lines, line)
    if end := row_end(lines):
        return lines[:end]
    raise TooLargeError(
        f"{blob.name}, line {line}: this row is over the limit of {limits.size_text(limits.PIECE_BYTES)}. "
        "Look for a quote that is never closed."
    )


def first_rows(blob: Blob) -> bytes:
    """Returns UTF-8 text that is enough to find the header in."""
    if blob.size <= _HEAD_BYTES or count_lines(lines := _whole_lines(blob.read(0, _HEAD_BYTES))) < _HEAD_LINES:
        return whole_rows(blob, 0, 1)
    check_utf8(blob.name, lines)
    return lines


def _whole_lines(text: bytes) -> bytes:
    feed = text.rfind(b"\n")
    return text[: max(feed, text.rfind(b"\r", feed + 1, -1)) + 1]  # A final CR may be half of a CRLF.


def cut(blob: Blob, start: int, line: int, row_end: RowEnd = len) -> Iterator[tuple[Region, int]]:
    """Yields at least one region of whole rows, each with the number of its first line."""
    for region, lines in _cut_at_line_feeds(blob, start, row_end):
        yield region, line
        start, line = region.stop, line + lines
    while (stop := start + len(text := whole_rows(blob, start, line, row_end))) < blob.size:
        yield Region(blob, start, stop), line
        start, line = stop, line + count_lines(text)
    yield Region(blob, start, stop), line


def _cut_at_line_feeds(blob: Blob, start: int, row_end: RowEnd) -> Iterator[tuple[Region, int]]:
    """Guesses that each line ends a row, so that regions can be checked side by side. Stops at a wrong guess."""
    regions, peek = [], min(_PEEK_BYTES, limits.PIECE_BYTES)
    while (end := start + limits.PIECE_BYTES) < blob.size and (feed := blob.read(end - peek, end).rfind(b"\n")) >= 0:
        regions.append(Region(blob, start, start := end - peek + feed + 1))

    def lines_in(region: Region) -> int:
        with suppress(NotUtf8Error):
            check_utf8(blob.name, text := region.read())
            if row_end(text) == len(text):
                return count_lines(text)
        return 0

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
        # Dropping the results early cancels the rest.
        yield from zip(regions, takewhile(bool, threads.map(lines_in, regions)), strict=False)
