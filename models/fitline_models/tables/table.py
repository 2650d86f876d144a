"""What the reader hands on: named columns of raw cells, in pieces."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from fitline_models.arrays import Ints
from fitline_models.errors import Fault, InvalidValuesError
from fitline_models.text import fold, nearest, quote, quoted

if TYPE_CHECKING:
    import polars as pl

Unit = Literal["line", "row"]


@dataclass(frozen=True)
class Cells:
    """One piece's rows. Blank rows of text and sheets are gone, and an empty cell is null.

    A column of delimited text is Float64 when every cell of this piece is a plain finite number or empty,
    and String otherwise. Typed formats keep Boolean, Date, Datetime and integer columns as they are.
    """

    frame: "pl.DataFrame"  # Its column names are `Table.keys`.
    lines: Ints  # Where each row starts in its file, counting from 1.
    short_lines: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # Those that end too early.


class Piece(Protocol):
    """Some megabytes of one file. It can be pickled, and read by any process that can reach the file."""

    @property
    def file(self) -> str:
        """The file's name, as messages give it."""

    @property
    def unit(self) -> Unit:
        """What `Cells.lines` counts."""

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        """The columns `keys`. In delimited text, those in `as_text` keep the file's own spelling."""


@dataclass(frozen=True)
class Table:
    name: str  # As messages give it.
    headers: tuple[str, ...]  # As written, without outer spaces. An unnamed column's is empty.
    keys: tuple[str, ...]  # The headers, with "column 3" and so on for the empty ones.
    pieces: tuple[Piece, ...]  # In the order of the rows. There is at least one.
    delimiter: str | None = None  # For delimited text. A semicolon hints at decimal commas.

    @cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for key in self.keys:
            groups.setdefault(fold(key), []).append(key)
        return groups

    def find(self, name: str) -> str | None:
        """The key of the column called `name`. Spelling must be exact only where two would collide."""
        alike = self._by_fold.get(fold(name), [])
        if len(alike) < 2:
            return alike[0] if alike else None
        if name.strip() in alike:
            return name.strip()
        message = f"{self.name}: {quote(name)} could mean any of {quoted(alike)}. Spell it exactly."
        raise InvalidValuesError([Fault(None, name, message)], message)

    def require(self, name: str, why: str = "") -> str:
        """Like `find`, for a column that must be there. `why` is what asked for it, such as `--target`."""
        if (key := self.find(name)) is not None:
            return key
        message = f"{self.name} has no column {quote(name)}{f' for {why}' if why else ''}."
        if guess := nearest(name, self.keys):
            message += f" Did you mean {quote(guess)}?"
        message += f" Its columns are {quoted(self.keys, 20)}."
        raise InvalidValuesError([Fault(None, name, message)], message)
