"""Finds collinear features, and leakage: features that give the target away."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.errors import Remedy
from fitline_models.core.text import quote, quoted
from fitline_models.model.record import Finding
from fitline_models.model.terms.features import Column
from fitline_trainer.design.batch import FIRST_TERM, TARGET
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.evaluation.inference import rank
from fitline_trainer.solvers.gram import Standardisation
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.squared import rough_least_squares
from fitline_trainer.solvers.whitening import whiten
from fitline_trainer.validation.splitters import SAMPLE_ROWS

_MOST_INFLATION = 100  # The variance inflation factor past which a number is nearly a mix of the others.
_LEAK_UNEXPLAINED = 1e-6  # Features that leave a smaller share of the target's variance give it away.
_LEAK_CORRELATION = 0.9999  # So does one number with this Pearson's r.


def collinear_findings(fit: DiagnosticContext) -> Iterator[Finding]:
    result, recipe, problem = fit.result, fit.recipe, fit.unsmoothed
    if problem.rows <= problem.standard.used.sum():  # Then any terms repeat each other.
        return
    ridge = bool(result.spec.objective.l2 or result.spec.chosen)

    def repeating(names: tuple[str, ...], cause: str, state: str, how_many: str) -> Finding:
        outcome = "the penalty shares their effect among them" if ridge else f"those coefficients are {state}"
        advice = f"Read their effects together, or leave {how_many} out with --exclude."
        message = f"{quoted(names)} {cause}. Predictions for rows like these are sound, but {outcome}. {advice}"
        return Finding("collinear", message, names)

    plain = _plain_null_space(problem)
    if len(names := _features_along(problem, plain)) > 1:
        yield repeating(names, "repeat each other exactly", "not determined", "one" if plain.shape[1] == 1 else "some")
    elif len(names := _features_in(problem, _inflated(problem))) > 1:
        yield repeating(names, "nearly repeat each other", "unstable", "one")
    elif not ridge and (names := _features_along(problem, problem.whitening.flat)):
        fixes = ["a lower --degree"] * (result.spec.degree > 1) + ["no --interactions"] * recipe.interactions
        yield Finding(
            "collinear",
            f"There are too few distinct values of {quoted(names)} for so many terms. Predictions for rows like these "
            f"are sound, but some coefficients are not determined. Try {', or '.join(fixes) or 'fewer terms'}.",
            names,
        )


def _plain_null_space(problem: Problem) -> Floats:
    """Returns the null directions that involve no power or product. Only these mean that columns repeat."""
    derived = np.zeros_like(problem.standard.used)
    for term, columns in problem.basis.encoder.columns.items():
        derived[columns] = not term.is_plain
    flat = problem.whitening.flat
    along = flat[derived[problem.standard.used]]
    sizes, turn = np.linalg.eigh(along.T @ along)
    return np.asarray(flat @ turn[:, sizes < 1e-10])


def _features_along(problem: Problem, directions: Floats) -> tuple[str, ...]:
    terms = np.zeros_like(problem.standard.used)
    terms[problem.standard.used] = np.linalg.norm(directions, axis=1) > 1e-5
    return _features_in(problem, terms)


def _inflated(problem: Problem) -> Mask:
    """Marks the plain numbers with a high variance inflation factor. Powers and products have one by nature."""
    count = len(problem.basis.encoder.straight)
    inflated = np.zeros_like(problem.standard.used)
    if problem.rows >= 3 * count + 5:
        gram = problem.gram.take(range(FIRST_TERM + count))
        standard = Standardisation.of(gram, intercept=True)
        factor = whiten(gram.hessian(standard)).factor
        inflated[:count][standard.used] = np.square(factor).sum(axis=1) > _MOST_INFLATION
    return inflated


def _features_in(problem: Problem, terms: Mask) -> tuple[str, ...]:
    encoder = problem.basis.encoder
    named = {each.name for term, at in encoder.columns.items() if terms[at].any() for each in encoder.features_of(term)}
    return tuple(feature.name for feature in encoder.features if feature.name in named)


def leakage_findings(problem: Problem, target: Column, correlations: Mapping[str, float]) -> Iterator[Finding]:
    """Looks for a leak by plain least squares, so that a penalty or an unfinished descent cannot hide it."""
    if problem.rows - rank(problem) < 5 or not problem.gram.variances[TARGET]:
        return
    names = tuple(name for name, r in correlations.items() if abs(r) >= _LEAK_CORRELATION) or _exact_predictors(problem)
    if not names and problem.basis.log_target:
        names = _exact_predictors(_without_logarithm(problem))
    if names and len(problem.basis.encoder.features) > 1:  # With one feature, an exact line is the point.
        one = len(names) == 1
        yield Finding(
            "leakage",
            f"{quoted(names)} {'gives' if one else 'give'} {quote(target.name)} almost exactly, as a copy or a part "
            f"of it would. If {'it is' if one else 'they are'} not known before the target is, use --exclude.",
            names,
            tuple(Remedy("exclude", name) for name in names),
        )


def separation_findings(fit: DiagnosticContext) -> Iterator[Finding]:
    """Names the terms whose coefficients would have been infinite, or tells of a separation that a penalty hides."""
    problem, separated = fit.result.problem, fit.result.solution.separated
    if separated is not None:
        terms = [name for name, held in zip(problem.basis.encoder.term_names, separated, strict=True) if held]
        yield Finding(
            "separation",
            f"{quoted(terms, 5)} can pick out rows in which {quote(problem.basis.target.name)} is always "
            f"{'the same' if fit.recipe.loss == 'logistic' else 0}, so the best fit would be infinitely sure. "
            "A weak penalty keeps those coefficients finite: trust their signs, not their sizes. "
            "Check that no feature gives the answer away, or merge rare levels.",
            _features_in(problem, separated),
        )
    elif (fit.summary.errors.metrics.auc or 0) > 1 - 1e-5:
        yield Finding(
            "separation",
            f"The features tell every yes in {quote(problem.basis.target.name)} from every no, and only a penalty or "
            "the descent's end keeps the fit from being infinitely sure. Check that no feature gives the answer away.",
        )


def _exact_predictors(problem: Problem) -> tuple[str, ...]:
    """Returns the features that together leave next to nothing of the target, if any do."""
    variance, theta = problem.gram.variances[TARGET], rough_least_squares(problem)
    if not variance or problem.gram.mean_square(theta) > _LEAK_UNEXPLAINED * variance:
        return ()
    needed = np.zeros_like(problem.standard.used)
    needed[problem.standard.used] = np.abs(problem.standard.coordinates(theta)) > 0.01 * np.sqrt(variance)
    return _features_in(problem, needed)


def _without_logarithm(problem: Problem) -> Problem:
    """Returns a sample's problem in the target's own units, where its parts would add up to it."""
    sample = problem.subset.sample(max(SAMPLE_ROWS, 4 * problem.basis.encoder.size))
    target = replace(problem.basis.target, centre=0.0, scale=float(sample.target.max()))
    return Problem(problem.subset.holding(sample), replace(problem.basis, target=target, log_target=False))
