"""Opening delimited text: which character parts the cells, and which line is the header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from fitline_models.errors import InputError
from fitline_models.tables import header, limits
from fitline_models.tables.blobs import Blob
from fitline_models.tables.table import Table
from fitline_models.tables.text.cutting import cut, first_rows, text_start
from fitline_models.tables.text.delimited_piece import DelimitedPiece, Layout
from fitline_models.tables.text.dialect import Dialect, count_lines
from fitline_models.text import quote

_DIALECTS = {delimiter: Dialect(delimiter) for delimiter in ",;\t|"}
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|", "pipe": "|", "space": " "}
_DECLARATION = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"(?: *[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)?", re.ASCII)
_ROWS_FOR_TYPES = 5


@dataclass(frozen=True)
class _Sample:
    """The first rows, as one dialect reads them."""

    dialect: Dialect
    names: list[str]
    body: list[list[str]]
    end: int  # Of the header.

    def rank(self, expected: Sequence[str]) -> tuple[int, bool, int, int]:
        even = sum(len(row) == len(self.names) for row in self.body)
        return header.matches(self.names, expected), len(self.names) > 1, even, len(self.names)


def open_delimited(blob: Blob, delimiter: str | None, expected: Sequence[str]) -> Table:
    head = first_rows(blob)
    start = text_start(head)
    if declared := _DECLARATION.match(head, start):
        start, delimiter = declared.end(), delimiter or declared[1].decode()
    samples = [_sample(dialect, head, start, expected) for dialect in _candidates(delimiter, head)]
    if not any(samples):
        raise header.empty(blob.name)
    sample = max(filter(None, samples), key=lambda each: each.rank(expected))

    line = 1 + count_lines(head[: sample.end].rstrip(b"\r\n"))
    place = f"{blob.name}, line {line - sum(name.count(chr(10)) for name in sample.names)}"
    header.check_header(place, sample.names, expected)
    used = min(len(sample.names), max(map(header.extent, [sample.names, *sample.body])))
    headers, keys = header.name_columns(place, sample.names[:used])
    # Some programs end every row but the header with a delimiter.
    width = max(len(sample.names), min(map(len, sample.body), default=0))
    limits.check_columns(place, width)
    layout = Layout(sample.dialect, keys, width, _text_columns(keys, sample.body))
    regions = cut(blob, sample.end, line + 1, sample.dialect.last_row_end)
    pieces = tuple(DelimitedPiece(region, first_line, layout) for region, first_line in regions)
    return Table(blob.name, headers, keys, pieces, sample.dialect.delimiter if width > 1 else None)


def _candidates(delimiter: str | None, head: bytes) -> list[Dialect]:
    if delimiter is None:
        return [each for mark, each in _DIALECTS.items() if mark.encode() in head] or [_DIALECTS[","]]
    mark = _NAMED.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n\0':
        raise InputError(f'--delimiter {quote(delimiter)} is not one punctuation mark. Try ";" or "tab".')
    return [Dialect(mark)]


def _sample(dialect: Dialect, head: bytes, start: int, expected: Sequence[str]) -> _Sample | None:
    filled = (row for row in dialect.rows(head, start) if any(map(str.strip, row[0])))
    if not (found := list(islice(filled, header.SAMPLE_ROWS))):
        return None
    rows = [cells for cells, _ in found]
    index = header.find_header(rows, expected)
    return _Sample(dialect, rows[index], rows[index + 1 :], found[index][1])


def _text_columns(keys: Sequence[str], rows: list[list[str]]) -> frozenset[str]:
    """The columns that it would be a waste to try as numbers."""
    cells = (pair for row in rows[:_ROWS_FOR_TYPES] for pair in zip(keys, row, strict=False))
    return frozenset(key for key, cell in cells if not _PLAIN_NUMBER.fullmatch(cell))
