"""Defines a table of the summary. The terminal and the console only lay it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    inner: bool = False  # It belongs to a row above.
    only: Literal["brief", "whole"] | None = None  # A long table has two forms.


@dataclass(frozen=True)
class SummaryTable:
    headers: Sequence[str]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    words: Sequence[int] = (0,)  # The columns that hold words. The others hold figures.
    left_out: str = ""  # Says what the brief form lacks.

    def shown(self, whole: bool) -> list[Row]:
        return [row for row in self.rows if row.only != ("brief" if whole else "whole")]
