"""Holds the normal equations: the Gram matrix of the rows, and the Hessian in standardised coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_trainer.design.batch import ONE, PARAMETERS, TERMS, Batch

_ROUNDING = 1e-13  # A variance this small beside the mean square is what rounding leaves of a constant.


class Gram:
    """Holds the weighted cross-products of [target, 1, terms]. Those of two blocks add up to those of both.

    The columns arrive nearly centred, so taking their means out afterwards cancels nothing.
    """

    def __init__(self, products: Floats, rows: int) -> None:
        self._products, self.rows = products, rows

    @staticmethod
    def of(batch: Batch) -> "Gram":
        return WideGram([batch]).compact()

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(self.products + other.products, self.rows + other.rows)

    def take(self, columns: Sequence[int] | Ints) -> "Gram":
        """Returns the Gram matrix of some columns, which begin with the target and 1."""
        return Gram(self.products.take(columns, axis=0).take(columns, axis=1), self.rows)

    def __sub__(self, part: "Gram") -> "Gram":
        return Gram(self.products - part.products, self.rows - part.rows)

    @property
    def products(self) -> Floats:
        return self._products

    @property
    def squares(self) -> Floats:
        """Returns the diagonal of the products."""
        return self.products.diagonal()

    def products_with(self, column: int) -> Floats:
        return np.asarray(self.products[column])

    @cached_property
    def weight(self) -> float:
        return float(self.squares[ONE])

    @cached_property
    def means(self) -> Floats:
        return self.products_with(ONE) / self.weight

    @cached_property
    def variances(self) -> Floats:
        """Returns each column's variance, which is exactly 0 for a constant."""
        squares = self.squares / self.weight
        return np.where(squares - self.means**2 > _ROUNDING * squares, squares - self.means**2, 0.0)

    @cached_property
    def moments(self) -> Floats:
        return self.products / self.weight

    @cached_property
    def covariance(self) -> Floats:
        """Returns the covariance of [target, 1, terms], which is exactly 0 for a constant column."""
        covariance = self.products / self.weight
        covariance -= np.outer(self.means, self.means)
        covariance[self.variances == 0] = covariance[:, self.variances == 0] = 0.0
        return covariance

    def mean_square(self, theta: Floats) -> float:
        """Returns the mean squared residual."""
        mix = np.append(1.0, -theta)
        return max(float(mix @ self.products @ mix) / self.weight, 0.0)

    def hessian(self, standard: "Standardisation") -> "Hessian":
        """Returns the Hessian of squared loss."""
        return Hessian(standard, self.moments[PARAMETERS, PARAMETERS])


