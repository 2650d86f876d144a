"""Tunes a ridge strength for each group of columns, by marginal likelihood (MacKay, 1992).

That one rule makes curves smooth, pulls rare levels to the average and switches off useless groups, with no search.
"""

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_trainer.design.batch import ONE, TARGET, TERMS
from fitline_trainer.solvers.gram import Gram

FREE = -1  # The group of a column that has no penalty.
OFF = np.inf  # The strength of a group that is switched off.
_LEAST_FREEDOM = 0.1  # A group that is left fewer degrees of freedom than this does nothing.

_ROUNDS, _ROUNDS_WHEN_WARM = 8, 3
_SETTLED = 1.15  # No strength moves by more than this factor.
_JITTER = 1e-9  # Of a column's sum of squares. Free columns may repeat each other.


def by_parameter(strengths: Floats, groups: Ints, intercept: bool = True) -> Floats:
    """Returns the ridge strength of the intercept, and then of each column."""
    return np.append(0.0 if intercept else OFF, np.append(strengths, 0.0)[groups])


def normal_equations(gram: Gram, ridge: Floats) -> tuple[Ints, Floats]:
    """Returns the parameters that are on, and their cross-products with the ridge added, in Fortran's order."""
    on = np.flatnonzero(ridge < OFF)
    matrix = gram.products.take(on + ONE, axis=0).take(on + ONE, axis=1)
    jitter = _JITTER * (gram.weight * gram.variances + gram.means**2 + 1)
    np.fill_diagonal(matrix, matrix.diagonal() + ridge[on] + jitter[on + ONE])
    return on, matrix.T


def ridge_fit(gram: Gram, ridge: Floats, target: int = TARGET) -> Floats:
    """Returns the [intercept, coefficients] of the ridge fit to the column `target`."""
    from scipy.linalg import cho_solve

    theta, (on, matrix) = np.zeros(len(ridge)), normal_equations(gram, ridge)
    factor = np.linalg.cholesky(matrix).T  # Unlike SciPy's, it lets other threads run.
    theta[on] = cho_solve((factor, False), gram.products_with(target)[on + ONE], check_finite=False)
    return theta


def _posterior(gram: Gram, ridge: Floats) -> tuple[Floats, Floats]:
    """Returns the parameters, and the share of each that the rows determine rather than the penalty."""
    from scipy.linalg.lapack import dpotrf, dpotrs, strtri

    (theta, determined), (on, matrix) = np.zeros((2, len(ridge))), normal_equations(gram, ridge)
    if len(on):
        factor = dpotrf(matrix, lower=True, overwrite_a=True)[0]
        theta[on] = dpotrs(factor, gram.products_with(TARGET)[on + ONE], lower=True)[0]
        inverse = strtri(factor.astype(np.float32), lower=True, overwrite_c=True)[0]  # The shares need few digits.
        determined[on] = 1 - ridge[on] * np.einsum("ij,ij->j", inverse, inverse)
    return theta, determined


def tune_strengths(
    gram: Gram, groups: Ints, start: Floats, intercept: bool = True, repeats: Floats | float = 1.0
) -> tuple[Floats, float]:
    """Returns the strengths, and the terms' degrees of freedom. The rows' weights have a mean of 1.

    `groups` gives each column's place in `start`, which is NaN for a group that is new. `repeats` is
    how many rows make one independent observation of each group.

    strength = repeats · noise variance · the group's degrees of freedom / the sum of its squared coefficients
    """

    def summed(by_column: Floats) -> Floats:
        return np.bincount(groups + 1, by_column, len(start) + 1)[1:].astype(float)

    rows, variances = gram.rows, gram.variances if intercept else gram.squares / gram.weight
    spreads = summed(variances[TERMS])
    strengths = np.where(spreads > _JITTER, np.where(np.isnan(start), 10 * spreads, start), OFF)
    for count in range(_ROUNDS if np.isnan(start).all() else _ROUNDS_WHEN_WARM):
        theta, determined = _posterior(gram, by_parameter(strengths, groups, intercept))
        freedoms, sizes, freedom = summed(determined[1:]), summed(theta[1:] ** 2), float(determined[1:].sum())
        noise = rows * max(gram.mean_square(theta), 1e-10 * variances[TARGET]) / max(rows - 1 - freedom, 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            following = np.maximum(repeats * noise * freedoms / sizes, _JITTER * spreads * rows)
            following[~(sizes > 0) | ((freedoms < _LEAST_FREEDOM) & (following > strengths) & (count > 0))] = OFF
            moves = np.abs(np.log(following / strengths))[following < OFF]
        strengths = following
        if moves.max(initial=0.0) < np.log(_SETTLED):
            break
    return strengths, freedom
