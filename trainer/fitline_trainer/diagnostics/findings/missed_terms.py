"""Runs the quick selector on a sample, and reports what its curves, pairs or codes would gain."""

from dataclasses import replace
from math import log, nan

import numpy as np

from fitline_models.core.comparison import ADVISE, DRIFT
from fitline_models.core.errors import Remedy
from fitline_models.core.text import quote, quoted
from fitline_models.model.record import Finding
from fitline_models.model.terms.features import CategoryFeature, Feature, has_many_levels
from fitline_models.model.terms.formula import is_auto
from fitline_models.model.terms.term import Term
from fitline_trainer.design.profile import POOL_ABOVE_LEVELS
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.selection.curves import Curves
from fitline_trainer.selection.pairs import Pairs
from fitline_trainer.selection.selector import starting_spec, trials_on
from fitline_trainer.selection.terms import QUICK, Selector
from fitline_trainer.selection.trials import TrialFit


def missed_terms_finding(fit: DiagnosticContext) -> Finding | None:
    problem, sample, columns = fit.result.problem, fit.summary.sample, fit.columns
    if is_auto(fit.recipe) or fit.summary.is_exact or problem.rows < fit.parameters + 5:
        return None
    bent, paired, codes = _score_tests(fit)
    if not (bent or paired or codes):
        return None
    # With --no-intercept, a straight line that misses the origin must not pass for a curve.
    recipe, degree = replace(fit.recipe, no_intercept=False), fit.result.spec.degree
    if fit.result.effects or problem.basis.encoder.size > QUICK.columns:
        # Wide categories stay as they were fitted, and the other terms are tried on what the fit leaves.
        linear = fit.result.model.sum_of_terms(sample.rows)
        sample = replace(sample, offset=linear - linear.mean())
        logged = columns.log_target if recipe.log_target else None
        columns = replace(columns, features=tuple(map(_as_random_if_wide, columns.features)), log_target=logged)
    if replace(starting_spec(recipe), degree=degree).basis(columns, recipe).encoder.size > QUICK.columns:
        return None
    with trials_on(problem.subset.holding(sample), columns, replace(fit.setting, recipe=recipe), QUICK) as trials:
        selector = Selector(trials, recipe, degree, len(trials.weights), QUICK)
        now, best = selector.as_named, selector.best()
        if finding := next(filter(None, (_codes(selector, at, best) for at in codes)), None):
            return finding
    if not (gain := _gain(best, now)):
        return None
    curving, joint = (tuple(columns.features[at].name for at in each) for each in (bent, paired))
    causes = [f"The target curves with {quoted(curving, 5)}."] * bool(curving)
    causes += [f"The effects of {quoted(joint)} do not simply add up."] * bool(joint)
    message = f"{' '.join(causes) or 'A straight line misses a pattern.'} {trial_advice('--term auto', gain)}"
    return Finding("nonlinear", message, tuple(dict.fromkeys(curving + joint)), (Remedy("term", "auto"),))


def _as_random_if_wide(feature: Feature) -> Feature:
    if isinstance(feature, CategoryFeature) and feature.average > POOL_ABOVE_LEVELS:
        return replace(feature, many_levels=True)
    return feature


def _score_tests(fit: DiagnosticContext) -> tuple[list[int], tuple[int, ...], list[int]]:
    """Returns the numbers that the residuals curve with, the pair that they vary with most, and likely codes.

    These tests name the causes. They also spare clean data the trials, which would take longer than its fit.
    """
    sample, basis, features = fit.summary.sample, fit.result.problem.basis, fit.columns.features
    sample = sample.take(slice(None, None, -(-len(sample.rows) // QUICK.rows)))
    batch, curves = basis.encode(sample), Curves(features, sample, len(sample.rows), QUICK.columns)
    residuals = basis.residuals(batch, fit.result.solution.theta)
    residuals -= residuals.mean()
    places = [at for at, each in enumerate(features) if not has_many_levels(_as_random_if_wide(each))][: QUICK.columns]
    pairs = Pairs(features, list(map(curves.side, places)), sample, batch.row_weights / batch.row_weights.mean())
    shares, chance = pairs.alone(residuals), 2 * ADVISE.z + 2 * log(len(features))
    least = max(0.01 + chance / len(residuals), shares.max(initial=0) / 4)
    bent = [places[at] for at in np.argsort(-shares) if shares[at] > least and places[at] in curves.values]
    paired = next((term.features for term, score in pairs.scores(residuals).items() if score > chance), ())

    def are_codes(at: int) -> bool:  # By a one-way analysis of variance.
        if features[at].kind == "date" or (curves.values[at] % 1).any():
            return False
        _, which, counts = np.unique(curves.values[at], return_inverse=True, return_counts=True)
        between = np.square(np.bincount(which, residuals)) @ (1 / counts) / (residuals @ residuals)
        return bool(4 < len(counts) <= len(which) / 5 and between - len(counts) / len(which) > 0.2)

    return bent, paired, list(filter(are_codes, curves.values))


def _gain(better: TrialFit, now: TrialFit) -> float:
    """Returns the share of the RMSE that `better` removes, or 0 if that is little or may be chance."""
    comparison = replace(now.against(better), ratio=now.rmse / (better.rmse or 1e-300))
    return 1 - 1 / comparison.ratio if ADVISE.is_met(comparison) else 0.0


def trial_advice(option: str, gain: float) -> str:
    return f"Train again with {option}: in a trial it cut the error by {min(gain, 0.99):.0%}."


def _codes(selector: Selector, at: int, best: TrialFit) -> Finding | None:
    """Reports a whole number that does far better as a category than as a smooth curve, and about as well as `best`."""
    now, levels, feature = selector.as_named, selector.curves.each_value(at), selector.trials.profile.features[at]
    as_levels, as_curve = (
        selector.trials.fit(now.free, {(Term.of(factor),): nan} | dict(now.strengths), now.log)
        for factor in (levels, selector.curves.curve(at, paired=True))
    )
    if as_levels.error > min(as_curve.error / DRIFT, ADVISE.ratio * best.error) or not (gain := _gain(as_levels, now)):
        return None
    cause = f"The whole numbers in {quote(name := feature.name)} behave as codes, not amounts."
    advice = trial_advice(f"--categorical {name}", gain)
    return Finding("nonlinear", f"{cause} {advice}", (name,), (Remedy("categorical", name),))
