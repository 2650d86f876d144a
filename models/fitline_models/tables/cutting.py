"""The one scan that a text file gets when it is opened: it checks the encoding and finds the pieces."""

import codecs
from collections.abc import Callable, Iterator

from fitline_models.errors import TooLargeError
from fitline_models.tables import limits
from fitline_models.tables.blobs import Blob, Region
from fitline_models.tables.decoding import check_utf8
from fitline_models.tables.dialect import line_ends


def text_start(head: bytes) -> int:
    """Where the text begins, after any byte-order marks."""
    start = 0
    while head.startswith(codecs.BOM_UTF8, start):
        start += len(codecs.BOM_UTF8)
    return start


def whole_lines(blob: Blob, start: int, line: int) -> bytes:
    """About one piece of UTF-8 text from `start`, up to a line break or the end."""
    text = blob.read(start, start + limits.PIECE_BYTES)
    if start + len(text) < blob.size:
        # A final CR may be half of a CRLF.
        feed = text.rfind(b"\n")
        if not (end := max(feed, text.rfind(b"\r", feed + 1, -1)) + 1):
            check_utf8(blob.name, text.decode(errors="ignore").encode())
            raise _too_long(blob, line)
        text = text[:end]
    if text:
        check_utf8(blob.name, text)
    return text


def cut(
    blob: Blob, start: int, line: int, row_end: Callable[[bytes], int] = len
) -> Iterator[tuple[Region, int]]:
    """At least one region of whole rows, each with the number of its first line."""
    while True:
        text = whole_lines(blob, start, line)
        if start + len(text) >= blob.size:
            yield Region(blob, start, blob.size), line
            return
        if not (size := row_end(text)):
            raise _too_long(blob, line)
        yield Region(blob, start, start + size), line
        start, line = start + size, line + len(line_ends(text[:size]))


def _too_long(blob: Blob, line: int) -> TooLargeError:
    return TooLargeError(
        f"{blob.name}, line {line}: this row is over the limit of {limits.size_text(limits.PIECE_BYTES)}. "
        "Look for a quote that is never closed."
    )
