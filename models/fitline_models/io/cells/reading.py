"""Reads a table's rows as a version's columns were read in training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, zip_longest
from typing import Any

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.errors import MAX_FAULTS, Fault, InputError, InvalidValuesError, Remedy
from fitline_models.core.literals import date_parts
from fitline_models.core.literals.dates import Order, order_of
from fitline_models.core.literals.numbers import OTHER_MARK, Mark
from fitline_models.core.rows import LONG_ID, LONGEST_ID, Id, Refusal, Refusals, Rows, refusing, zipped_ids
from fitline_models.core.text import quote, quoted
from fitline_models.io.cells.dictionary import encode
from fitline_models.io.cells.evidence import ROWS_FOR_MARK, SpellingEvidence, gather
from fitline_models.io.cells.parsing import as_text, cells_of, complaint, read_labels, read_quantities
from fitline_models.io.cells.totals import RunningTotals, running_totals
from fitline_models.io.tables.columns import with_column
from fitline_models.io.tables.table import Cells, Piece, Place, Places, Table
from fitline_models.model.terms.features import Column

_AMBIGUOUS = {
    "number": r"(?:^|[^0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?:$|[^0-9.,])",
    "date": r"(?:^|[^0-9])[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2}",
}


@dataclass(frozen=True)
class ReadPiece:
    """Holds the rows that were read from one piece, and where each came from."""

    piece: Piece
    rows: Rows
    lines: Ints  # Where each row starts in its file.
    short_lines: Ints  # Those with fewer cells than the header.
    positions: Ints  # How many of the table's rows come before each.

    def place(self, row: int) -> Place:
        return Places(self.piece, self.lines)[row]


class TableFaults:
    """Gathers the faults of a table's pieces into one error, which gives the file and line of each."""

    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._lines: list[str] = []
        self._remedies: list[Remedy] = []
        self.count = 0

    def add(self, read: ReadPiece, error: InvalidValuesError) -> None:
        """Raises an error that is not about rows."""
        for fault in error.faults:
            if fault.row is None:
                raise error
            if len(self._faults) < MAX_FAULTS:
                self._faults.append(replace(fault, row=int(read.positions[fault.row])))
                self._lines.append(f"{read.place(fault.row).at(fault.field)}: {fault.message}")
        self._remedies += error.remedies
        self.count += error.count

    def raise_any(self) -> None:
        if self.count:
            raise refusing(self._faults, self._lines, self.count, self._remedies)


def read_rows(
    table: Table,
    features: Sequence[Column],
    target: Column | None = None,
    *,
    id: Sequence[str] = (),
    weight: Column | None = None,
    lenient: bool = False,
) -> Iterator[ReadPiece]:
    """Yields every row, or with a `target` those that can be scored. The table may lack `id` and `weight`.

    A missing number is NaN. Unreadable cells are an error, or if `lenient` end in `Rows.refusals`.
    """
    table = with_joined_dates(table, features)
    reader, faults, used = _TableReader(table, features, target, id, weight), TableFaults(), 0
    for piece, following in zip_longest(table.pieces, table.pieces[1:]):
        read = reader.read(piece, ends_file=following is None or following.file != piece.file)
        if read.rows.refusals and not lenient:
            faults.add(read, Refusals(read.rows.refusals, len(read.rows)).error())
        if len(read.rows) and not faults.count:
            yield read
        used += len(read.rows)
    faults.raise_any()
    if target and reader.rows_read and not used:
        raise InputError(f"{table.name} has no row with a target to score: {quote(target.name)} is empty.")


def find_columns(table: Table, columns: Sequence[Column]) -> list[str]:
    """Returns the key of each of a version's columns. The error names all that are absent."""
    keys: list[str] = []
    faults: list[Fault] = []
    names = {column.name for column in columns}
    for column in columns:
        try:
            keys.append(table.require(column.name))
        except InvalidValuesError as error:
            faults += error.faults
            continue
        if keys[-1] != column.name and keys[-1] in names:  # "a" cannot stand in for "A" if both are wanted.
            faults.append(Fault(None, column.name, f"{table.name} has no column {quote(column.name)}."))
    if faults:
        more = f" It also lacks {quoted(each.field for each in faults[1:])}." if faults[1:] else ""
        raise InvalidValuesError(faults, faults[0].message + more)
    return keys


