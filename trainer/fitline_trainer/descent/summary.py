"""The rows, summarised once. The gradient of squared loss needs nothing else of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.arrays import Floats, Mask
from fitline_trainer.data.batch import Batch

_ROUNDING = 1e-13  # A variance this small beside the mean square is what rounding leaves of a constant.


@dataclass(frozen=True)
class Summary:
    """Weighted cross-products of [target, 1, terms]. The summaries of two blocks add up to that of both.

    The columns arrive nearly centred, so taking their means out afterwards cancels nothing.
    """

    products: Floats
    rows: int

    @staticmethod
    def of(batch: Batch) -> "Summary":
        return Summary(batch.cross_products(batch.weights), len(batch))

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(self.products + other.products, self.rows + other.rows)

    def __sub__(self, part: "Summary") -> "Summary":
        return Summary(self.products - part.products, self.rows - part.rows)

    @property
    def weight(self) -> float:
        return float(self.products[1, 1])

    @cached_property
    def moments(self) -> Floats:
        return self.products / self.weight

    @cached_property
    def covariance(self) -> Floats:
        """Of [target, 1, terms]. A constant column's row and column are exactly 0."""
        covariance: Floats = self.moments - np.outer(self.moments[1], self.moments[1])
        varies = covariance.diagonal() > _ROUNDING * self.moments.diagonal()
        covariance *= np.outer(varies, varies)
        return covariance

    def mean_square(self, theta: Floats) -> float:
        """Of the residuals."""
        mix = np.concatenate([[1.0], -theta])
        return max(float(mix @ self.moments @ mix), 0.0)


@dataclass(frozen=True)
class Standard:
    """Standardised coordinates: z = coefficient · the term's standard deviation, for the terms that vary.

    The intercept is no coordinate. For any z it has a best value, which centring the terms takes care of.
    """

    intercept: bool
    used: Mask
    spread: Floats  # Of the used terms.

    @staticmethod
    def of(summary: Summary, intercept: bool, noise: Floats | float = 0.0) -> "Standard":
        """A term that spreads no more than its `noise` does not count as varying."""
        variance = summary.covariance.diagonal()[2:]
        if not intercept:  # A constant is then a term like any other, with its size for a spread.
            variance = np.where(variance > 0, variance, summary.moments.diagonal()[2:])
        used = variance > noise**2
        return Standard(intercept, used, np.sqrt(variance[used]))

    def coordinates(self, theta: Floats) -> Floats:
        return theta[1:][self.used] * self.spread


class Hessian:
    """The quadratic ½·stepᵀ·curvature·step in [intercept, coefficients], seen in standardised coordinates."""

    def __init__(self, standard: Standard, curvature: Floats) -> None:
        self.standard = standard
        used = 1 + np.flatnonzero(standard.used)
        self._mass = float(curvature[0, 0])
        self.means = curvature[0, used] / self._mass * standard.intercept
        centred = curvature[np.ix_(used, used)] - self._mass * np.outer(self.means, self.means)
        self.matrix: Floats = centred / np.outer(standard.spread, standard.spread)

    def slope(self, gradient: Floats) -> Floats:
        """The gradient with respect to z, from that with respect to the parameters."""
        slope: Floats = (gradient[1:][self.standard.used] - self.means * gradient[0]) / self.standard.spread
        return slope

    def lift(self, moves: Floats) -> Floats:
        """The change of the parameters that a move in z stands for; or one for each column of moves."""
        coefficients = (moves.T / self.standard.spread).T
        changes = np.zeros((1 + len(self.standard.used), *moves.shape[1:]))
        changes[1:][self.standard.used] = coefficients
        changes[0] = -self.means @ coefficients
        return changes

    def step(self, move: Floats, gradient: Floats) -> Floats:
        """A move in z, together with the best move of the intercept."""
        step = self.lift(move)
        step[0] -= gradient[0] / self._mass * self.standard.intercept
        return step

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """The curvature along each principal axis, in rising order, and the axes as columns."""
        return np.linalg.eigh(self.matrix)
