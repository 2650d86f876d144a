"""Records where a series' dates and keys are among a dataset's features, and where its backtest stops."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.rows import Rows
from fitline_models.model.series import Series


@dataclass(frozen=True)
class TimeIndex:
    """Describes a series as training sees it. Places are among the features."""

    series: Series
    date: int
    number: int  # The date's place among the numbers.
    keys: tuple[int, ...]
    first: float
    origins: tuple[float, ...]  # Between two dates, in rising order. Each stretch after one is predicted.
    kinds: tuple[str, ...]  # Of all the features.

    def dates(self, rows: Rows) -> Floats:
        """Returns each row's date. A blank counts as long ago, so that its row is always fitted and never scored."""
        return np.nan_to_num(rows.numbers[:, self.number], nan=np.finfo(float).min)

    def members(self, rows: Rows) -> Floats:
        """Returns [rows, keys]: what tells each row's series."""
        return self.values(rows, self.keys)

    def values(self, rows: Rows, places: Sequence[int]) -> Floats:
        """Returns [rows, places]: those features' values, or the codes of their labels."""
        columns = columns_of(self.kinds, rows)
        return np.array([columns[at] for at in places], float).reshape(len(places), len(rows)).T


def columns_of(kinds: Sequence[str], rows: Rows) -> list[Floats | Ints]:
    """Returns the numbers and the labels' codes in the order of the features."""
    numbers, labels = iter(rows.numbers.T), iter(rows.labels)
    return [next(labels).codes if kind == "category" else next(numbers) for kind in kinds]