class _TableReader:
    """Converts a table's pieces to `Rows`. It must be given them in order, as it counts rows and keeps totals."""

    def __init__(
        self, table: Table, features: Sequence[Column], target: Column | None, id: Sequence[str], weight: Column | None
    ) -> None:
        columns = [*features, target] if target else features
        keys = find_columns(table, columns)
        readers = [_ColumnReader(table, key, column) for key, column in zip(keys, columns, strict=True)]
        self._quantities = [each for each in readers if each.column.kind != "category"]
        self._categories = [each for each in readers if each.column.kind == "category"]
        self._table = table
        self._keys = list(dict.fromkeys([*keys, table.keys[0]])) if target else keys  # A total's label comes first.
        self._id_keys = {name: table.find(name, keys) for name in id}
        weight_key = table.find(weight.name, keys) if weight else None
        self._weight = _ColumnReader(table, weight_key, weight) if weight and weight_key else None
        self._keys = list(dict.fromkeys([*self._keys, *filter(None, [*self._id_keys.values(), weight_key])]))
        self._target, self._totals = target, RunningTotals()
        self.rows_read = 0

    def read(self, piece: Piece, ends_file: bool) -> ReadPiece:
        cells = self._cells(piece)
        if not (self.rows_read or self._table.decimal) and (mark := self._other_mark(piece, cells.frame)):
            for reader in self._quantities:
                reader.respell(decimal=mark)
            cells = self._cells(piece)
        frame, lines, positions = cells.frame, cells.lines, self.rows_read + np.arange(len(cells.lines))
        self.rows_read += len(lines)
        ids = self._ids(cells)
        values = np.empty((len(frame), len(self._quantities)), order="F")
        for index, reader in enumerate(self._quantities):
            values[:, index] = reader.read(cells_of(frame, reader.key), piece.file, self._quantities)
        if self._target:
            chosen = self._scored(self._target, frame, values, Places(piece, lines), ends_file)
            if not chosen.all():
                frame, ids = frame.filter(pl.Series(chosen)), ids and list(compress(ids, chosen))
                values, lines, positions = values[chosen], lines[chosen], positions[chosen]
        return ReadPiece(piece, self._rows(piece.file, frame, values, ids), lines, cells.short_lines, positions)

    def _cells(self, piece: Piece) -> Cells:
        readers = (*self._quantities, *self._categories, self._weight)
        texts = [each.key for each in readers if each and each.needs_text]
        return piece.read(self._keys, [*texts, *filter(None, self._id_keys.values())])

    def _ids(self, cells: Cells) -> list[Id] | None:
        def values(column: pl.Series) -> list[Id]:
            return (column if column.dtype.is_numeric() else as_text(column)).to_list()

        keys = self._id_keys.values()
        return zipped_ids([values(cells_of(cells.frame, key)) if key else [None] * len(cells.lines) for key in keys])

    def _other_mark(self, piece: Piece, frame: pl.DataFrame) -> Mark | None:
        """Returns the decimal mark, if the first rows of the number columns agree on one that is not the version's."""
        spellings = {each.key: each.column.spelling for each in self._quantities if each.column.kind == "number"}
        texts = (
            (cells_of(frame, key), spellings[key]) for key in spellings if frame.get_column(key).dtype == pl.String
        )
        others = (text.head(ROWS_FOR_MARK).str.contains(f"[{OTHER_MARK[each.decimal]}][0-9]") for text, each in texts)
        if not self._table.delimiter or len(spellings) < 2 or not any(each.any() for each in others):
            return None
        cells = piece.read(list(spellings), spellings)
        first, places = cells.frame.head(ROWS_FOR_MARK), Places(piece, cells.lines)
        marks = {mark for key, each in spellings.items() for mark in gather(cells_of(first, key), places, each).marks}
        # Between commas, a quoted 1,5 may have been typed by hand beside plain numbers.
        return next(iter(marks)) if len(marks) == 1 and marks != {self._table.delimiter} else None

    def _scored(self, target: Column, frame: pl.DataFrame, values: Floats, places: Places, ends_file: bool) -> Mask:
        """Marks the rows with a target, except a file's last one if it totals the others."""
        columns = [(at, each.column.name) for at, each in enumerate(self._quantities) if each.column.kind == "number"]
        texts = [cells_of(frame, key) for key, kind in frame.schema.items() if kind == pl.String]

        def totals(rows: slice) -> RunningTotals:
            numbers, here = {name: values[rows, at] for at, name in columns}, Places(places.piece, places.lines[rows])
            return running_totals(numbers, [encode(each[rows]) for each in texts], target, here)

        chosen: Mask = ~np.isnan(values[:, -1])
        stop = int(np.flatnonzero(chosen)[-1]) if ends_file and chosen.any() else len(chosen)
        self._totals.absorb(totals(slice(stop)))
        if ends_file:
            if self._totals.are_totalled_by(last := totals(slice(stop, stop + 1)), target.name):
                chosen[stop] = False
            else:
                self._totals.absorb(last)
            self._totals.refuse_summaries(target)
            self._totals = RunningTotals()
        return chosen

    def _rows(self, file: str, frame: pl.DataFrame, values: Floats, ids: list[Id] | None) -> Rows:
        labels = tuple(read_labels(cells_of(frame, each.key), each.column.spelling) for each in self._categories)
        bad = np.isinf(values)
        refusals = [self._quantities[at].refusal(frame, bad[:, at]) for at in np.flatnonzero(bad.any(axis=0))]
        for name, key in self._id_keys.items():
            if key and (text := cells_of(frame, key)).dtype == pl.String:
                long = (text.str.len_chars() > LONGEST_ID).arg_true().to_numpy()
                refusals += [Refusal(long, name, LONG_ID)] if len(long) else []
        weights = self._weight.read(cells_of(frame, self._weight.key), file) if self._weight else None
        numbers, target = (values[:, :-1], values[:, -1]) if self._target else (values, None)
        return Rows(numbers, labels, target, ids, weights, tuple(refusals))


