"""Where a cell is, as messages give it."""

from dataclasses import dataclass
from typing import TypeVar

from fitline_models.core.arrays import Ints
from fitline_models.core.text import quote
from fitline_models.io.tables.table import Piece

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
        """How a message about a cell begins."""
        return f"{self.file}, {self.line}, column {quote(column)}"


@dataclass(frozen=True)
class Places:
    """Where each of some rows of a piece is."""

    piece: Piece
    lines: Ints

    def __getitem__(self, row: int) -> Place:
        return Place(self.piece.file, self.piece.unit, int(self.lines[row]))


@dataclass(frozen=True)
class Occurrences:
    """How many cells or rows are of some sort, and the first of them."""

    count: int
    place: Place
    text: str = ""

    def __add__(self, later: "Occurrences") -> "Occurrences":
        return Occurrences(self.count + later.count, self.place, self.text)


def note(counted: dict[Key, Occurrences], key: Key, later: Occurrences) -> None:
    counted[key] = counted[key] + later if key in counted else later
