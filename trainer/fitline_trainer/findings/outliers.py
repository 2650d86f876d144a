"""Rows far from the line, and rows that pull it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.record import Finding
from fitline_models.text import listing
from fitline_trainer.dataset import Block
from fitline_trainer.descent.summary import Bowl, Standard, Summary
from fitline_trainer.descent.whitening import whiten
from fitline_trainer.inference import covariance_factor, rank
from fitline_trainer.learning import Learned
from fitline_trainer.review import Review
from fitline_trainer.subset import join

FALSE_ALARMS = 0.005  # The chance that normal noise puts any row of a table past the cut.
PULLING_LEVERAGE = 0.95
ROUNDING = 1e-9  # A residual this small beside the target's range is no residual.


@dataclass(frozen=True)
class Outliers:
    rows: Block  # The worst first.
    far: Ints  # Positions.
    pulling: Ints
    complete: bool  # Whether every row was looked at, not only a sample and the suspects.


def find_outliers(learned: Learned, review: Review) -> Outliers:
    rows = join([review.suspects, review.sample])
    rows = rows.take(np.unique(rows.positions, return_index=True)[1])
    sizes = _sizes(learned, review, rows)
    pulling = _number_leverage(learned, rows) > PULLING_LEVERAGE
    order = np.argsort(-np.where(pulling, np.inf, sizes), kind="stable")
    marked = order[(pulling | (sizes > 1))[order]]
    far = rows.positions[marked[~pulling[marked]]]
    return Outliers(rows.take(marked), far, rows.positions[pulling], len(rows.rows) == learned.problem.rows)


def _sizes(learned: Learned, review: Review, rows: Block) -> Floats:
    """Each row's studentised residual, over the largest that chance would give among so many rows."""
    from scipy.special import stdtrit

    problem, count = learned.problem, learned.problem.rows
    freedom = count - rank(problem) - 1
    if freedom < 3:
        return np.zeros(len(rows.rows))
    batch, sampled = problem.basis.encode(rows), np.isin(rows.positions, review.sample.positions)
    weights, residuals = (
        batch.row_weights * count / problem.summary.weight,
        batch.residuals(learned.solution.theta),
    )
    squares, unexplained = review.mean_square * count, np.ones(len(batch))
    if learned.is_exact_least_squares:
        # A row draws the line towards itself by its leverage, which hides that much of its residual.
        factor = np.insert(covariance_factor(problem), 0, 0.0, axis=0)
        unexplained = np.maximum(1 - weights * np.square(batch.times(factor)).sum(axis=1), 1e-6)
    else:
        residuals -= np.median(residuals[sampled])
    sizes = np.where(np.abs(residuals) > ROUNDING, np.abs(residuals) * np.sqrt(weights / unexplained), 0.0)
    noise = np.sqrt(np.maximum(squares - sizes**2, 0.0) / freedom)  # Without the row itself.
    if freedom >= max(15, 3 * rank(problem)):
        # Several outliers hide each other in a mean square, but not in a median. Allow for its own error.
        robust = np.median(sizes[sampled]) / 0.6745 * (1 + 3 / np.sqrt(min(freedom, sampled.sum()))) * 1.1
        noise = np.minimum(noise, robust)
    cut = -stdtrit(freedom, FALSE_ALARMS / (2 * count))
    return np.asarray(sizes / (np.maximum(noise, ROUNDING) * cut))


def _number_leverage(learned: Learned, rows: Block) -> Floats:
    """Among the plain numbers only: a rare category or a high power always rests on a few rows."""
    problem, width = learned.problem, 2 + len(learned.problem.basis.encoder.numbers)
    if problem.rows < 5 * (width - 1):
        return np.zeros(len(rows.rows))
    summary = Summary(problem.summary.products[:width, :width], problem.rows)
    bowl, batch = (
        Bowl(Standard.of(summary, intercept=True), summary.moments[1:, 1:]),
        problem.basis.encode(rows),
    )
    distances = np.square(batch.dense[:, 1:width] @ bowl.lift(whiten(bowl).factor)).sum(axis=1)
    return np.asarray(batch.weighted(1 + distances) / summary.weight)


def outlier_findings(outliers: Outliers, learned: Learned, locate: Callable[[int], str]) -> Iterator[Finding]:
    def named(positions: Ints) -> str:
        places = [locate(int(position)) for position in positions[:5]]
        more = f"{'' if outliers.complete else 'at least '}{len(positions) - 5:,} more"
        return listing(places + [more] * (len(positions) > 5))

    parts = []
    if len(outliers.far):
        parts.append(f"Far from the fitted line: {named(outliers.far)}.")
    if len(outliers.pulling):
        parts.append(f"So far from the other rows that the line must pass there: {named(outliers.pulling)}.")
    if parts:
        robust = len(outliers.far) and learned.choice.objective.loss == "squared"
        advice = ", or try --loss huber, which limits their pull" if robust else ""
        yield Finding("outliers", f"{' '.join(parts)} Check those rows for mistakes{advice}.")
