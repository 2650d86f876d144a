"""Curves, pairs, codes and seasons that the model's terms miss. Each is tried by the selector, on folds of a sample."""

from collections.abc import Iterable
from dataclasses import replace
from math import log, nan

import numpy as np

from fitline_models.core.comparison import ADVISE
from fitline_models.core.errors import Remedy
from fitline_models.core.text import listing, quote, quoted
from fitline_models.model.record import Finding
from fitline_models.model.terms.formula import is_auto
from fitline_models.model.terms.term import Term
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.selection.curves import Curves
from fitline_trainer.selection.pairs import Pairs
from fitline_trainer.selection.selector import best_degree, best_terms, trials_on
from fitline_trainer.selection.terms import QUICK, Selector
from fitline_trainer.selection.trials import Candidate, Trials

WORTH_SAYING = 0.05  # Of the RMSE on the folds.
_FAR_BETTER = 0.85  # A ratio of errors. Only then is other advice given than --term auto.
_AS_GOOD = 1.1
_MOST_CODES = 300
_AUTO = (Remedy("term", "auto"),)


def missed_terms_finding(fit: DiagnosticContext) -> Finding | None:
    problem, time_index = fit.result.problem, fit.setting.time_index
    if is_auto(fit.recipe) or problem.basis.encoder.size > QUICK.columns or problem.rows < fit.parameters + 5:
        return None
    if fit.review.mean_square <= 1e-18:  # The residuals are rounding.
        return None
    bent, paired, codes = _suspects(fit)
    if not (time_index or bent or paired or codes):
        return None
    # With --no-intercept, a straight line that misses the origin must not pass for a curve.
    recipe, degree = replace(fit.recipe, no_intercept=False), fit.result.spec.degree
    rows = problem.subset.holding(fit.review.sample)
    with trials_on(rows, fit.columns, replace(fit.setting, recipe=recipe), QUICK) as trials:
        selector = Selector(trials, recipe, degree, len(trials.weights), QUICK)
        now, best = selector.as_named, best_terms(selector, time_index)
        if time_index and (seasonal := _seasons(trials, best, now, time_index.series.date)):
            return seasonal
        higher, powers = (1, now) if time_index else best_degree(trials, recipe, 3)
        for at in codes:
            as_levels, as_curve = (
                trials.fit(now.free, {(Term.of(factor),): nan} | dict(now.strengths), now.log)
                for factor in (selector.curves.each_value(at), selector.curves.curve(at, paired=True))
            )
            if as_levels.error < min(_FAR_BETTER * as_curve.error, _AS_GOOD * best.error) and _gain(as_levels, now):
                return _codes(fit.columns.features[at].name, _gain(as_levels, now))
    curving, joint = (tuple(fit.columns.features[at].name for at in each) for each in (bent, paired))
    names, cause = tuple(dict.fromkeys(curving + joint)), _cause(curving, joint)
    if higher > degree and powers.error < _FAR_BETTER * best.error and (gain := _gain(powers, now)):
        message = f"{cause} {_advice(f'--degree {higher}', gain)}"
        return Finding("nonlinear", message, names, (Remedy("degree", str(higher)),))
    if gain := _gain(best, now):
        return Finding("nonlinear", f"{cause} {_advice('--term auto', gain)}", names, _AUTO)
    return None


def _suspects(fit: DiagnosticContext) -> tuple[list[int], tuple[int, ...], list[int]]:
    """A glance that spares clean data the trials: the numbers that the residuals curve with, strongest first; the pair
    that they vary with most; and whole numbers whose values each have residuals of their own.
    """
    sample, basis, features = fit.review.sample, fit.result.problem.basis, fit.columns.features
    sample = sample.take(slice(None, None, -(-len(sample.rows) // QUICK.rows)))
    batch, curves = basis.encode(sample), Curves(features, sample, len(sample.rows), QUICK.columns)
    residuals = basis.residuals(batch, fit.result.solution.theta)
    residuals -= residuals.mean()
    pairs = Pairs(
        features, list(map(curves.side, range(len(features)))), sample, batch.row_weights / batch.row_weights.mean()
    )
    shares, chance = pairs.alone(residuals), (4 + 2 * log(len(features))) / len(residuals)
    bent = [int(at) for at in np.argsort(-shares) if shares[at] > max(0.01 + chance, shares.max() / 4)]
    clear = (term.features for term, score in pairs.scores(residuals).items() if score > 4 + log(len(features) ** 2))

    def are_codes(at: int) -> bool:
        values = curves.values[at]
        distinct, which = np.unique(values, return_inverse=True)
        if features[at].kind == "date" or not 4 < len(distinct) <= min(_MOST_CODES, len(values) / 5):
            return False
        between = np.square(np.bincount(which, residuals)) @ (1 / np.bincount(which)) / (residuals @ residuals)
        return bool((distinct == np.round(distinct)).all() and between - len(distinct) / len(values) > 0.2)

    return (
        bent,
        next(clear, ()),
        sorted(filter(are_codes, curves.values), key=lambda at: -len(np.unique(curves.values[at]))),
    )


def _gain(better: Candidate, now: Candidate) -> float:
    """The share of the RMSE that it removes, or 0 if that is little or may be chance."""
    gain = 1 - better.rmse / now.rmse if now.rmse else 0.0
    return gain if gain >= WORTH_SAYING and now.against(better).z >= ADVISE.z else 0.0


def _advice(option: str, gain: float) -> str:
    return f"Train again with {option}: in a trial it cut the error by {min(gain, 0.99):.0%}."


def _cause(curving: tuple[str, ...], joint: tuple[str, ...]) -> str:
    causes = [f"The target curves with {quoted(curving, 5)}."] * bool(curving)
    causes += [f"The effects of {quoted(joint)} do not simply add up."] * bool(joint)
    return " ".join(causes) or "A straight line misses a pattern."


def _codes(name: str, gain: float) -> Finding:
    message = (
        f"The whole numbers in {quote(name)} behave as codes, not amounts. {_advice(f'--categorical {name}', gain)}"
    )
    return Finding("nonlinear", message, (name,), (Remedy("categorical", name),))


def _seasons(trials: Trials, best: Candidate, now: Candidate, date: str) -> Finding | None:
    """A cycle counts if the best forecast is worse without it."""

    def cycles(terms: Iterable[Term]) -> set[str]:
        return {factor.cycle for term in terms for factor in term.factors if factor.cycle}

    def counts(cycle: str) -> bool:
        others = {group: strength for group, strength in best.strengths.items() if cycle not in cycles(group)}
        without = trials.fit(best.free, others, best.log)
        return best.rmse < (1 - WORTH_SAYING) * without.rmse and without.against(best).z > ADVISE.z / 2

    gain = 1 - best.rmse / now.rmse
    alone = (term for term in best.chosen.strengths if len(term.factors) == 1)
    missed = sorted(cycles(alone) - cycles(now.chosen.strengths), reverse=True)
    if gain < WORTH_SAYING or not (missed := [f"a {each}" for each in missed if counts(each)]):
        return None
    cause = f"The rows follow {listing(missed)} cycle in {quote(date)}, which this model misses."
    return Finding("seasonal", f"{cause} {_advice('--term auto', gain)}", (date,), _AUTO)
