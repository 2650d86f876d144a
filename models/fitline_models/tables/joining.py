"""Several files with the same columns, in any order, as one table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fitline_models.errors import InputError
from fitline_models.tables.table import Cells, Piece, Table, Unit
from fitline_models.text import quoted


@dataclass(frozen=True)
class RenamedPiece:
    """A piece of a file that spells some column names differently from the first file."""

    piece: Piece
    own: Mapping[str, str]

    @property
    def file(self) -> str:
        return self.piece.file

    @property
    def unit(self) -> Unit:
        return self.piece.unit

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        cells = self.piece.read([self.own[key] for key in keys], [self.own[key] for key in as_text])
        return replace(cells, frame=pl.DataFrame(dict(zip(keys, cells.frame.get_columns(), strict=True))))


def joined(tables: Sequence[Table]) -> Table:
    first, *others = tables
    if not others:
        return first
    pieces = list(first.pieces)
    for table in others:
        own = _own_keys(first, table)
        same = all(key == each for key, each in own.items())
        pieces += table.pieces if same else (RenamedPiece(piece, own) for piece in table.pieces)
    delimiter = first.delimiter if all(table.delimiter == first.delimiter for table in others) else None
    return replace(first, name=f"{first.name} (and {len(others):,} more)", pieces=tuple(pieces), delimiter=delimiter)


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
