"""Whether the residuals bend: would the next powers of a feature, or of the fit itself, explain them?"""

from collections.abc import Iterator

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.record import Finding
from fitline_models.text import quoted
from fitline_trainer.dataset import Block
from fitline_trainer.descent.problem import Problem
from fitline_trainer.findings.outliers import ROUNDING
from fitline_trainer.inference import covariance_factor
from fitline_trainer.learning import Learned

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

    residuals = unexplained(batch.dense[:, :1])[:, 0]
    freedom = len(batch) - spanned.shape[1]
    if freedom < 5 or not residuals.any():
        return
    fitted = batch.dense[:, 0] - batch.residuals(learned.solution.theta)
    numbers = batch.dense[:, 2 : 2 + len(encoder.numbers)]
    squares = np.column_stack([numbers ** (encoder.degree + 1), fitted**2])
    lower, higher = unexplained(squares), unexplained(squares * np.column_stack([numbers, fitted]))
    pairs = [np.column_stack(pair) for pair in zip(lower.T, higher.T, strict=True)]
    *gains, whole = [_gain(pair, residuals, freedom, FALSE_ALARMS / len(pairs)) for pair in pairs]

    bent = tuple(encoder.numbers[index].name for index in np.argsort(gains)[::-1] if gains[index])
    log = " or --log-target" if positive_target and not problem.basis.log_target else ""
    if bent:
        yield Finding(
            "nonlinear",
            f"The target curves with {quoted(bent, 5)}: higher powers would remove {max(gains):.0%} "
            f"of the remaining squared error. Try --degree auto{log}.",
            bent,
        )
    elif whole and len(encoder.features) > 1:
        advice = "--degree auto" if encoder.interactions else "--interactions"
        yield Finding(
            "nonlinear",
            f"The errors curve with the prediction, so the effects of {quoted([f.name for f in encoder.features], 4)} "
            f"do not simply add up. Try {advice}{log}.",
        )


def _gain(columns: Floats, residuals: Floats, freedom: int, level: float) -> float:
    """The share of the squared error that the columns remove, or 0 if an F test puts it down to chance."""
    from scipy.special import betainc

    sizes = np.linalg.norm(columns, axis=0)
    columns = columns[:, sizes > 0] / sizes[sizes > 0]
    if not columns.size:
        return 0.0
    slopes, _, added, _ = np.linalg.lstsq(columns, residuals, rcond=1e-6)
    left = min(float(np.square(residuals - columns @ slopes).sum() / (residuals @ residuals)), 1.0)
    chance = betainc((freedom - added) / 2, added / 2, left)
    return 1 - left if chance < level and 1 - left >= WORTH_SAYING else 0.0
