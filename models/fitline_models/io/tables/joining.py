"""Several files with the same columns, in any order, as one table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.core.text import fold, quoted
from fitline_models.io.tables.table import Cells, Table, WrappedPiece


@dataclass(frozen=True)
class RenamedPiece(WrappedPiece):
    """A piece of a file that spells some column names differently from the first file."""

    own: Mapping[str, str]

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        cells = self.piece.read([self.own[key] for key in keys], [self.own[key] for key in as_text])
        frame, stored = (
            pl.DataFrame(dict(zip(keys, each.get_columns(), strict=True))) for each in (cells.frame, cells.stored)
        )
        written = cells.written
        return replace(
            cells, frame=frame, original=stored, written=written and (lambda line, key: written(line, self.own[key]))
        )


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
