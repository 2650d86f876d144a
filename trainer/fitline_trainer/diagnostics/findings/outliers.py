"""Finds outliers by their studentised residuals, and influential rows by their leverage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.comparison import ADVISE, ROUNDING
from fitline_models.core.errors import Remedy
from fitline_models.core.text import listing
from fitline_models.model.record import Finding
from fitline_models.model.terms.formula import is_auto
from fitline_trainer.design.batch import FIRST_TERM, ONE, TARGET, TERMS
from fitline_trainer.design.dataset import Block
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.diagnostics.residuals import ResidualSummary
from fitline_trainer.evaluation.inference import covariance_factor
from fitline_trainer.selection.terms import QUICK
from fitline_trainer.solvers.glm import working_problem
from fitline_trainer.solvers.gram import Gram, Standardisation
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.solvers.squared import rough_least_squares
from fitline_trainer.solvers.whitening import whiten

_HIGH_LEVERAGE = 0.95  # The line must pass through such a row.


@dataclass(frozen=True)
class Outliers:
    """Holds the rows that lie far from the fit, and those whose leverage forces the fit through them."""

    rows: Block  # The worst first.
    far: Ints  # Their positions.
    leveraged: Ints  # The positions of the rows with high leverage.
    complete: bool  # Whether every row was looked at, not only a sample and the suspects.
    fanning: bool  # Whether the noise grows with the prediction, which makes large rows look like outliers.


def find_outliers(fit: DiagnosticContext) -> Outliers:
    result, summary = fit.result, fit.summary
    if result.problem.basis.family:  # The noise varies with the mean, which the working least squares allows for.
        result = replace(result, problem=working_problem(result.problem, result.solution.theta))
        summary = replace(summary, mean_square=result.problem.gram.mean_square(result.solution.theta))
    rows = summary.examined
    sizes = _outlier_scores(result, summary, rows, fit.parameters)
    leveraged = _number_leverage(result, rows) > _HIGH_LEVERAGE
    order = np.argsort(-np.where(leveraged, np.inf, sizes), kind="stable")
    marked = order[(leveraged | (sizes > 1))[order]]
    far = rows.positions[marked[~leveraged[marked]]]
    complete, fanning = len(rows.rows) == result.problem.rows, len(far) > 0 and _fans_out(result, summary.sample)
    return Outliers(rows.take(marked), far, rows.positions[leveraged], complete, fanning)


def _fans_out(result: FitResult, sample: Block) -> bool:
    """Tells whether the third of the rows with the highest predictions has twice the noise of the lowest third."""
    batch = result.problem.basis.encode(sample)
    if len(batch) < 60:
        return False
    residuals = batch.residuals(result.solution.theta)
    low, _, high = np.array_split(residuals[np.argsort(batch.dense[:, TARGET] - residuals)], 3)
    return bool(np.median(np.abs(high - np.median(high))) > 2 * np.median(np.abs(low - np.median(low))))


def _outlier_scores(result: FitResult, summary: ResidualSummary, rows: Block, parameters: int) -> Floats:
    """Returns each row's studentised residual, over the largest that chance would give among so many rows."""
    from scipy.special import stdtrit

    problem, count = result.problem, result.problem.rows
    freedom = count - parameters - 1
    if freedom < 3 or (problem.basis.family and problem.basis.target.binary):  # No yes or no is far from its chance.
        return np.zeros(len(rows.rows))
    batch, sampled = problem.basis.encode(rows), np.isin(rows.positions, summary.sample.positions)
    weights, residuals = (batch.row_weights * count / problem.gram.weight, batch.residuals(result.solution.theta))
    squares, unexplained = summary.mean_square * count, np.ones(len(batch))
    if result.is_exact_least_squares:
        # A row draws the line towards itself by its leverage, which hides that much of its residual.
        factor = np.insert(covariance_factor(problem), 0, 0.0, axis=0)
        unexplained = np.maximum(1 - weights * np.square(batch.times(factor)).sum(axis=1), 1e-6)
    else:
        residuals -= np.median(residuals[sampled])
    misses = np.where(np.abs(residuals) > ROUNDING, np.abs(residuals) / np.sqrt(unexplained), 0.0)
    imputed = _imputation_variance(result, rows)

    def studentised(weights: Floats, squares: float) -> Floats:
        sizes = misses * np.sqrt(weights)
        noise = np.sqrt(np.maximum(squares - sizes**2, 0.0) / freedom)  # Without the row itself.
        if freedom >= max(15, 3 * parameters):
            # Several outliers hide each other in a mean square, but not in a median. Allow for its own error.
            robust = np.median(sizes[sampled]) / 0.6745 * (1 + 3 / np.sqrt(min(freedom, sampled.sum()))) * 1.1
            noise = np.minimum(noise, robust)
        return np.asarray(sizes / np.maximum(np.sqrt(noise**2 + weights * imputed), ROUNDING))

    sizes = studentised(weights, squares)
    if batch.weights is not None:
        # Weights may be precisions, or only say how much rows matter. An outlier is far on both readings.
        sizes = np.minimum(sizes, studentised(np.ones(len(batch)), np.square(misses[sampled]).mean() * count))
    return np.asarray(sizes / -stdtrit(freedom, ADVISE.false_alarms / (2 * count)))


