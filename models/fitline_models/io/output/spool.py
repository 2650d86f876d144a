"""Keeps pieces on disk until the last row has settled each column's type, which a typed file needs first."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fitline_models.core.literals.numbers import EXACT_DIGITS, Mark


@dataclass
class _ColumnType:
    """Tracks the type that the pieces so far allow. Text becomes numbers only if nothing of any cell is lost."""

    mark: Mark | None  # Of a column that was delimited text. None once a cell is no plain number.
    whole: bool = True
    exact: bool = True  # In a double.
    kinds: set[pl.DataType] = field(default_factory=set)  # Of the pieces in which it holds anything.

    def see(self, cells: pl.Series) -> None:
        if cells.null_count() == len(cells):
            return
        self.kinds.add(cells.dtype)
        if self.mark is None or cells.dtype != pl.String or not cells.str.contains(numeral(self.mark)).all():
            self.mark = None
            return
        self.whole &= bool(cells.str.contains("^-?[0-9]{1,18}$").all())
        self.exact &= fit_doubles(cells, self.mark).all()

    def typed(self, cells: pl.Expr) -> pl.Expr:
        if self.mark and self.kinds and self.whole:
            return cells.cast(pl.Int64)
        if self.mark and self.kinds and self.exact:
            return cells.cast(pl.String).str.replace(self.mark, ".", literal=True).cast(pl.Float64)
        return cells.cast(next(iter(self.kinds))) if len(self.kinds) == 1 else cells


def numeral(mark: Mark) -> str:
    """Returns the pattern of a plain number. Neither 007 nor 12e3 is one: both are likelier to be codes."""
    return rf"^-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+(?:[eE][-+]?[0-9]{{1,2}})?|[eE][-+][0-9]{{1,2}})?$"


def fit_doubles(numerals: pl.Series, mark: Mark) -> pl.Series:
    """Marks the numerals that a double holds: printed fractions of up to 17 digits, but no long whole ids."""
    digits = numerals.str.replace_all("[eE].*|[^0-9]", "")
    fraction = numerals.str.contains(mark, literal=True) & (digits.str.strip_chars("0").str.len_bytes() <= 17)
    return fraction | (digits.str.len_bytes() <= EXACT_DIGITS)


def spooled(frames: Iterable[pl.DataFrame], folder: Path, spelt: Collection[str], mark: Mark) -> Iterator[pl.LazyFrame]:
    """Returns the frames with types that agree wherever they can. The `spelt` columns are text that may be numbers."""
    names: list[str] = []
    types: list[_ColumnType] = []
    paths: list[Path] = []
    for frame in frames:
        names = frame.columns
        types = types or [_ColumnType(mark if name in spelt else None) for name in names]
        # Polars takes some names for patterns.
        columns = [column.alias(str(at)) for at, column in enumerate(frame.get_columns())]
        for kind, column in zip(types, columns, strict=True):
            kind.see(column)
        paths.append(folder / f"{len(paths)}.arrow")
        pl.DataFrame(columns).write_ipc(paths[-1], compression="lz4")
    selection = [kind.typed(pl.nth(at)).alias(name) for at, (kind, name) in enumerate(zip(types, names, strict=True))]
    return (pl.scan_ipc(path, glob=False).select(selection) for path in paths)
