"""Makes one pass over the rows with the published fit, for its errors and the rows that may be outliers."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.comparison import ROUNDING
from fitline_models.core.metrics import Errors
from fitline_models.model.families.link import Link
from fitline_models.model.families.squared import Squared
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import TERMS
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import join
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.validation.splitters import SAMPLE_ROWS

_OUTLIER_CANDIDATES = 12  # From each part, by residual and again by leverage.


@dataclass(frozen=True)
class ResidualSummary:
    """Holds what one pass shows of a fit's errors on its own rows."""

    errors: Errors
    baseline: Errors | None  # For a family: of the mean target.
    mean_square: float  # Of the residuals, in the basis.
    negatives: int  # Rows whose prediction is below 0.
    suspects: Block  # In each part, the rows furthest from the line and those with the most unusual numbers.
    sample: Block
    fingerprint: str

    @property
    def is_exact(self) -> bool:
        """Tells whether the residuals are only rounding error."""
        return self.mean_square <= ROUNDING**2

    @property
    def examined(self) -> Block:
        """Returns the sample and the suspects, each row once."""
        rows = join([self.suspects, self.sample])
        return rows.take(np.unique(rows.positions, return_index=True)[1])


def summarise_residuals(result: FitResult, link: Link) -> ResidualSummary:
    problem, subset = result.problem, result.problem.subset
    variances = problem.gram.variances[TERMS][: len(problem.basis.encoder.straight)]
    precisions = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
    (errors, baseline, squares, negatives, suspects, keys), sample = subset.total_and_sample(
        partial(_summarise_block, problem.basis, link, result.solution.theta, precisions), SAMPLE_ROWS
    )
    mean_square = squares / problem.gram.weight
    if result.solution.remainder is not None and result.spec.objective.is_least_squares:
        mean_square = 2 * result.solution.objective  # From the refinement, which had more digits.
    return ResidualSummary(
        errors, baseline, mean_square, negatives, join(suspects), sample, fingerprint(problem.rows, keys)
    )


def fingerprint(rows: int, keys: int) -> str:
    """Identifies a set of rows by their count and the sum of their hashes."""
    return f"{rows}-{keys % 2**64:016x}"


def _summarise_block(
    basis: Basis, link: Link, theta: Floats, precisions: Floats, block: Block
) -> tuple[Errors, Errors | None, float, int, list[Block], int]:
    pieces = [
        (basis.residuals(batch, theta), np.square(batch.dense[:, TERMS][:, : len(precisions)]) @ precisions)
        for batch in basis.batches(block)
    ]
    residuals, distances = map(np.concatenate, zip(*pieces, strict=True))
    fitted = basis.fitted_target(block) - basis.target.scale * residuals
    predicted = fitted if basis.family else link.prediction(fitted)
    weights = 1.0 if block.weights is None else block.weights
    squares = weights * residuals**2
    suspects = np.union1d(_largest(squares), _largest(weights * distances))
    negatives = int((predicted < -ROUNDING * basis.target.scale).sum())
    errors = (basis.family or Squared()).errors(block.target, predicted, block.weights)
    baseline = basis.family.errors(block.target, basis.target.mean, block.weights) if basis.family else None
    return errors, baseline, squares.sum(), negatives, [block.take(suspects)], int(block.keys.sum())


def _largest(values: Floats) -> Ints:
    count = min(_OUTLIER_CANDIDATES, len(values))
    return np.argpartition(values, -count)[-count:]
