"""A column of weighted values, as far as a loss needs to know it."""

from dataclasses import dataclass
from math import ceil
from typing import Protocol

import numpy as np

from fitline_models.core.arrays import Floats


class Distribution(Protocol):
    """The values may be more than memory holds."""

    def mean(self) -> float: ...

    def quantile(self, share: float) -> float: ...

    def sample(self) -> "Sample": ...


@dataclass(frozen=True, eq=False)
class Sample:
    """Values in memory."""

    values: Floats
    weights: Floats | None = None

    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def quantile(self, share: float) -> float:
        """Whole-number weights give the quantile of the values repeated. A tie between two values gives their mean."""
        values = self.values
        if self.weights is None:
            rank = share * len(values)
            places = np.clip([ceil(rank - 1e-9) - 1, int(rank + 1e-9)], 0, len(values) - 1)
            return float((np.partition(values, places)[places] / 2).sum())
        order = np.argsort(values)
        reached = np.cumsum(self.weights[order])
        places = np.searchsorted(reached, share * reached[-1] * np.array([1 - 1e-12, 1 + 1e-12]))
        return float((values[order[np.minimum(places, len(values) - 1)]] / 2).sum())

    def sample(self) -> "Sample":
        return self
