"""Joins several files into one table, with the columns that their folders name, as in sales/region=East/."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self
from urllib.parse import unquote

import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.core.text import fold, quoted
from fitline_models.io.tables import header
from fitline_models.io.tables.table import Cells, Table, WrappedPiece


@dataclass(frozen=True)
class RenamedPiece(WrappedPiece):
    """Reads a piece of a file that spells some column names differently from the first file."""

    own: Mapping[str, str]

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        cells = self.piece.read([self.own[key] for key in keys], [self.own[key] for key in as_text])
        frame, stored = (
            pl.DataFrame(dict(zip(keys, each.get_columns(), strict=True))) for each in (cells.frame, cells.stored)
        )
        mixed = {key: cells.mixed[self.own[key]] for key in keys if self.own[key] in cells.mixed}
        cell_at = cells.written
        written = cell_at and (lambda line, key: cell_at(line, self.own[key]))
        return replace(cells, frame=frame, original=stored, written=written, mixed=mixed)


def joined(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    # pandas stores an index only if it is not 0, 1, 2 and so on, so files of one table differ in having one.
    shared = set.intersection(*({fold(key) for key in table.keys} for table in tables))
    first, *others = (_without(table, {key for key in table.index if fold(key) not in shared}) for table in tables)
    whole, pieces = first, list(first.pieces)
    for table in others:
        own = _own_keys(first, table)
        same = all(key == each for key, each in own.items())
        pieces += table.pieces if same else (RenamedPiece(piece, own) for piece in table.pieces)
        key_of = {each: key for key, each in own.items()}
        whole = replace(
            whole,
            delimiter=whole.delimiter if table.delimiter == whole.delimiter else None,
            categories=whole.categories | {key_of[each] for each in table.categories},
            index=whole.index | {key_of[each] for each in table.index},
            bulky=whole.bulky | {key_of[each] for each in table.bulky & key_of.keys()},
            unreadable={**whole.unreadable, **{key_of[each]: kind for each, kind in table.unreadable.items()}},
        )
    return replace(whole, name=f"{first.name} (and {len(others):,} more)", pieces=tuple(pieces))


def _without(table: Table, keys: set[str]) -> Table:
    kept = [key not in keys for key in table.keys]
    headers, left = tuple(compress(table.headers, kept)), tuple(compress(table.keys, kept))
    return replace(table, headers=headers, keys=left, index=table.index - keys, categories=table.categories - keys)


def _own_keys(first: Table, table: Table) -> dict[str, str]:
    own = {key: found for key in first.keys if (found := table.find(key)) is not None}
    owner = {found: key for key, found in own.items()}
    lacking = [key for key in first.keys if key not in own or owner[own[key]] != key]
    extra = [key for key in table.keys if key not in owner]
    if lacking or extra:
        problems = [f"{verb} {quoted(keys)}" for verb, keys in (("lacks", lacking), ("adds", extra)) if keys]
        raise InputError(
            f"{table.name} does not have the columns of {first.name}: it {' and '.join(problems)}. "
            "Give every file the same columns, or leave this one out."
        )
    return own


_MISSING = ("", "__HIVE_DEFAULT_PARTITION__")


@dataclass(frozen=True)
class Partition:
    """Holds what one file's folders say."""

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
    """Returns each table with its folders' columns after its own."""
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
    """Yields the folders' columns. One on the way, such as runs/seed=3/, counts only if it varies or is asked for."""
    for name in dict.fromkeys(name for each in partitions for name in each.values):
        values = [each.values[name] for each in partitions if name in each.values]
        varies = len(values) == len(partitions) and len(set(values)) > 1
        if varies or any(name in each.found for each in partitions) or header.matches([name], expected):
            yield name
