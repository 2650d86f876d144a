"""Features that repeat each other, or repeat the target."""

from collections.abc import Iterator, Mapping

import numpy as np

from fitline_models.arrays import Mask
from fitline_models.record import Finding
from fitline_models.text import quote, quoted
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.summary import Bowl, Standard, Summary
from fitline_trainer.descent.whitening import whiten
from fitline_trainer.inference import rank
from fitline_trainer.learning import Learned

INFLATION = 100  # The variance inflation factor past which a number is nearly a mix of the others.
PERFECT = 1e-6  # Of the target's variance left unexplained.
NEAR_COPY = 0.9999  # Pearson's r.


def collinear_findings(learned: Learned) -> Iterator[Finding]:
    problem = learned.problem
    if problem.rows <= problem.standard.used.sum():  # Then any terms repeat each other.
        return
    advice = "Leave one out with --exclude" + ("." if learned.choice.objective.l2 else ", or try --l2 auto.")
    exact = np.zeros_like(problem.standard.used)
    exact[problem.standard.used] = np.linalg.norm(problem.whitening.flat, axis=1) > 1e-5
    if names := _features_in(problem, exact):
        cause = "repeat each other exactly"
        if len(names) == 1:
            cause, advice = "has too few distinct values for so many powers", "Lower --degree."
        message = f"{quoted(names)} {cause}. Predictions are sound, but those coefficients are not determined."
        yield Finding("collinear", f"{message} {advice}", names)
    elif len(names := _features_in(problem, _inflated(problem))) > 1:
        message = (
            f"{quoted(names)} nearly repeat each other. Predictions are sound, but those coefficients are unstable."
        )
        yield Finding("collinear", f"{message} {advice}", names)


def _inflated(problem: Problem) -> Mask:
    """Among the plain numbers: powers and products are correlated by their nature."""
    count = len(problem.basis.encoder.numbers)
    inflated = np.zeros_like(problem.standard.used)
    if problem.rows >= 3 * count + 5:
        summary = Summary(problem.summary.products[: 2 + count, : 2 + count], problem.rows)
        standard = Standard.of(summary, intercept=True)
        factor = whiten(Bowl(standard, summary.moments[1:, 1:])).factor
        inflated[:count][standard.used] = np.square(factor).sum(axis=1) > INFLATION
    return inflated


def _features_in(problem: Problem, terms: Mask) -> tuple[str, ...]:
    encoder = problem.basis.encoder
    named = {each.name for group in encoder.groups if terms[group.terms].any() for each in encoder.features_of(group)}
    return tuple(feature.name for feature in encoder.features if feature.name in named)


def leakage_findings(learned: Learned, correlations: Mapping[str, float]) -> Iterator[Finding]:
    """Judged by plain least squares, so that a penalty or an unfinished descent cannot hide a leak."""
    problem, target = learned.problem, learned.problem.basis.target
    variance = problem.summary.covariance[0, 0]
    if problem.rows - rank(problem) < 5 or not variance:
        return
    gradient = -problem.summary.moments[1:, 0]
    z = problem.whitening.move(problem.bowl.slope(gradient))
    names = tuple(name for name, r in correlations.items() if abs(r) >= NEAR_COPY)
    if problem.summary.mean_square(problem.bowl.step(z, gradient)) <= PERFECT * variance:
        needed = np.zeros_like(problem.standard.used)
        needed[problem.standard.used] = np.abs(z) > 0.01 * np.sqrt(variance)
        names = names or _features_in(problem, needed)
    if names and len(problem.basis.encoder.features) > 1:  # With one feature, an exact line is the point.
        one = len(names) == 1
        yield Finding(
            "leakage",
            f"{quoted(names)} {'gives' if one else 'give'} {quote(target.name)} almost exactly, as a copy or a part "
            f"of it would. If {'it is' if one else 'they are'} not known before the target is, use --exclude.",
            names,
        )
