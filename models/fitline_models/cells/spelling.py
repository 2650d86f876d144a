"""How one column's cells are written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spelling:
    """The defaults are those of a clean file."""
