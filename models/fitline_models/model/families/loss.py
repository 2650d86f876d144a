"""Defines what every loss offers, and what the families of generalised linear models add to that."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import ceil
from typing import ClassVar, Protocol

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.metrics import Errors, Ranking
from fitline_models.model.families.link import Link


class Distribution(Protocol):
    """Describes a column of weighted values, which may be more than memory holds."""

    def mean(self) -> float: ...

    def quantile(self, share: float) -> float: ...

    def sample(self) -> "Sample": ...


@dataclass(frozen=True, eq=False)
class Sample:
    """Holds weighted values in memory."""

    values: Floats
    weights: Floats | None = None

    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def quantile(self, share: float) -> float:
        """Returns the weighted quantile, as if whole weights were repeats. A tie gives the two values' mean."""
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


@dataclass(frozen=True, eq=False)
class WorkingResponse:
    """Holds the weighted least squares that stands in for a loss in one round of iterative reweighting (IRLS)."""

    response: Floats  # On the linear predictor's scale, with any offset in it.
    weights: Floats  # To multiply the rows' own by.


class Loss(ABC):
    """Measures each row's loss from its target and linear predictor. With `--log-target`, the target is a logarithm."""

    link: ClassVar[Link] = Link()
    has_standard_errors: ClassVar[bool] = False
    root_scale: ClassVar[bool] = False  # Intervals measure misses between square roots, as 0 has no logarithm.

    @property
    @abstractmethod
    def degree(self) -> float:
        """Targets and predictions k times as large give k^degree times the loss."""

    @abstractmethod
    def value(self, target: Floats, linear: Floats) -> Floats:
        """Returns each row's loss, which is 0 for a perfect prediction. For a family it is half the deviance."""

    @abstractmethod
    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """Returns the slope and the curvature with respect to the linear predictor."""

    @abstractmethod
    def working(self, target: Floats, linear: Floats) -> WorkingResponse:
        """Returns the least squares whose slope at `linear` is in proportion to this loss's."""

    def scaled_to(self, residuals: Floats) -> "Loss":
        """Returns the loss with the bend that these residuals call for. A robust loss needs one for `working`."""
        return self

    def typical_curvature(self, noise: float) -> float:
        """Returns the mean curvature at the optimum, for a target of about 1 with normal noise of this size."""
        return 1.0

    def best_constant(self, target: Distribution) -> float:
        """Returns the prediction with the least loss among those that use no feature."""
        return target.mean()

    def errors(self, actual: Floats, predicted: Floats | float, weights: Floats | None = None) -> Errors:
        """Returns the statistics by which such a fit is judged."""
        return Errors.of(actual, predicted, weights)


class Family(Loss):
    """Describes an exponential dispersion family, where a row of weight w has variance dispersion · V(mean) / w."""

    link = Link("log")
    has_standard_errors = True
    dispersion: ClassVar[float | None] = None  # None where it is estimated, from Pearson's residuals.
    domain: ClassVar[str]  # Completes "--loss NAME is for ...".

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Returns the variance function at each mean."""

    def outside(self, target: Floats) -> Mask:
        """Marks the targets that are outside the domain."""
        return target < 0

    @np.errstate(all="ignore")
    def deviance(self, target: Floats, predicted: Floats | float) -> Floats:
        """Returns each row's unit deviance. A prediction at or beyond the domain's edge counts as just inside it."""
        return 2 * self.value(target, self._linear(predicted))

    @np.errstate(all="ignore")
    def errors(self, actual: Floats, predicted: Floats | float, weights: Floats | None = None) -> Errors:
        """Adds the mean deviance, and the ranking unless the prediction is a constant."""
        if not (errors := Errors.of(actual, predicted, weights)).rows:
            return errors
        linear, binary = self._linear(predicted), self.link.function == "logit"
        ranking = Ranking.of(linear, actual, predicted, weights, binary) if isinstance(predicted, np.ndarray) else None
        deviance = 2 * float(np.average(self.value(actual, linear), weights=weights))
        return replace(errors, deviance=deviance, ranking=ranking)

    def _linear(self, predicted: Floats | float) -> Floats:
        highest = 1.0 if self.link.function == "logit" else np.inf
        return self._inside(self.link.linear(np.clip(np.asarray(predicted), 0.0, highest)))

    def working(self, target: Floats, linear: Floats) -> WorkingResponse:
        """Returns Fisher scoring's response and weights."""
        inside = self._inside(linear)
        mean, slope = self.link.inverse(inside), self.link.slope(inside)
        return WorkingResponse(linear + (target - mean) / slope, slope / self.variance(mean) * slope)

    def _inside(self, linear: Floats) -> Floats:
        """Keeps the mean and its variance from rounding to the edge of the domain."""
        limit = 30.0 if self.link.function == "logit" else 230.0
        return np.clip(linear, -limit, limit)
