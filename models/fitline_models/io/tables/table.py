"""Defines what the reader hands on: named columns of raw cells, in pieces."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

from fitline_models.core.arrays import Ints
from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.literals.numbers import Mark
from fitline_models.core.text import Names, nearest, quote, quoted

if TYPE_CHECKING:
    import polars as pl

Unit = Literal["line", "row"]
Format = Literal["text", "json", "jsonl", "parquet", "arrow", "workbook", "frame", "database"]


@dataclass(frozen=True)
class Cells:
    """Holds one piece's rows. Blank rows of text and sheets are gone, and an empty cell is null.

    A column of delimited text is Float64 when every cell of this piece is a plain finite number or empty,
    and String otherwise. Typed formats keep Boolean, Date, Datetime and integer columns as they are, and a
    Datetime keeps its zone.
    """

    frame: "pl.DataFrame"  # Its column names are `Table.keys`.
    lines: Ints  # Where each row starts in its file, counting from 1.
    short_lines: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # Those that end too early.
    original: "pl.DataFrame | None" = None  # The same columns, in the types that a typed format gave them.
    written: Callable[[int, str], str] | None = None  # In delimited text: the cell on this line, in this column.
    mixed: Mapping[str, Sequence[object]] = field(default_factory=dict)  # A sheet's columns of several types, by cell.

    @property
    def stored(self) -> "pl.DataFrame":
        """Returns the cells as their source holds them, for writing them back in a typed format."""
        return self.frame if self.original is None else self.original


@dataclass(frozen=True, eq=False)
class Piece:
    """Reads some megabytes of one file. It can be pickled, and read by any process that can reach the file."""

    file: str  # As messages give it.
    unit: Unit  # What `Cells.lines` counts.
    reader: Callable[[Sequence[str], Collection[str]], Cells]

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        """Reads the columns `keys`. Those in `as_text` are wanted as labels, and keep their spelling."""
        return self.reader(keys, as_text)


@dataclass(frozen=True)
class Table:
    name: str  # As messages give it.
    headers: tuple[str, ...]  # As written, without outer spaces. An unnamed column's is empty.
    keys: tuple[str, ...]  # The headers, with "column 3" and so on for the empty ones.
    pieces: tuple[Piece, ...]  # In the order of the rows. There is at least one.
    delimiter: str | None = None  # For delimited text. A semicolon hints at decimal commas.
    categories: frozenset[str] = frozenset()  # The keys that the data declares categorical.
    index: frozenset[str] = frozenset()  # The keys that only name the rows: a pandas index, or R's row names.
    bulky: frozenset[str] = frozenset()  # The keys of nested and binary columns, which are costly to read.
    unreadable: Mapping[str, str] = field(default_factory=dict)  # The type of each key whose cells come as nulls.
    format: Format = "text"  # Of the first file.
    encoding: str = "utf-8"  # Of the first file, if it is text. "utf-8-sig" means a byte-order mark.
    sheet: str | None = None  # Of the first file, if it is a workbook.
    decimal: Mark | None = None  # As --decimal gives it.
    date_format: str | None = None  # As --date-format gives it.

    @cached_property
    def _names(self) -> Names:
        return Names(self.keys)

    def header(self, key: str) -> str:
        """Returns a column's header as written, which is empty for an unnamed column."""
        return self.headers[self._names.places(key)[0]]

    def find(self, name: str, wanted: Container[str] = ()) -> str | None:
        """Returns the key of the column called `name`. `wanted` are all the names that are being looked up."""
        if len(alike := self._names.matching(name, wanted)) < 2:
            return alike[0] if alike else None
        message = f"{self.name}: {quote(name)} could mean any of {quoted(alike)}. Spell it exactly."
        raise InvalidValuesError.of_option(name, message)

    def require(self, name: str, why: str = "") -> str:
        """Finds a column that must be there. `why` is what asked for it, such as `--target`."""
        if (key := self.find(name)) is not None:
            return key
        message = f"{self.name} has no column {quote(name)}{f' for {why}' if why else ''}."
        if guess := nearest(name, self.keys):
            message += f" Did you mean {quote(guess)}?"
        message += f" Its columns are {quoted(self.keys, 20)}."
        raise InvalidValuesError.of_option(name, message)


@dataclass(frozen=True)
class FileHead:
    """Holds a file's first rows, titles included. It is empty for a format that names its own columns."""

    rows: tuple[tuple[int, tuple[str, ...]], ...] = ()  # Those that are not blank, each with its number.
    header_row: int | None = None
    sheets: tuple[str, ...] = ()  # The visible ones that hold anything.
    sheet: str | None = None  # The one shown.


Key = TypeVar("Key")


@dataclass(frozen=True)
class Place:
    file: str
    unit: str
    number: int

    @property
    def line(self) -> str:
        return f"{self.unit} {self.number}"

    def at(self, column: str) -> str:
        """Returns how a message about a cell begins."""
        return f"{self.file}, {self.line}, column {quote(column)}"


@dataclass(frozen=True)
class Places:
    """Holds where each of some rows of a piece is."""

    piece: Piece
    lines: Ints

    def __getitem__(self, row: int) -> Place:
        return Place(self.piece.file, self.piece.unit, int(self.lines[row]))


@dataclass(frozen=True)
class Occurrences:
    """Holds how many cells or rows are of some sort, and the first of them."""

    count: int
    place: Place
    text: str = ""

    def __add__(self, later: "Occurrences") -> "Occurrences":
        return Occurrences(self.count + later.count, self.place, self.text)


def note(counted: dict[Key, Occurrences], key: Key, later: Occurrences) -> None:
    """Adds later occurrences to those that are counted under `key`."""
    counted[key] = counted[key] + later if key in counted else later