def _imputation_variance(result: FitResult, rows: Block) -> Floats:
    """Returns the variance that each row's residual gains because means stand in for its missing numbers."""
    count = len(straight := result.problem.basis.encoder.straight)
    variances = result.problem.gram.variances[TERMS][:count]
    slopes = result.solution.theta[1 : 1 + count]
    return np.asarray(np.isnan(rows.rows.numbers[:, straight]) @ (slopes**2 * variances))


def _number_leverage(result: FitResult, rows: Block) -> Floats:
    """Returns each row's leverage among the plain numbers. A rare category or a high power always rests on few rows."""
    problem = result.problem
    encoder = problem.basis.encoder
    measures = [at for at, number in enumerate(encoder.straight, FIRST_TERM) if not encoder.numbers[number].binary]
    kept = [TARGET, ONE, *measures]
    if not measures or problem.rows < 5 * (len(kept) - 1):
        return np.zeros(len(rows.rows))
    gram, batch = problem.gram.take(kept), problem.basis.encode(rows)
    hessian = gram.hessian(Standardisation.of(gram, intercept=True))
    distances = np.square(batch.dense[:, kept[1:]] @ hessian.lift(whiten(hessian).factor)).sum(axis=1)
    return np.asarray(batch.weighted(1 + distances) / gram.weight)


def _are_influential(fit: DiagnosticContext, rows: Block) -> bool:
    """Tells whether ten rows or fewer hold a quarter of the squared error, or any raise the others' RMSE."""
    problem, theta = fit.result.problem, fit.result.solution.theta
    batch = problem.basis.encode(rows)
    theirs = batch.weighted(np.square(problem.basis.residuals(batch, theta))).sum()
    if len(batch) <= 10 and theirs > fit.summary.mean_square * problem.gram.weight / 4:
        return True
    if fit.recipe.loss != "squared" or problem.basis.encoder.size > QUICK.columns:
        return False
    gram = Gram(problem.gram.products - batch.cross_products(batch.weights), problem.rows - len(batch))
    objective = fit.result.spec.objective.for_target_over(problem.basis.target.scale)
    without = rough_least_squares(Problem(problem.subset, problem.basis, gram), objective)
    return gram.mean_square(theta) > ADVISE.ratio**2 * gram.mean_square(without)


def outlier_findings(fit: DiagnosticContext, outliers: Outliers) -> Iterator[Finding]:
    if not (len(outliers.leveraged) or (len(outliers.far) and _are_influential(fit, outliers.rows))):
        return

    def named(positions: Ints) -> str:
        places = [fit.dataset.locate(int(position)) for position in positions[:5]]
        more = f"{'' if outliers.complete else 'at least '}{len(positions) - 5:,} more"
        return listing(places + [more] * (len(positions) > 5))

    parts = []
    if len(outliers.far):
        parts.append(f"Far from the fitted line: {named(outliers.far)}.")
    if len(outliers.leveraged):
        parts.append(f"So far from the other rows that the line must pass there: {named(outliers.leveraged)}.")
    rows = "that row" if len(outliers.far) + len(outliers.leveraged) == 1 else "those rows"
    may_resist = len(outliers.far) and fit.recipe.loss == "squared" and not is_auto(fit.recipe)
    gain = fit.gain_from(loss="huber") if may_resist else None
    resisting = f", or train again with --loss huber: it cut the error by {gain:.0%}" if gain else ""
    parts.append(f"Check {rows} for mistakes{resisting}.")
    if outliers.fanning:
        parts.append("The errors grow with the prediction, so a far row may only be a large one.")
    yield Finding("outliers", " ".join(parts), remedies=(Remedy("loss", "huber"),) if gain else ())
