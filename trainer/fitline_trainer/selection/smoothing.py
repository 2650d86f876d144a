"""Tunes a ridge strength for each group of columns, by marginal likelihood (MacKay, 1992).

That one rule makes curves smooth, pulls rare levels to the average and switches off useless groups, with no search.
"""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_trainer.design.batch import FIRST_TERM, ONE, TARGET

FREE = -1  # The group of a column that has no penalty.
OFF = np.inf  # The strength of a group that is switched off.
_LEAST_FREEDOM = 0.1  # A group that is left fewer degrees of freedom than this does nothing.

_ROUNDS, _ROUNDS_WHEN_WARM = 8, 3
_SETTLED = 1.15  # No strength moves by more than this factor.
_JITTER = 1e-9  # Of a column's sum of squares. Free columns may repeat each other.


@dataclass(frozen=True)
class CentredGram:
    """Cross-products of the terms and the target, about their means if there is an intercept."""

    terms: Floats
    with_target: Floats
    target: float
    means: Floats  # Of [target, 1, terms].

    @staticmethod
    def of(products: Floats, intercept: bool) -> "CentredGram":
        """Centres the products in place."""
        from scipy.linalg.blas import dger

        means = products[ONE] / products[ONE, ONE] * intercept
        about = dger(-1.0, products[ONE].copy(), means, a=products.T, overwrite_a=True).T
        return CentredGram(about[FIRST_TERM:, FIRST_TERM:], about[FIRST_TERM:, TARGET], about[TARGET, TARGET], means)

    def _factor(self, ridge: Floats, on: Ints) -> Floats:
        from scipy.linalg.lapack import dpotrf

        matrix = self.terms.take(on, axis=0).take(on, axis=1) if len(on) < len(ridge) else self.terms.copy()
        sizes = np.abs(matrix.diagonal())
        np.fill_diagonal(matrix, sizes + ridge[on] + _JITTER * (sizes + self.means[FIRST_TERM:][on] ** 2) + _JITTER)
        return np.asarray(dpotrf(matrix.T, lower=True, overwrite_a=True)[0])

    def parameters(self, ridge: Floats) -> Floats:
        """Returns the ridge fit's [intercept, coefficients]."""
        from scipy.linalg import cho_solve

        coefficients, on = np.zeros(len(ridge)), np.flatnonzero(ridge < OFF)
        if len(on):
            coefficients[on] = cho_solve((self._factor(ridge, on), True), self.with_target[on], check_finite=False)
        return np.append(self.means[TARGET] - self.means[FIRST_TERM:] @ coefficients, coefficients)

    def explained(self, theta: Floats, columns: Mask) -> float:
        """Returns the sum of squares of what those columns add to the fit."""
        coefficients = theta[1:][columns]
        return float(coefficients @ self.terms[np.ix_(columns, columns)] @ coefficients)

    def posterior(self, ridge: Floats) -> tuple[Floats, Floats]:
        """Returns the coefficients, and the share of each that the rows determine rather than the penalty."""
        from scipy.linalg.lapack import dtrtri

        coefficients, determined, on = np.zeros(len(ridge)), np.zeros(len(ridge)), np.flatnonzero(ridge < OFF)
        if len(on):
            inverse = dtrtri(self._factor(ridge, on), lower=True, overwrite_c=True)[0]
            coefficients[on] = inverse.T @ (inverse @ self.with_target[on])
            determined[on] = 1 - ridge[on] * np.einsum("ij,ij->j", inverse, inverse)
        return coefficients, determined


def by_column(strengths: Floats, groups: Ints) -> Floats:
    return np.append(strengths, 0.0)[groups]


def tune_strengths(
    gram: CentredGram, rows: int, groups: Ints, start: Floats, repeats: Floats | float = 1.0
) -> tuple[Floats, float]:
    """Returns the strengths, and the fit's degrees of freedom.

    `groups` gives each column's place in `start`, which is NaN for a group that is new. `repeats` is
    how many rows make one independent observation of each group.

    strength = repeats · noise variance · the group's degrees of freedom / the sum of its squared coefficients
    """

    def summed(values: Floats) -> Floats:
        return np.bincount(groups + 1, values, len(start) + 1)[1:].astype(float)

    spreads = summed(np.abs(gram.terms.diagonal())) / rows
    strengths = np.where(spreads > _JITTER, np.where(np.isnan(start), 10 * spreads, start), OFF)
    for count in range(_ROUNDS if np.isnan(start).all() else _ROUNDS_WHEN_WARM):
        ridge = by_column(strengths, groups)
        coefficients, determined = gram.posterior(ridge)
        freedoms, sizes = summed(determined), summed(coefficients**2)
        shrunk = np.where(ridge < OFF, ridge, 0.0) @ coefficients**2
        left = max(float(gram.target - gram.with_target @ coefficients - shrunk), 1e-10 * gram.target)
        noise = left / max(rows - 1 - determined.sum(), 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            following = np.maximum(repeats * noise * freedoms / sizes, _JITTER * spreads * rows)
            following[~(sizes > 0) | ((freedoms < _LEAST_FREEDOM) & (following > strengths) & (count > 0))] = OFF
            moves = np.abs(np.log(following / strengths))[following < OFF]
        strengths = following
        if moves.max(initial=0.0) < np.log(_SETTLED):
            break
    return strengths, float(determined.sum())
