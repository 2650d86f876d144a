"""Parsed rows: what every reader produces, and what training and prediction take."""

from dataclasses import dataclass

from fitline_models.arrays import Floats, Ints, Mask


@dataclass(frozen=True, slots=True)
class Labels:
    """One category column: row i holds `values[codes[i]]`. None is missing; a value may be unused."""

    codes: Ints
    values: tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Rows:
    """The values of some columns. Numbers and dates keep their order among themselves, as do categories."""

    numbers: Floats  # [rows, number and date columns]. NaN is missing.
    labels: tuple[Labels, ...] = ()
    target: Floats | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, which: Ints | Mask | slice) -> "Rows":
        return Rows(
            self.numbers[which],
            tuple(Labels(column.codes[which], column.values) for column in self.labels),
            None if self.target is None else self.target[which],
        )
