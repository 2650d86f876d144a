"""Opens delimited text: finds the character that parts the cells, and the line that is the header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.text import quote
from fitline_models.io.formats.text.cutting import cut, first_rows, text_start
from fitline_models.io.formats.text.delimited_piece import DelimitedPiece, RowLayout
from fitline_models.io.formats.text.dialect import CsvDialect, count_lines, line_ends
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.blobs import Blob
from fitline_models.io.tables.table import FileHead, Table
from fitline_models.model.recipe import Recipe

_DIALECTS = {delimiter: CsvDialect(delimiter) for delimiter in ",;\t|"}
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|", "pipe": "|", "space": " "}
_DECLARATION = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"(?: *[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)?", re.ASCII)
_SPACED_NAMES = re.compile(rb'"[^"\r\n]*+"(?: "[^"\r\n]*+")++[\r\n]')  # As R's write.table has them.
_ROWS_FOR_TYPES = 5
_ROW_NUMBER_DIGITS = 16


@dataclass(frozen=True)
class _FirstRows:
    """Holds the first rows, as one dialect reads them."""

    dialect: CsvDialect
    names: list[str]
    body: list[list[str]]
    end: int  # Of the header.

    def rank(self, expected: Sequence[str]) -> tuple[int, bool, int, int]:
        even = sum(len(row) == len(self.names) for row in self.body)
        return header.matches(self.names, expected), len(self.names) > 1, even, len(self.names)

    def has_row_names(self, head: bytes) -> bool:
        """Tells whether each row starts with a name that has no cell in the header, as R writes them.

        Between commas, an extra cell may as well be a decimal comma, so there the names must be in quotes.
        """
        firsts, width = [row[0] for row in self.body], len(self.names) + 1
        if {len(row) for row in self.body} != {width} or len(set(firsts)) < len(firsts):
            return False
        if not any(row[-1].strip() for row in self.body):
            return False
        if head.startswith(b'"', self.end) and self.dialect.delimiter not in firsts[0]:
            return True
        numbers = [int(each) for each in firsts if each.isdecimal() and len(each) < _ROW_NUMBER_DIGITS]
        counted = len(numbers) == len(firsts) and numbers == sorted(numbers)
        return self.dialect.delimiter != "," and (counted or all(each[:1].isalpha() for each in firsts))


def open_delimited(blob: Blob, recipe: Recipe, expected: Sequence[str]) -> Table:
    head = first_rows(blob)
    sample = _best_sample(blob.name, head, recipe, expected)
    place = f"{blob.name}, line {_first_line(head, sample.names, sample.end)}"
    if recipe.header_row is None:
        header.check_header(place, sample.names, expected)
    row_names = sample.has_row_names(head)
    names = [""] * row_names + sample.names
    used = min(len(names), max(map(header.extent, [names, *sample.body])))
    headers, keys = header.name_columns(place, names[:used])
    # Some programs end every row but the header with a delimiter.
    width = max(len(names), min(map(len, sample.body), default=0))
    limits.check_columns(place, width)
    layout = RowLayout(sample.dialect, keys, width, _text_columns(keys, sample.body))
    regions = cut(blob, sample.end, _last_line(head, sample.end) + 1, sample.dialect.last_row_end)
    pieces = tuple(DelimitedPiece(region, first_line, layout) for region, first_line in regions)
    index = frozenset(keys[:1]) if row_names else header.saved_index(headers, keys, sample.body)
    return Table(blob.name, headers, keys, pieces, sample.dialect.delimiter if width > 1 else None, index=index)


def head_of_delimited(blob: Blob, recipe: Recipe, expected: Sequence[str], count: int) -> FileHead:
    head = first_rows(blob)
    sample = _best_sample(blob.name, head, replace(recipe, header_row=None), expected)
    filled = islice(_filled_rows(sample.dialect, head, text_start(head)), count)
    rows = tuple((_first_line(head, cells, end), tuple(cells)) for cells, end in filled)
    return FileHead(rows, recipe.header_row or _first_line(head, sample.names, sample.end))


def _last_line(head: bytes, end: int) -> int:
    return 1 + count_lines(head[:end].rstrip(b"\r\n"))


def _first_line(head: bytes, cells: list[str], end: int) -> int:
    return _last_line(head, end) - sum(cell.count("\n") for cell in cells)


def _best_sample(file: str, head: bytes, recipe: Recipe, expected: Sequence[str]) -> _FirstRows:
    start, delimiter, line = text_start(head), recipe.delimiter, recipe.header_row
    if declared := _DECLARATION.match(head, start):
        start, delimiter = declared.end(), delimiter or declared[1].decode()
    if line is not None:
        starts = [text_start(head), *(line_ends(head)[:line] + 1).tolist(), len(head)]
        if line >= len(starts) or not head[starts[line - 1] : starts[line]].strip(b",;|\t\r\n "):
            raise header.no_such_row(file, "line", line)
        start = starts[line - 1]
    samples = []
    for dialect in _candidates(delimiter, head, start):
        if found := list(islice(_filled_rows(dialect, head, start), header.SAMPLE_ROWS)):
            rows = [cells for cells, _ in found]
            index = 0 if line else header.find_header(rows, expected)
            samples.append(_FirstRows(dialect, rows[index], rows[index + 1 :], found[index][1]))
    if not samples:
        raise header.empty(file)
    return max(samples, key=lambda each: each.rank(expected))


def _candidates(delimiter: str | None, head: bytes, start: int) -> list[CsvDialect]:
    if delimiter is None:
        if _SPACED_NAMES.match(head, start):
            return [CsvDialect(" ")]
        return [each for mark, each in _DIALECTS.items() if mark.encode() in head] or [_DIALECTS[","]]
    mark = _NAMED.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n\0':
        problem = f'--delimiter {quote(delimiter)} is not one punctuation mark. Try ";" or "tab".'
        raise InputError(problem).offering(*(Remedy("delimiter", each) for each in (",", ";", "tab")))
    return [CsvDialect(mark)]


def _filled_rows(dialect: CsvDialect, head: bytes, start: int) -> Iterator[tuple[list[str], int]]:
    return (row for row in dialect.rows(head, start) if any(map(str.strip, row[0])))


def _text_columns(keys: Sequence[str], rows: list[list[str]]) -> frozenset[str]:
    """Returns the columns that it would be a waste to try as numbers."""
    cells = (pair for row in rows[:_ROWS_FOR_TYPES] for pair in zip(keys, row, strict=False))
    return frozenset(key for key, cell in cells if not _PLAIN_NUMBER.fullmatch(cell))
