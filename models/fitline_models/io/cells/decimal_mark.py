"""Finds a text file's decimal mark, for the results that are written beside its cells."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fitline_models.core.literals.numbers import Mark
from fitline_models.core.literals.spelling import Spelling
from fitline_models.io.cells.gathering import gather
from fitline_models.io.cells.parsing import cells_of
from fitline_models.io.tables.table import Places, Table
from fitline_models.model.terms.features import Column

ROWS_FOR_MARK = 1000


def own_mark(table: Table, frame: pl.DataFrame, columns: Sequence[Column]) -> Mark:
    """Returns a text file's decimal mark, so that results written beside its cells have the same.

    The first rows tell it, read as text. The version's number `columns` count before the others.
    """
    if table.delimiter is None:
        return "."
    numbers = {key: each for each in columns if each.kind == "number" and (key := table.find(each.name))}
    cells = _stacked(frame, list(numbers))
    if mark := _proven(table, cells):
        return mark
    if table.decimal:
        return table.decimal
    if cells.str.contains("[0-9][.,][0-9]").any():  # Only such as 1,234, which is read as in training.
        return next(iter(numbers.values())).spelling.decimal
    if table.delimiter == ",":
        return "."
    return _proven(table, _stacked(frame, table.keys)) or ("," if table.delimiter == ";" else ".")


def _stacked(frame: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    columns = (cells_of(frame, key).head(ROWS_FOR_MARK).cast(pl.String) for key in keys)
    return pl.concat([pl.Series("cells", [], pl.String), *columns])


def _proven(table: Table, cells: pl.Series) -> Mark | None:
    """Returns the mark of most cells that can be read in only one way."""
    evidence = gather(cells, Places(table.pieces[0], np.arange(len(cells))), Spelling())
    return None if evidence.count(".") == evidence.count(",") else max(evidence.marks, key=evidence.count)
