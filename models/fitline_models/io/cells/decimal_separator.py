"""The decimal mark of a text file, so that results written beside its cells have the same."""

from collections.abc import Sequence

import polars as pl

from fitline_models.core.literals.numbers import OTHER_MARK, Mark
from fitline_models.io.cells.parsing import cells_of
from fitline_models.io.tables.table import Table
from fitline_models.model.terms.features import Column

_ROWS = 1000
_AROUND = r"[^0-9.,]{0,4}"  # A sign or a unit.


def own_mark(table: Table, frame: pl.DataFrame, columns: Sequence[Column]) -> Mark:
    """From the first rows, read as text. The version's number `columns` speak first, and then all the others."""
    if table.delimiter is None:
        return "."
    numbers = {key: each for each in columns if each.kind == "number" and (key := table.find(each.name))}
    cells = _stacked(frame, list(numbers))
    if mark := _shown(cells):
        return mark
    if table.decimal:
        return table.decimal
    if cells.str.contains("[0-9][.,][0-9]").any():  # Only such as 1,234, which is read as in training.
        return next(iter(numbers.values())).spelling.decimal
    if table.delimiter == ",":
        return "."
    return _shown(_stacked(frame, table.keys)) or ("," if table.delimiter == ";" else ".")


def _stacked(frame: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    columns = (cells_of(frame, key).head(_ROWS).cast(pl.String) for key in keys)
    return pl.concat([pl.Series("cells", [], pl.String), *columns])


def _shown(cells: pl.Series) -> Mark | None:
    """The mark of most cells that can be read in only one way."""
    counts = {}
    for mark, other in OTHER_MARK.items():
        group = f"[{other}' \u00a0\u202f][0-9]{{3}}"
        sure = f"[0-9]+[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}})|(?:0|[0-9]{{4,}}|[0-9]+(?:{group})+)[{mark}][0-9]+"
        counts[mark] = cells.str.contains(f"^{_AROUND}(?:{sure}){_AROUND}$").sum()
    return None if counts["."] == counts[","] else max(counts, key=counts.__getitem__)
