"""Defines the warnings about some of a request's rows, which add up over a table's pieces."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Ints
from fitline_models.core.errors import MAX_FAULTS
from fitline_models.core.rows import Labels
from fitline_models.core.text import counted, listing, quote, quoted

_MOST_NAMED_ROWS = 5  # A warning only counts the rest.


@dataclass(frozen=True)
class Notice:
    """Holds a warning. Notices with the same field and problem add up."""

    field: str
    problem: str
    rows: int
    labels: tuple[str, ...] = ()
    first: tuple[int, ...] = ()  # The first of the rows, counted from 0.
    places: tuple[str, ...] = ()  # Where those are in their file, if they came from one.

    def __add__(self, later: "Notice") -> "Notice":
        labels = tuple(dict.fromkeys(self.labels + later.labels))[:MAX_FAULTS]
        first, places = (self.first + later.first)[:_MOST_NAMED_ROWS], (self.places + later.places)[:_MOST_NAMED_ROWS]
        return Notice(self.field, self.problem, self.rows + later.rows, labels, first, places)

    def __str__(self) -> str:
        """Words the warning, naming rows by their index."""
        return self._naming([str(row) for row in self.first], "row " if self.rows == 1 else "rows ")

    @property
    def in_file(self) -> str:
        """Returns the warning, naming rows by their lines in the file."""
        return self._naming(list(self.places)) if self.places else str(self)

    def _naming(self, rows: list[str], noun: str = "") -> str:
        labels = f" ({quoted(self.labels, 5)})" if self.labels else ""
        more = [f"{self.rows - len(rows):,} more"] * (self.rows > len(rows))
        where = f" See {noun}{listing(rows + more)}." if rows else ""
        count = f", in {counted(self.rows, 'row')}" if self.rows else ""
        return f"{quote(self.field)}{count}{labels}: {self.problem}{where}"


@dataclass(frozen=True, eq=False)
class RowWarning:
    """Holds the rows that earn one warning, unless they are refused."""

    rows: Ints
    field: str
    problem: str
    labels: Labels | None = None  # The column whose labels the warning lists.

    @property
    def notice(self) -> Notice:
        names: tuple[str, ...] = ()
        if self.labels:
            names = tuple(
                self.labels.values[code] or "" for code in np.unique(self.labels.codes[self.rows])[:MAX_FAULTS]
            )
        return Notice(self.field, self.problem, len(self.rows), names, tuple(self.rows[:_MOST_NAMED_ROWS].tolist()))


def merged(notices: Iterable[Notice]) -> list[Notice]:
    kinds: dict[tuple[str, str], Notice] = {}
    for notice in notices:
        kind = notice.field, notice.problem
        kinds[kind] = kinds[kind] + notice if kind in kinds else notice
    return list(kinds.values())
