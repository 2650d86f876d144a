"""Describes a model's inputs: how each was read, and what training saw of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Ints
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.tags import stored_as
from fitline_models.core.text import fold

Kind = Literal["number", "category", "date"]


@stored_as("Column")
@dataclass(frozen=True)
class Column:
    """Names a column and how to read it. A date is read as days since 1970-01-01."""

    name: str
    kind: Kind = "number"
    spelling: Spelling = field(default_factory=Spelling)


def source_columns(columns: Iterable[Column]) -> list[str]:
    """Returns the columns' names, with those of a date's parts in place of its own."""
    return [name for each in columns for name in each.spelling.parts or (each.name,)]


@stored_as("NumberFeature")
@dataclass(frozen=True, kw_only=True)
class NumberFeature(Column):
    """Describes a number or a date. Terms are built from (value - centre) / scale."""

    nullable: bool = False
    mean: float  # Also stands in for a missing value.
    low: float
    high: float
    centre: float
    scale: float  # A power of two, so that dividing by it is exact.
    binary: bool = False  # It holds only 0 and 1, so its powers say nothing new.


@stored_as("CategoryFeature")
@dataclass(frozen=True, kw_only=True)
class CategoryFeature(Column):
    """Describes a category. Its codes count the levels, then the missing level and the pool if it has them.

    One more code, `average`, stands for the training mix of all the others.
    """

    kind: Kind = "category"
    nullable: bool = False
    levels: tuple[str, ...]
    has_missing_level: bool = False
    pooled: tuple[str, ...] = ()  # Rare labels, which share one code.
    shares: tuple[float, ...]  # Of the training weight, by code.
    retired: tuple[str, ...] = ()  # Accepted by an earlier version, but absent from these rows.
    accepts_unseen: bool = False
    rows: tuple[int, ...] = ()  # Training's count, by code. Empty in format 1 and 2.
    # Its levels are many, so they are fitted as a random effect. Their labels may be people, and are for the admin.
    many_levels: bool = False
    aliases: tuple[tuple[str, int], ...] = ()  # Other folded spellings of levels, with their codes.

    def __hash__(self) -> int:
        return hash(self.name)  # Hashing a million labels would be slow.

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the cached look-ups, which are larger than the feature."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def average(self) -> int:
        return len(self.shares)

    @property
    def unseen_code(self) -> int:
        """Returns the code of a label that training never saw."""
        return self.average - 1 if self.pooled else self.average

    @cached_property
    def code_names(self) -> tuple[str, ...]:
        """Returns a distinct name for each code but `average`."""
        names = list(self.levels)
        for present, name in ((self.has_missing_level, "(missing)"), (self.pooled, "(other)")):
            while name in names:
                name = f"({name})"
            names += [name] if present else []
        return tuple(names)

    @cached_property
    def known_codes(self) -> dict[str | None, int]:
        """Returns the code of each folded label that is accepted. None is a missing value."""
        codes: dict[str | None, int] = {fold(label): self.average for label in self.retired}
        codes |= {fold(label): self.unseen_code for label in self.pooled}
        codes |= dict(self.aliases)
        codes |= {fold(label): code for code, label in enumerate(self.levels)}
        if self.nullable:
            codes[None] = len(self.levels) if self.has_missing_level else self.average
        return codes

    def code_of(self, label: str | None) -> int | None:
        """Returns a label's code, or None if this feature does not know it."""
        return self.known_codes.get(None if label is None else fold(label))

    def codes_of(self, labels: tuple[str | None, ...]) -> Ints:
        """Returns the labels' codes. One that it does not know counts as its pool, or else as the average."""
        known, codes = vars(self).get("_last_lookup", (None, None))
        if labels is not known:  # All of a dataset's blocks share one tuple.
            if labels == (*self.levels, *[None] * self.has_missing_level):
                codes = np.arange(len(labels), dtype=np.int32)
            else:
                found = map(self.code_of, labels)
                codes = np.array([self.unseen_code if code is None else code for code in found], np.int32)
            vars(self)["_last_lookup"] = labels, codes
        return codes  # type: ignore[no-any-return]


Feature = NumberFeature | CategoryFeature


def has_many_levels(column: Column) -> bool:
    return isinstance(column, CategoryFeature) and column.many_levels
