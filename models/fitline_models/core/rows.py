"""Defines parsed rows, which every reader produces, and the refusals that say why some cannot be used."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.errors import MAX_FAULTS, Fault, InvalidValuesError, Remedy, fault_list
from fitline_models.core.literals.spelling import trimmed

_MOST_FAULTS_A_ROW = 3
_SKIP = Remedy("on_error", "skip")
_SKIP_ADVICE = 'To go on with the other rows, set "on_error" to "skip" (--on-error skip).'


@dataclass(frozen=True, eq=False)
class Refusal:
    """Holds the rows in which one field is wrong."""

    rows: Ints  # Ascending.
    field: str | None  # None if it is the row's own shape.
    message: str | Callable[[int], str]  # For all the rows, or by row.
    remedy: Remedy | None = None

    def fault(self, row: int) -> Fault:
        message = self.message if isinstance(self.message, str) else self.message(row)
        return Fault(row, "rows" if self.field is None else self.field, message)


class Refusals:
    """Holds all that is wrong with some rows. A cell counts once, for the first reason given."""

    def __init__(self, refusals: Iterable[Refusal], rows: int) -> None:
        self.refused: Mask = np.zeros(rows, np.bool_)
        self._refusals: list[Refusal] = []
        taken: defaultdict[str | None, list[Ints]] = defaultdict(list)
        for each in refusals:
            earlier = taken[each.field] + taken[None]
            fresh = each.rows[~np.isin(each.rows, np.concatenate(earlier))] if earlier else each.rows
            if len(fresh):
                self._refusals.append(replace(each, rows=fresh))
                self.refused[fresh] = True
                taken[each.field].append(fresh)

    def error(self, can_skip: bool = False) -> InvalidValuesError:
        """Lists the first faults, and counts them all."""
        faults = self._faults([each.rows[:MAX_FAULTS] for each in self._refusals])[:MAX_FAULTS]
        remedies = [each.remedy for each in self._refusals if each.remedy] + [_SKIP] * can_skip
        return refusing(faults, list(map(str, faults)), sum(len(each.rows) for each in self._refusals), remedies)

    def by_row(self) -> list[Fault]:
        """Returns the first few faults of every refused row."""
        listed, chosen = np.zeros(len(self.refused), np.intp), []
        for each in self._refusals:
            chosen.append(each.rows[listed[each.rows] < _MOST_FAULTS_A_ROW])
            listed[each.rows] += 1
        return self._faults(chosen)

    def _faults(self, chosen: Sequence[Ints]) -> list[Fault]:
        cells = sorted((row, at) for at, rows in enumerate(chosen) for row in rows.tolist())
        return [self._refusals[at].fault(row) for row, at in cells]


def refusing(
    faults: Sequence[Fault], lines: Sequence[str], count: int, remedies: Sequence[Remedy]
) -> InvalidValuesError:
    """Returns the error for `count` faults, of which these are the first. `lines` word them."""
    message = "\n".join([fault_list(lines, count), *[_SKIP_ADVICE] * (_SKIP in remedies)])
    return InvalidValuesError(faults, message, count).offering(*dict.fromkeys(remedies))


Id = str | int | float | tuple[str | int | float | None, ...] | None  # A tuple has a value for each id column.
ID_SEPARATOR = "\x1f"
LONGEST_ID = 256  # Characters.
LONG_ID = f"An id may have at most {LONGEST_ID} characters."


def canonical_id(value: Id) -> str | None:
    """Returns the text by which rows are joined: the same for 7, 7.0 and "7", but not "007". A blank gives None."""
    if isinstance(value, tuple):
        parts = [canonical_id(each) or "" for each in value]
        return ID_SEPARATOR.join(parts) if any(parts) else None
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return None if value is None else trimmed(str(value)) or None


def zipped_ids(columns: Sequence[list[Any]]) -> list[Id] | None:
    """Returns each row's id, given the values of each id column."""
    return list(zip(*columns, strict=True)) if columns[1:] else columns[0] if columns else None


@dataclass(frozen=True, slots=True)
class Labels:
    """Holds one category column: row i holds `values[codes[i]]`. None is missing; a value may be unused."""

    codes: Ints
    values: tuple[str | None, ...]


@dataclass(slots=True)  # Not frozen, which would triple the cost of making one for each request.
class Rows:
    """Holds the values of some columns. Numbers and dates keep their order among themselves, as do categories."""

    numbers: Floats  # [rows, number and date columns]. NaN is missing.
    labels: tuple[Labels, ...] = ()
    target: Floats | None = None
    sent_ids: list[Id] | None = None  # As they came, if the reader was given an id column.
    weights: Floats | None = None  # For intervals. NaN where a row has none, and infinite where it is unreadable.
    refusals: tuple[Refusal, ...] = ()  # The cells that a lenient reader could not read. They hold no value.

    @property
    def ids(self) -> list[str | None] | None:
        return None if self.sent_ids is None else list(map(canonical_id, self.sent_ids))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def by_column(self) -> bool:
        """Tells whether each column's numbers lie side by side in memory."""
        return self.numbers.strides[0] <= self.numbers.strides[1]

    def take(self, which: Ints | Mask | slice) -> "Rows":
        """Returns the features and the target of some of the rows."""
        if self.numbers.flags.f_contiguous and not isinstance(which, slice):
            # Plain indexing would walk across the columns, several times slower. "clip" skips a second check.
            numbers = self.numbers.T.take(np.arange(len(self))[which], axis=1, mode="clip").T
        else:
            numbers = self.numbers[which]
        return Rows(
            numbers,
            tuple(Labels(column.codes[which], column.values) for column in self.labels),
            None if self.target is None else self.target[which],
        )