class WideGram(Gram):
    """Keeps the rows in place of their cross-products, when they are far fewer than the columns."""

    def __init__(self, batches: list[Batch]) -> None:
        self._batches, self.rows = batches, sum(map(len, batches))
        self._width = batches[0].width

    def compact(self) -> Gram:
        return self if 2 * self.rows < self._width else Gram(self.products, self.rows)

    def __add__(self, other: Gram) -> Gram:
        if isinstance(other, WideGram):
            return WideGram(self._batches + other._batches).compact()
        return super().__add__(other)

    @cached_property
    def _root(self) -> Floats:
        """Returns the weighted rows, for which products = rootᵀ · root."""
        return np.concatenate([each.to_array() * np.sqrt(each.row_weights)[:, None] for each in self._batches])

    @cached_property
    def products(self) -> Floats:
        return reduce(np.add, (each.cross_products(each.weights) for each in self._batches))

    @cached_property
    def squares(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", self._root, self._root))

    def products_with(self, column: int) -> Floats:
        return self._root[:, column] @ self._root

    def mean_square(self, theta: Floats) -> float:
        return float(np.square(self._root @ np.append(1.0, -theta)).sum()) / self.weight

    def hessian(self, standard: "Standardisation") -> "Hessian":
        return WideHessian(standard, self._root[:, PARAMETERS] / np.sqrt(self.weight))


@dataclass(frozen=True)
class Standardisation:
    """Defines the coordinates z = coefficient · the term's standard deviation, for the terms that vary.

    The intercept is no coordinate. For any z it has a best value, which centring the terms takes care of.
    """

    intercept: bool
    used: Mask
    spread: Floats  # Of the used terms.

    @staticmethod
    def of(gram: Gram, intercept: bool, noise: Floats | float = 0.0) -> "Standardisation":
        """Measures the terms. One that spreads no more than its `noise` counts as constant."""
        variance = gram.variances[TERMS]
        if not intercept:  # A constant is then a term like any other, with its size for a spread.
            variance = np.where(variance > 0, variance, gram.squares[TERMS] / gram.weight)
        used = variance > noise**2
        return Standardisation(intercept, used, np.sqrt(variance[used]))

    def coordinates(self, theta: Floats) -> Floats:
        return theta[1:][self.used] * self.spread


class Hessian:
    """Expresses a curvature in [intercept, coefficients] in standardised coordinates, with the intercept eliminated."""

    def __init__(self, standard: Standardisation, curvature: Floats) -> None:
        used = self._centre(standard, curvature[0])
        centred = curvature[np.ix_(used, used)] - self._mass * np.outer(self.means, self.means)
        self._matrix: Floats = centred / np.outer(standard.spread, standard.spread)
        self.cells = self._matrix.size  # What one product with it costs.

    def _centre(self, standard: Standardisation, with_intercept: Floats) -> Ints:
        """Stores the terms' means, and returns the used terms' places among the parameters."""
        used = 1 + np.flatnonzero(standard.used)
        self.standard, self._mass = standard, float(with_intercept[0])
        self.means = with_intercept[used] / self._mass * standard.intercept
        return used

    @property
    def matrix(self) -> Floats:
        return self._matrix

    def times(self, move: Floats) -> Floats:
        return self._matrix @ move

    def block(self, which: Mask) -> Floats:
        """Returns a copy of the matrix for some of the coordinates."""
        return self._matrix[np.ix_(which, which)]

    def slope(self, gradient: Floats) -> Floats:
        """Converts a gradient with respect to the parameters to one with respect to z."""
        slope: Floats = (gradient[1:][self.standard.used] - self.means * gradient[0]) / self.standard.spread
        return slope

    def lift(self, moves: Floats) -> Floats:
        """Converts a move in z, or each column of several, to a change of the parameters."""
        coefficients = (moves.T / self.standard.spread).T
        changes = np.zeros((1 + len(self.standard.used), *moves.shape[1:]))
        changes[1:][self.standard.used] = coefficients
        changes[0] = -self.means @ coefficients
        return changes

    def step(self, move: Floats, gradient: Floats) -> Floats:
        """Converts a move in z to a step of the parameters, with the best move of the intercept."""
        step = self.lift(move)
        step[0] -= gradient[0] / self._mass * self.standard.intercept
        return step

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """Returns the eigenvalues in rising order, and the eigenvectors as columns."""
        return np.linalg.eigh(self.matrix)


class WideHessian(Hessian):
    """Holds a Hessian of low rank as rootᵀ · root, where the root has few rows."""

    def __init__(self, standard: Standardisation, root: Floats) -> None:
        used = self._centre(standard, root[:, 0] @ root)
        self._root: Floats = (root[:, used] - np.outer(root[:, 0], self.means)) / standard.spread
        self.cells = 2 * self._root.size

    @property
    def matrix(self) -> Floats:
        return self._root.T @ self._root

    def times(self, move: Floats) -> Floats:
        return self._root @ move @ self._root

    def block(self, which: Mask) -> Floats:
        columns = self._root[:, which]
        return columns.T @ columns

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        axes, sizes, _ = np.linalg.svd(self._root.T, full_matrices=False)
        return sizes[::-1] ** 2, np.ascontiguousarray(axes[:, ::-1])
