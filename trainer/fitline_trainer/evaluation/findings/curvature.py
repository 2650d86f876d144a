"""Whether the residuals bend: would the next powers of a feature, or of the fit itself, explain them?"""

from collections.abc import Iterator

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.text import quoted
from fitline_models.version.record import Finding
from fitline_trainer.data.dataset import Block
from fitline_trainer.descent.learning import Learned
from fitline_trainer.descent.problem import Problem
from fitline_trainer.evaluation.findings.outliers import ROUNDING
from fitline_trainer.evaluation.inference import covariance_factor

FALSE_ALARMS = 0.005
WORTH_SAYING = 0.03  # Of the remaining squared error.


def curvature_findings(learned: Learned, sample: Block, positive_target: bool) -> Iterator[Finding]:
    problem, encoder = learned.problem, learned.problem.basis.encoder
    if len(sample.rows) < problem.rows:
        problem = Problem(problem.subset.holding(sample), problem.basis)
    batch = problem.basis.encode(sample)
    roots = np.sqrt(batch.row_weights * len(batch) / problem.summary.weight)[:, None]
    spanned = batch.times(np.insert(covariance_factor(problem), 0, 0.0, axis=0)) * roots  # Orthonormal.

    def unexplained(columns: Floats) -> Floats:
        """What the model's terms leave of some columns; nothing, if that is only rounding."""
        weighted = columns * roots
        left = weighted - spanned @ (spanned.T @ weighted)
        left -= spanned @ (spanned.T @ left)
        return np.asarray(left * (np.linalg.norm(left, axis=0) > 10 * ROUNDING * np.linalg.norm(weighted, axis=0)))

    # With --no-intercept, a straight line that misses the origin must not pass for a curve.
    if not encoder.intercept and (offset := unexplained(batch.dense[:, 1:2])).any():
        spanned = np.hstack([spanned, offset / np.linalg.norm(offset)])
    residuals = unexplained(batch.dense[:, :1])[:, 0]
    freedom = len(batch) - spanned.shape[1]
    if freedom < 5 or not residuals.any():
        return
    fitted = batch.dense[:, 0] - batch.residuals(learned.solution.theta)
    numbers = batch.dense[:, 2 : 2 + len(encoder.straight)]
    squares = np.column_stack([numbers ** (learned.choice.degree + 1), fitted**2])
    lower, higher = unexplained(squares), unexplained(squares * np.column_stack([numbers, fitted]))
    pairs = [np.column_stack(pair) for pair in zip(lower.T, higher.T, strict=True)]
    leverage = np.square(spanned).sum(axis=1)
    *gains, whole = [_gain(pair, residuals, leverage, freedom, FALSE_ALARMS / len(pairs)) for pair in pairs]

    bent = tuple(encoder.numbers[encoder.straight[index]].name for index in np.argsort(gains)[::-1] if gains[index])
    if bent:
        cause = (
            f"The target curves with {quoted(bent, 5)}: higher powers would remove {max(gains):.0%} "
            "of the remaining squared error."
        )
    elif whole and len(encoder.features) > 1:
        names = quoted([feature.name for feature in encoder.features], 4)
        cause = f"The errors curve with the prediction, so the effects of {names} do not simply add up."
    else:
        return
    yield Finding("nonlinear", f"{cause} Try --term auto.", bent)


def _gain(columns: Floats, residuals: Floats, leverage: Floats, freedom: int, level: float) -> float:
    """The share of the squared error that the columns remove, or 0 if that may be chance."""
    from scipy.special import betainc, fdtrc

    sizes = np.linalg.norm(columns, axis=0)
    if not sizes.any():
        return 0.0
    axes, lengths, _ = np.linalg.svd(columns[:, sizes > 0] / sizes[sizes > 0], full_matrices=False)
    axes = axes[:, lengths > 1e-6 * lengths[0]]
    slopes, added = axes.T @ residuals, axes.shape[1]
    gain = min(float(slopes @ slopes / (residuals @ residuals)), 1.0)
    if gain < WORTH_SAYING or betainc((freedom - added) / 2, added / 2, 1 - gain) >= level:
        return 0.0
    # The F test takes every row to be as noisy as the next, so one wild or noisy row at the edge passes it.
    # A Wald test on the jackknife's covariance (HC3) does not.
    free = np.maximum(1 - leverage - np.square(axes).sum(axis=1), 1e-6)
    moves = axes * ((residuals - axes @ slopes) / free)[:, None]
    covariance = moves.T @ moves + 1e-12 * (np.square(moves).sum() + slopes @ slopes) * np.eye(added)
    statistic = slopes @ np.linalg.solve(covariance, slopes) / added
    wary = FALSE_ALARMS if freedom >= 30 else 0.05  # On few rows the jackknife overstates the error.
    return gain if fdtrc(added, freedom - added, statistic) < wary else 0.0
