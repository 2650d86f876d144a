"""Reads delimited text: finds its delimiter and header, and has Polars parse each piece."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import polars as pl

from fitline_models.core.arrays import Ints, Mask
from fitline_models.core.errors import InputError, Remedy, TooLargeError, UnreadableError
from fitline_models.core.literals.numbers import EXACT_DIGITS
from fitline_models.core.text import quote
from fitline_models.io.formats.cutting import cut, first_rows, text_start
from fitline_models.io.formats.dialect import CsvDialect, count_lines, line_ends, positions, unquoted
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.blobs import Blob, Region
from fitline_models.io.tables.columns import check_cell_lengths, without_empty_text
from fitline_models.io.tables.table import Cells, FileHead, Piece, Table
from fitline_models.model.recipe import Recipe

_DIALECTS = {delimiter: CsvDialect(delimiter) for delimiter in ",;\t|"}
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|", "pipe": "|", "space": " "}
_DECLARATION = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"(?: *[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)?", re.ASCII)
_SPACED_NAMES = re.compile(rb'"[^"\r\n]*+"(?: "[^"\r\n]*+")++[\r\n]')  # As R's write.table has them.


@dataclass(frozen=True)
class _FirstRows:
    """Holds the first rows, as one dialect reads them."""

    dialect: CsvDialect
    names: list[str]
    body: list[list[str]]
    end: int  # Of the header.

    def rank(self, expected: Sequence[str]) -> tuple[int, bool, int, int]:
        even = sum(len(row) == len(self.names) for row in self.body)
        return header.count_expected(self.names, expected), len(self.names) > 1, even, len(self.names)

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
        numbers = [int(each) for each in firsts if each.isdecimal() and len(each) <= EXACT_DIGITS]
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
    used = min(len(names), max(map(header.filled_width, [names, *sample.body])))
    headers, keys = header.name_columns(place, names[:used])
    # Some programs end every row but the header with a delimiter.
    width = max(len(names), min(map(len, sample.body), default=0))
    limits.check_columns(place, width)
    layout = _RowLayout(sample.dialect, keys, width, _text_columns(keys, sample.body))
    regions = cut(blob, sample.end, _last_line(head, sample.end) + 1, sample.dialect.last_row_end)
    pieces = tuple(Piece(blob.name, "line", partial(_read, *region, layout)) for region in regions)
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
    cells = (pair for row in rows[: limits.PEEK_ROWS] for pair in zip(keys, row, strict=False))
    return frozenset(key for key, cell in cells if not _PLAIN_NUMBER.fullmatch(cell))


_NUMERIC_LINE = re.compile(rb'[-0-9][^"\n]*+\n')


@dataclass(frozen=True)
class _RowLayout:
    dialect: CsvDialect
    keys: tuple[str, ...]
    width: int  # Cells in a row. Those after `keys` must be empty.
    texts: frozenset[str]  # Columns whose first cells are not numbers.


def _read(region: Region, first_line: int, layout: _RowLayout, keys: Sequence[str], as_text: Collection[str]) -> Cells:
    """Parses every column of a piece, wanted or not: only so are blank and overlong rows told from good ones."""
    rows, named = _StrictText(region, first_line, layout), len(layout.keys)
    numeric = set(keys).difference(as_text)
    columns = rows.parse(numeric - layout.texts)
    filled = ~_blank(columns)
    if named < len(columns) and (overlong := ~_blank(columns[named:])).any():
        raise rows.too_many_cells(int(overlong.argmax()))
    short = rows.short(filled) if columns[named - 1].has_nulls() else rows.lines[:0]

    by_key, lines = dict(zip(layout.keys, columns, strict=False)), rows.lines[filled]
    wanted = {key: by_key[key] if len(lines) == len(filled) else by_key[key].filter(filled) for key in keys}
    frame = pl.DataFrame({key: _typed(column, key in numeric) for key, column in wanted.items()})
    check_cell_lengths(region.blob.name, "line", frame, lines)
    return Cells(frame, lines, short, written=rows.written)


class _StrictText:
    """Holds a piece's text with the regular quotes and line ends that Polars needs, and where each row lies."""

    def __init__(self, region: Region, first_line: int, layout: _RowLayout) -> None:
        self._file, self._layout = region.blob.name, layout
        text, self._quotes = layout.dialect.strict(region.read())
        self._finished = text.endswith((b"\n", b"\r")) or not text
        self._text = text if self._finished else text + b"\n"
        if not len(self._quotes) and b"\r" not in self._text:  # Every line is a row, and ends as Polars expects.
            self.lines: Ints = first_line + np.arange(count_lines(self._text))
            return
        breaks = line_ends(self._text)
        self._ends = unquoted(breaks, self._quotes)
        lines = first_line + np.concatenate([[0], np.searchsorted(breaks, self._ends) + 1])
        if len(self._quotes) % 2:
            raise UnreadableError(
                f"{self._file}, line {lines[-1]}: a quote opens a cell and is never closed. "
                "Close or remove it, and check that the file is complete."
            )
        self.lines = lines[:-1]
        codes = np.frombuffer(self._text, np.uint8)
        if (codes[self._ends] != ord("\n")).any():
            codes = codes.copy()
            codes[self._ends] = ord("\n")
            self._text = codes.tobytes()

    def parse(self, numbers: Collection[str]) -> list[pl.Series]:
        """Parses every column: `numbers` as Float64 if all turn out to be finite numbers, and the rest as String."""
        if len(self.lines) * self._layout.width > limits.MAX_HELD_CELLS:  # Full rows never reach it in one piece.
            raise TooLargeError(
                f"{self._file}: too many of the lines {self.lines[0]} to {self.lines[-1]} are blank or have "
                f"fewer cells than the header's {self._layout.width:,}. Remove or complete them."
            )
        with suppress(pl.exceptions.ComputeError):
            columns = self._parsed(numbers)
            # A sum is the cheapest way to learn that a column holds no "nan" or "inf".
            if all(math.isfinite(each.sum()) for each in columns if each.dtype == pl.Float64):
                return columns
        with suppress(pl.exceptions.ComputeError):
            return self._parsed(())
        delimiter, starts = self._layout.dialect.delimiter.encode(), np.concatenate([[0], self._ends + 1])
        for row in np.flatnonzero(self._widths > self._layout.width).tolist():
            if self._text[starts[row] : starts[row + 1]].strip(delimiter + b' \t\r\n"'):
                raise self.too_many_cells(row)
        return self._parsed((), truncate=True)

    def _parsed(self, numbers: Collection[str], truncate: bool = False) -> list[pl.Series]:
        layout = self._layout
        types = [pl.Float64 if key in numbers else pl.String for key in layout.keys]
        types += [pl.String] * (layout.width - len(types))
        schema = {f"c{index}": each for index, each in enumerate(types)}
        # Polars takes the width from the first line, and would unpack text that starts like a zlib stream.
        # A header of our own settles both, but costs a copy that a plain row of numbers can do without.
        delimiter, first = layout.dialect.delimiter, _NUMERIC_LINE.match(self._text)
        bare = first is not None and first[0].count(ord(delimiter)) == layout.width - 1
        frame = pl.read_csv(
            self._text if bare else delimiter.join(schema).encode() + b"\n" + self._text,
            has_header=not bare,
            schema=schema,
            separator=delimiter,
            quote_char='"' if len(self._quotes) else None,
            truncate_ragged_lines=truncate,
        )
        return frame.get_columns()

    @cached_property
    def _ends(self) -> Ints:
        return line_ends(self._text)

    @cached_property
    def _widths(self) -> Ints:
        delimiters = unquoted(positions(self._text, ord(self._layout.dialect.delimiter)), self._quotes)
        return np.diff(np.searchsorted(delimiters, self._ends), prepend=0) + 1

    def written(self, line: int, key: str) -> str:
        row = int(np.searchsorted(self.lines, line))
        start = int(self._ends[row - 1]) + 1 if row else 0
        cells, _ = next(self._layout.dialect.rows(self._text, start))
        return dict(zip(self._layout.keys, cells, strict=False)).get(key, "").strip()

    def short(self, filled: Mask) -> Ints:
        """Returns the lines of rows that end early. A last one with no line break has been cut off."""
        named = len(self._layout.keys)
        short = filled & (self._widths < named)
        if short[-1] and not self._finished and not short[:-1].any():
            raise InputError(
                f"{self._file}, line {self.lines[-1]}: the file ends after {self._widths[-1]} of this "
                f"row's {named} cells, so it seems cut short. Export it again, or complete or remove the row."
            )
        return self.lines[short]

    def too_many_cells(self, row: int) -> InputError:
        return InputError(
            f"{self._file}, line {self.lines[row]}: this row has {self._widths[row]} cells, but the "
            f"header names {len(self._layout.keys)}. Put quotes around any cell that holds "
            f"{self._layout.dialect.delimiter!r}, name every column, or pass --delimiter."
        )


def _blank(columns: Sequence[pl.Series]) -> Mask:
    """Marks the rows that hold nothing but spaces."""
    blank = np.full(len(columns[0]), all(each.dtype == pl.String or each.has_nulls() for each in columns))
    for column in columns:
        if not blank.any():
            break
        empty = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        blank &= empty.fill_null(True).to_numpy()
    return blank


def _typed(column: pl.Series, numeric: bool) -> pl.Series:
    if column.dtype != pl.String:
        return column
    column = without_empty_text(column)
    if numeric:
        with suppress(pl.exceptions.InvalidOperationError):
            column.head(limits.PEEK_ROWS).cast(pl.Float64)  # Text shows itself early, and cheaply.
            numbers = column.cast(pl.Float64)
            return numbers if numbers.is_finite().all() else column
    return column
