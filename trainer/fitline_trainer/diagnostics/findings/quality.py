"""Finds underfitting, overfitting, a descent that did not converge, and predictions below zero."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fitline_models.core.comparison import ADVISE, DRIFT, Comparison
from fitline_models.core.errors import Remedy
from fitline_models.core.metrics import Errors
from fitline_models.core.text import counted, quote, quoted
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Finding
from fitline_models.reporting.wording import number
from fitline_trainer.design.batch import TARGET
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.evaluation.evaluator import HoldoutScore
from fitline_trainer.evaluation.inference import rank
from fitline_trainer.selection.selector import outnumbers_rows
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.solvers.squared import rough_least_squares
from fitline_trainer.solvers.textbook import EPOCHS, TextbookSolution

_LEAST_EXPLAINED = 0.1  # A fit that explains a smaller share of the target's variation underfits.
_TOLERATED_NEGATIVES = 0.005  # Of the rows. A request for one of fewer still gets its warning.


def underfitting_findings(fit: DiagnosticContext) -> Iterator[Finding]:
    result, summary = fit.result, fit.summary
    problem, objective = result.problem, result.spec.objective
    variance, freedom = problem.gram.variances[TARGET], problem.rows - fit.parameters
    if not variance or freedom < 10 or not result.solution.converged:
        return
    # With random effects, the problem's target is only what they leave.
    left = 1 - (summary.errors.metrics.r2 or 0.0) if result.effects else summary.mean_square / variance
    explained = 1 - left * (problem.rows - 1) / freedom
    measure, little = "variation", _LEAST_EXPLAINED
    if summary.baseline and (null := summary.baseline.deviance):
        # Most of a family's deviance is chance, so any gain counts that is well past what chance gives: χ² on p terms.
        explained, terms = 1 - (summary.errors.deviance or 0.0) / null, max(fit.parameters - 1, 1)
        measure, little = "deviance", min(_LEAST_EXPLAINED, (terms + 3 * np.sqrt(2 * terms)) / problem.rows)
    elif objective.loss != "squared":  # These ignore outliers or sit off centre on purpose, so compare medians.
        batch = problem.basis.encode(summary.sample)
        target, residuals = batch.dense[:, TARGET], problem.basis.residuals(batch, result.solution.theta)
        before, after = (np.median(np.abs(each - np.median(each))) for each in (target, residuals))
        explained = max(explained, 1 - (after / before) ** 2 if before else 1.0)
    if explained < little:
        encoder = problem.basis.encoder
        names = tuple(feature.name for feature in encoder.features)
        fixes = ["drop --no-intercept"] * (not encoder.intercept)
        if (objective.l1 or objective.l2) and _best_share(fit.unsmoothed) >= _LEAST_EXPLAINED:
            fixes.append("weaken the penalty")
        advice = ", or ".join([*fixes, "add features"])
        yield Finding(
            "underfitting",
            f"The fit on {quoted(names, 4)} explains {max(explained, 0):.0%} of the {measure} in "
            f"{quote(problem.basis.target.name)}, little more than a constant would. {advice[0].upper()}{advice[1:]}.",
            names,
        )


def _best_share(problem: Problem) -> float:
    """Returns the adjusted R² that the same terms would have without a penalty."""
    left = problem.gram.mean_square(rough_least_squares(problem)) / problem.gram.variances[TARGET]
    return float(1 - left * (problem.rows - 1) / max(problem.rows - rank(problem), 1))


def overfitting_findings(fit: DiagnosticContext) -> Iterator[Finding]:
    result, score, train, terms = fit.result, fit.score, fit.summary.errors, fit.parameters - 1
    if outnumbers_rows(fit.columns, fit.recipe, fit.line.rows):
        yield _forced_ridge(result, fit.recipe)
        return
    # With few terms there is no room to overfit. Random effects fit their own rows closely, and are shrunk already.
    if not isinstance(score, HoldoutScore) or terms < max(3, train.rows / 25) or result.effects:
        return
    test, held = score.errors, score.sample
    large = test.rmse > max(1.5 * train.rmse, np.hypot(train.rmse, 0.2 * train.spread))
    sure = 3 * terms >= train.rows - test.rows or ADVISE.is_met(Comparison.unpaired(test, train))
    # The held-out rows are fitted much better once they are seen. An outlier among them would not be.
    seen = Errors.of(held.target, result.model.predict(held.rows), held.weights)
    if large and sure and test.rmse > DRIFT * seen.rmse:
        names = quoted([each.name for each in fit.columns.features], 4)
        gain = None if fit.recipe.l1 or fit.recipe.l2 == "auto" else fit.gain_from(l2="auto")
        ridge = f"Train again with --l2 auto: it cut the error by {gain:.0%}." if gain else None
        yield Finding(
            "overfitting",
            f"RMSE is {number(test.rmse)} on held-out rows but {number(train.rmse)} on training rows: the "
            f"{counted(result.model.encoder.size, 'term')} of {names} may be following the noise. "
            f"{ridge or 'More rows would curb that.'}",
            remedies=(Remedy("l2", "auto"),) if gain else (),
        )


def _forced_ridge(result: FitResult, recipe: Recipe) -> Finding:
    encoder = result.problem.basis.encoder
    fewer = "lower --degree" if result.spec.degree > 1 else "use fewer features"
    return Finding(
        "overfitting",
        f"There are {counted(encoder.size, 'term')} and only "
        f"{counted(result.problem.rows, 'row')}, so many fits would be perfect. This is a ridge fit instead, "
        f"with --l2 {result.spec.objective.l2:.3g} chosen by cross-validation. "
        f"Add rows, or {'drop --interactions' if recipe.interactions else fewer}.",
    )


def convergence_findings(fit: DiagnosticContext) -> Iterator[Finding]:
    run, recipe = fit.result.solution, fit.recipe
    if run.converged:
        return
    if not isinstance(run, TextbookSolution):
        message = "The descent stopped short of the optimum, as terms nearly repeat each other. Try --l2 auto."
        yield Finding("not_converged", message, remedies=(Remedy("l2", "auto"),))
        return
    rate, epochs = run.learning_rate or 0.0, recipe.epochs or EPOCHS
    gap = f", with a loss {number(100 * run.excess, 2)}% above the least possible" if run.excess < 10 else ""
    if run.bouncing:
        advice = f"Its steps are too long to settle: try --learning-rate {rate / 5:.2g} --epochs {5 * epochs}"
    else:
        fixes = ["drop --no-scale"] * recipe.no_scale
        fixes += [f"try --learning-rate {run.default_rate:g}"] * (2 * rate < run.default_rate) + ["raise --epochs"]
        advice = f"It was still on its way: {', '.join(fixes)}"
    yield Finding(
        "not_converged",
        f"The descent stopped short of the optimum after {counted(epochs, 'epoch')} at a learning rate of "
        f"{rate:g}{gap}. {advice}, or use --optimizer auto.",
    )


def negative_findings(fit: DiagnosticContext, missed_terms: Sequence[Finding]) -> Iterator[Finding]:
    negatives, lowest, name = fit.summary.negatives, fit.setting.lowest_target, fit.columns.target.name
    if lowest < 0 or negatives < max(2, _TOLERATED_NEGATIVES * fit.line.rows):
        return
    remedy, advice = Remedy("term", "auto"), "--term auto never does."
    if not any(remedy in each.remedies for each in missed_terms):
        changes: dict[str, Any] = {"log_target": True} if lowest else {"loss": "poisson", "quantile": None}
        if gain := fit.gain_from(**changes):
            option = "--log-target" if lowest else "--loss poisson"
            remedy = Remedy("log_target", "true") if lowest else Remedy("loss", "poisson")
            advice = f"Train again with {option}, which never does: it cut the error by {gain:.0%}."
    message = f"{quote(name)} is never negative, but the model predicts below 0 for {counted(negatives, 'row')}."
    yield Finding("negative_predictions", f"{message} {advice}", (name,), (remedy,))
