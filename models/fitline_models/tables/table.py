"""What the reader hands on: named columns of raw cells, in pieces."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from fitline_models.arrays import Ints

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Cells:
    """One piece's rows. Blank and separator-only rows are gone, and an empty cell is null.

    A column of delimited text is Float64 when every cell of this piece is a plain finite number or empty,
    and String otherwise. Typed formats keep Boolean, Date, Datetime and integer columns as they are.
    """

    frame: "pl.DataFrame"  # Its column names are `Table.keys`.
    lines: Ints  # Where each row starts in its file, counting from 1.


class Piece(Protocol):
    """Some megabytes of one file. It can be pickled, and read by any process that can reach the file."""

    @property
    def file(self) -> str:
        """The file's name, as messages give it."""

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        """The columns `keys`. Those in `as_text` keep the file's own spelling, even if they look like numbers."""


@dataclass(frozen=True)
class Table:
    name: str  # As messages give it.
    headers: tuple[str, ...]  # As written, without outer spaces. An unnamed column's is empty.
    keys: tuple[str, ...]  # The headers, with "column 3" and so on for the empty ones.
    pieces: tuple[Piece, ...]  # In the order of the rows.
    delimiter: str | None = None  # For delimited text. A semicolon hints at decimal commas.