class _ColumnReader:
    """Reads one column as the options or else the version spell it, unless its cells prove another spelling."""

    def __init__(self, table: Table, key: str, column: Column) -> None:
        self._table, self.key, self.column = table, key, Column(column.name, column.kind, column.spelling)
        if column.kind == "number" and table.decimal:
            self.respell(decimal=table.decimal)
        if column.kind == "date" and table.date_format:
            order = order_of(table.date_format) or column.spelling.date_order
            self.respell(date_format=table.date_format, date_order=order)
        self._expected = self.column.spelling

    @property
    def needs_text(self) -> bool:
        return self.column.kind != "number" or (self.column.spelling.decimal != "." and self._table.format == "text")

    def respell(self, **changes: Any) -> None:
        self.column = replace(self.column, spelling=replace(self.column.spelling, **changes))

    def read(self, cells: pl.Series, file: str, others: Sequence["_ColumnReader"] = ()) -> Floats:
        """Reads one piece of `file`. The table's `others` columns may settle the order of day and month."""
        if cells.dtype == pl.String and cells.str.contains(_AMBIGUOUS[self.column.kind]).any():
            if self.column.kind == "date":
                self._settle_order(file, [each for each in others if each.column.kind == "date"])
            elif len(marks := self._evidence[None].marks) == 1:
                self.respell(decimal=marks[0])
        return read_quantities(cells, self.column)

    def refusal(self, frame: pl.DataFrame, bad: Mask) -> Refusal:
        cells, column = cells_of(frame, self.key), self.column
        return Refusal(np.flatnonzero(bad), column.name, lambda row: complaint(cells, row, column)[1])

    @cached_property
    def _evidence(self) -> dict[str | None, SpellingEvidence]:
        """Gathers the column's evidence for each file, and under None for the whole table."""
        spelling, found = self._expected, defaultdict[str | None, SpellingEvidence](SpellingEvidence)
        if order_of(spelling.date_format or "") and not self._table.date_format:
            spelling = replace(spelling, date_format=None)  # The cells that fit it must be counted by their order too.
        for piece in self._table.pieces:
            cells = piece.read([self.key], [self.key])
            evidence = gather(cells_of(cells.frame, self.key), Places(piece, cells.lines), spelling)
            found[piece.file].absorb(evidence)
            found[None].absorb(evidence)
        return found

    def _proven_order(self, file: str | None) -> Order | None:
        """Returns the order of most cells that prove one. The cells that --date-format describes need none."""
        evidence, expected = self._evidence[file], self._expected.date_order
        if evidence.count("formatted") or not evidence.orders:
            return None
        if len(evidence.orders) > 1 and not expected:
            return None
        return max(evidence.orders, key=lambda order: (evidence.count(order), order == expected))

    def _settle_order(self, file: str, dates: Sequence["_ColumnReader"]) -> None:
        """Settles day or month first by the column's cells, or else by date columns spelt unlike their training's."""
        evidence, expected = self._evidence[file], self._expected
        order = self._proven_order(file) or self._proven_order(None)
        if order is None and not evidence.orders and not self._table.date_format:
            changed = {found for each in dates if (found := each._proven_order(file)) != each._expected.date_order}
            order = next(iter(changed - {None})) if len(changed - {None}) == 1 else None
        order = order or expected.date_order
        unexpected = order is None or order != expected.date_order
        if not self._table.date_format and (unexpected or self._table.delimiter is None):
            evidence.refuse_half_converted_dates(self.key, ", or pass --date-format if the dates are right")
        if unexpected and evidence.suggests_year_first:
            witness = evidence.signs["date"]
            message = f"{quote(witness.text)} could have the year first or last. Pass --date-format."
            raise InvalidValuesError(
                [Fault(None, self.column.name, message)], f"{witness.place.at(self.key)}: {message}"
            )
        stale = unexpected and order_of(expected.date_format or "")
        self.respell(date_order=order, date_format=None if stale else expected.date_format)


def with_joined_dates(table: Table, columns: Sequence[Column]) -> Table:
    """Adds a column for each date whose parts the table has, unless it has that column too."""
    for column in columns:
        if column.spelling.parts and table.find(column.name) is None:
            parts = tuple(map(table.require, column.spelling.parts))
            table = with_column(table, column.name, parts, partial(_joined_dates, parts))
    return table


def _joined_dates(keys: Sequence[str], frame: pl.DataFrame) -> pl.Series:
    parts = pl.DataFrame({str(at): cells_of(frame, key) for at, key in enumerate(keys)})
    known = parts.unique()
    texts = pl.Series("date", [date_parts.joined(keys, row) for row in known.iter_rows()], pl.String)
    return parts.join(known.hstack([texts]), parts.columns, "left", nulls_equal=True, maintain_order="left")["date"]
