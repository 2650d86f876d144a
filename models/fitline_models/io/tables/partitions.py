"""Columns that are held in folder names, as in sales/region=East/part-0.parquet."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote

import polars as pl

from fitline_models.io.tables import header
from fitline_models.io.tables.table import Cells, Table, WrappedPiece

_MISSING = ("", "__HIVE_DEFAULT_PARTITION__")


@dataclass(frozen=True)
class Partition:
    """What one file's folders say."""

    values: Mapping[str, str | None] = field(default_factory=dict)
    found: frozenset[str] = frozenset()  # The names that the user did not spell out, but a folder or a glob led to.

    @classmethod
    def of(cls, path: str, source: str | os.PathLike[str]) -> Self:
        spelt, values, found = os.fspath(source).split("/"), {}, set()
        for folder in path.split("/")[:-1]:
            name, sign, value = folder.partition("=")
            if sign and (name := unquote(name).strip()):
                values[name] = None if value in _MISSING else unquote(value)
                found |= set() if folder in spelt else {name}
        return cls(values, frozenset(found))


@dataclass(frozen=True)
class PartitionPiece(WrappedPiece):
    values: Mapping[str, str | None]
    first_key: str  # Of the file itself. Reading it counts the rows.

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        own = [key for key in keys if key not in self.values] or [self.first_key]
        cells = self.piece.read(own, [key for key in as_text if key not in self.values])
        rows = len(cells.lines)
        added = {key: pl.repeat(value, rows, dtype=pl.String, eager=True) for key, value in self.values.items()}

        def widened(frame: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame({key: added[key] if key in added else frame.get_column(key) for key in keys})

        return replace(cells, frame=widened(cells.frame), original=widened(cells.stored))


def with_partitions(files: Sequence[tuple[Table, Partition]], expected: Sequence[str]) -> list[Table]:
    """Each table with its folders' columns after its own."""
    names = list(_columns([partition for _, partition in files], expected))
    tables = []
    for table, partition in files:
        added = tuple(name for name in names if name in partition.values and table.find(name) is None)
        if values := {name: partition.values[name] for name in added}:
            pieces = tuple(PartitionPiece(piece, values, table.keys[0]) for piece in table.pieces)
            table = replace(table, headers=table.headers + added, keys=table.keys + added, pieces=pieces)
        tables.append(table)
    return tables


def _columns(partitions: Sequence[Partition], expected: Sequence[str]) -> Iterator[str]:
    """A folder on the way to the data, such as runs/seed=3/, is a column only if it varies or is asked for."""
    for name in dict.fromkeys(name for each in partitions for name in each.values):
        values = [each.values[name] for each in partitions if name in each.values]
        varies = len(values) == len(partitions) and len(set(values)) > 1
        if varies or any(name in each.found for each in partitions) or header.matches([name], expected):
            yield name
