"""Joins the columns that hold the parts of a date, such as a year and a month, into one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fitline_models.core.literals import date_parts
from fitline_models.io.cells.parsing import cells_of
from fitline_models.io.tables.table import Cells, Table, WrappedPiece
from fitline_models.model.terms.features import Column


def with_joined_dates(table: Table, columns: Sequence[Column]) -> Table:
    """Adds a column for each date whose parts the table has, unless it has that column too."""
    for column in columns:
        if column.spelling.parts and table.find(column.name) is None:
            parts = tuple(map(table.require, column.spelling.parts))
            pieces = tuple(_JoinedDate(piece, column.name, parts) for piece in table.pieces)
            table = replace(
                table, keys=(*table.keys, column.name), headers=(*table.headers, column.name), pieces=pieces
            )
    return table


@dataclass(frozen=True)
class _JoinedDate(WrappedPiece):
    key: str
    parts: tuple[str, ...]

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        if self.key not in keys:
            return self.piece.read(keys, as_text)
        cells = self.piece.read([key for key in dict.fromkeys((*keys, *self.parts)) if key != self.key], as_text)
        parts = pl.DataFrame({str(at): cells_of(cells.frame, key) for at, key in enumerate(self.parts)})
        known = parts.unique()
        texts = pl.Series("date", [date_parts.joined(self.parts, row) for row in known.iter_rows()], pl.String)
        dates = parts.join(known.hstack([texts]), parts.columns, "left", nulls_equal=True, maintain_order="left")
        frame = pl.DataFrame({key: dates["date"] if key == self.key else cells_of(cells.frame, key) for key in keys})
        return replace(cells, frame=frame, original=None)
