"""Reads one piece of delimited text. Polars parses it, once its quotes and line ends are regular."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fitline_models.core.arrays import Ints, Mask
from fitline_models.core.errors import InputError, TooLargeError, UnreadableError
from fitline_models.io.formats.text.dialect import CsvDialect, count_lines, line_ends, positions, unquoted
from fitline_models.io.tables import limits
from fitline_models.io.tables.blobs import Region
from fitline_models.io.tables.columns import check_cell_lengths, without_empty_text
from fitline_models.io.tables.table import Cells, Unit

_NUMERIC_LINE = re.compile(rb'[-0-9][^"\n]*+\n')


@dataclass(frozen=True)
class RowLayout:
    dialect: CsvDialect
    keys: tuple[str, ...]
    width: int  # Cells in a row. Those after `keys` must be empty.
    texts: frozenset[str]  # Columns whose first cells are not numbers.


@dataclass(frozen=True)
class DelimitedPiece:
    region: Region
    first_line: int
    layout: RowLayout
    unit: Unit = "line"

    @property
    def file(self) -> str:
        return self.region.blob.name

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        """Parses every column, wanted or not: only so are blank and overlong rows told from good ones."""
        rows, named = _StrictText(self), len(self.layout.keys)
        numeric = set(keys).difference(as_text)
        columns = rows.parse(numeric - self.layout.texts)
        filled = ~_blank(columns)
        if named < len(columns):
            rows.refuse(~_blank(columns[named:]))
        short = rows.short(filled) if columns[named - 1].has_nulls() else rows.lines[:0]

        by_key, lines = dict(zip(self.layout.keys, columns, strict=False)), rows.lines[filled]
        wanted = {key: by_key[key] if len(lines) == len(filled) else by_key[key].filter(filled) for key in keys}
        frame = pl.DataFrame({key: _typed(column, key in numeric) for key, column in wanted.items()})
        check_cell_lengths(self, frame, lines)
        return Cells(frame, lines, short, written=rows.written)


class _StrictText:
    """Holds a piece's text in strict form, and where each of its rows lies."""

    def __init__(self, piece: DelimitedPiece) -> None:
        self._piece, self._layout = piece, piece.layout
        text, self._quotes = self._layout.dialect.strict(piece.region.read())
        self._finished = text.endswith((b"\n", b"\r")) or not text
        self._text = text if self._finished else text + b"\n"
        if not len(self._quotes) and b"\r" not in self._text:  # Every line is a row, and ends as Polars expects.
            self.lines: Ints = piece.first_line + np.arange(count_lines(self._text))
            return
        breaks = line_ends(self._text)
        self._ends = unquoted(breaks, self._quotes)
        lines = piece.first_line + np.concatenate([[0], np.searchsorted(breaks, self._ends) + 1])
        if len(self._quotes) % 2:
            raise UnreadableError(
                f"{piece.file}, line {lines[-1]}: a quote opens a cell and is never closed. "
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
                f"{self._piece.file}: too many of the lines {self.lines[0]} to {self.lines[-1]} are blank or have "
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
                raise self._too_many(row)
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
                f"{self._piece.file}, line {self.lines[-1]}: the file ends after {self._widths[-1]} of this "
                f"row's {named} cells, so it seems cut short. Export it again, or complete or remove the row."
            )
        return self.lines[short]

    def refuse(self, overlong: Mask) -> None:
        if overlong.any():
            raise self._too_many(int(overlong.argmax()))

    def _too_many(self, row: int) -> InputError:
        return InputError(
            f"{self._piece.file}, line {self.lines[row]}: this row has {self._widths[row]} cells, but the "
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
            column.head(16).cast(pl.Float64)  # Text shows itself early, and cheaply.
            numbers = column.cast(pl.Float64)
            return numbers if numbers.is_finite().all() else column
    return column
