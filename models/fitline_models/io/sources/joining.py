"""Joins several files into one table, with the columns that their folders name, as in sales/region=East/."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Self
from urllib.parse import unquote

import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.core.text import fold, quoted
from fitline_models.io.tables import header
from fitline_models.io.tables.columns import with_column
from fitline_models.io.tables.table import Cells, Piece, Table


def _read_renamed(piece: Piece, own: Mapping[str, str], keys: Sequence[str], as_text: Collection[str]) -> Cells:
    """Reads a piece of a file that spells some column names differently from the first file."""
    cells = piece.read([own[key] for key in keys], [own[key] for key in as_text])
    frame, stored = (pl.DataFrame(dict(zip(keys, each, strict=True))) for each in (cells.frame, cells.stored))
    mixed = {key: cells.mixed[own[key]] for key in keys if own[key] in cells.mixed}
    cell_at = cells.written
    written = cell_at and (lambda line, key: cell_at(line, own[key]))
    return replace(cells, frame=frame, original=stored, written=written, mixed=mixed)


def joined(tables: Sequence[Table]) -> Table:
    """Returns one table of the rows of all, which must have the same columns in any order."""
    if len(tables) == 1:
        return tables[0]
    # pandas stores an index only if it is not 0, 1, 2 and so on, so files of one table differ in having one.
    shared = set.intersection(*({fold(key) for key in table.keys} for table in tables))
    first, *others = (_without(table, {key for key in table.index if fold(key) not in shared}) for table in tables)
    whole, pieces = first, list(first.pieces)
    for table in others:
        own = _own_keys(first, table)
        renamed = (replace(piece, reader=partial(_read_renamed, piece, own)) for piece in table.pieces)
        pieces += table.pieces if list(own) == list(own.values()) else renamed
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
    """Holds the column values in one file's path, as Hive partitions write them."""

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


def with_partitions(files: Sequence[tuple[Table, Partition]], expected: Sequence[str]) -> Iterator[Table]:
    """Yields each table with its folders' columns after its own."""
    names = list(_columns([partition for _, partition in files], expected))
    for table, partition in files:
        for name in [name for name in names if name in partition.values and table.find(name) is None]:
            table = with_column(table, name, (), partial(_constant, partition.values[name]))
        yield table


def _constant(value: str | None, frame: pl.DataFrame) -> pl.Series:
    return pl.repeat(value, len(frame), dtype=pl.String, eager=True)


def _columns(partitions: Sequence[Partition], expected: Sequence[str]) -> Iterator[str]:
    """Yields the folders' columns. One on the way, such as runs/seed=3/, counts only if it varies or is asked for."""
    for name in dict.fromkeys(name for each in partitions for name in each.values):
        values = [each.values[name] for each in partitions if name in each.values]
        varies = len(values) == len(partitions) and len(set(values)) > 1
        if varies or any(name in each.found for each in partitions) or header.count_expected([name], expected):
            yield name
