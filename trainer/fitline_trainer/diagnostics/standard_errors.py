"""Gives each coefficient's standard error, interval and p-value, by the method that suits the noise."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import finite
from fitline_models.core.text import quote
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Estimate
from fitline_trainer.design.batch import TERMS
from fitline_trainer.design.dataset import Block
from fitline_trainer.diagnostics.heteroscedasticity import is_heteroscedastic
from fitline_trainer.diagnostics.residuals import ResidualSummary
from fitline_trainer.diagnostics.sandwich import Covariance, Method, Periods, clustered, hc3
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.solvers.units import Units

UNDETERMINED = Estimate(None, None, None, None)
_NO_NOISE = 1e-12  # Of the scaled target: the residuals are rounding.


@dataclass(frozen=True)
class StandardErrors:
    estimates: list[Estimate]  # For [intercept, coefficients], in the data's own units. Empty if there are none.
    method: Method = "classical"


def standard_errors(
    result: FitResult,
    review: ResidualSummary,
    recipe: Recipe,
    units: Units,
    coefficients: Floats,
    date: int | None = None,
) -> StandardErrors:
    """Returns the estimates, if the fit is unpenalised. For a series, `date` is its date's place among the numbers."""
    from scipy.special import stdtr, stdtrit

    inference = Inference.of(result, review.mean_square) or Inference.of_family(result)
    if not (inference and inference.on_optimum):
        return StandardErrors([])
    loadings = units.of_changes(inference.factor)
    lengths = np.hypot.reduce(loadings, axis=1, initial=0.0)
    loadings /= np.where(lengths > 0, lengths, 1.0)[:, None]
    unknown = _undetermined(inference.problem, units)
    covariance = _covariance(inference, recipe, loadings[~unknown], review.sample, date)
    errors = inference.sigma * lengths
    if covariance.middle is not None:
        errors *= np.sqrt(np.maximum(np.einsum("ij,ij->i", loadings @ covariance.middle, loadings), 0.0))
    with np.errstate(all="ignore"):
        p_values = 2 * stdtr(covariance.freedom, -np.abs(coefficients / errors))
        half = stdtrit(covariance.freedom, 0.975) * errors
    figures = zip(errors, coefficients - half, coefficients + half, p_values, strict=True)
    estimates = [
        UNDETERMINED if no else Estimate(*map(finite, each)) for each, no in zip(figures, unknown, strict=True)
    ]
    return StandardErrors(estimates, covariance.method)


def _covariance(inference: Inference, recipe: Recipe, loadings: Floats, sample: Block, date: int | None) -> Covariance:
    classical = Covariance("classical", None, np.inf if inference.known_dispersion else inference.freedom)
    if recipe.cluster:
        if covariance := clustered(inference):
            return covariance
        raise InputError(f"{quote(recipe.cluster)} has the same value in every row. --cluster needs several.")
    if recipe.errors == "classical" or inference.sigma <= _NO_NOISE:
        return classical
    if date is not None and (periods := Periods.of(inference, date)).are_correlated:
        return periods.newey_west()
    # A yes or no has just the variance that its probability implies. Weights may say otherwise.
    exact = recipe.loss == "logistic" and inference.problem.basis.target.binary and sample.weights is None
    uneven = recipe.errors == "robust" or (not exact and is_heteroscedastic(inference, loadings, sample))
    return hc3(inference) if uneven else classical


def _undetermined(problem: Problem, units: Units) -> Mask:
    """Marks the coefficients that are not identifiable: they can move without changing any fitted value."""
    flat = np.where(np.abs(problem.whitening.flat) > 1e-7, problem.whitening.flat, 0.0)
    moves = problem.hessian.lift(flat)
    sizes = np.abs(moves)
    sizes[0] = np.abs(problem.gram.means[TERMS]) @ sizes[1:]
    moved: Mask = np.any(np.abs(units.of_changes(moves)) > 1e-7 * units.of_changes(sizes, absolute=True), axis=1)
    moved[1:] |= ~problem.standard.used
    moved[0] |= not problem.standard.intercept
    return moved
