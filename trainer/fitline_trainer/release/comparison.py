"""Two versions side by side on the new one's table: the evidence that the gate weighs."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import Errors, Metrics
from fitline_models.io.tables.table import Table
from fitline_models.model.families.by_name import loss_of
from fitline_models.model.holdout import draws
from fitline_models.model.version import Fit
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.progress import Progress
from fitline_trainer.release.pairing import Pairing

MARGIN = 0.05  # A loss within this share of the live version's is as good, however many rows show it.
SAMPLE_ROWS = 5000
_ROUNDING = 1e-6  # Residuals below this, against the target's spread, are all equally perfect.
_LARGEST_LOSS = 1e100  # So that its square is finite.


@dataclass(frozen=True)
class Comparison:
    """On the rows that neither one's evaluation fit saw."""

    rows: int
    live: Metrics
    new: Metrics
    loss: str  # The new version's, which is what its user asked to have small.
    loss_ratio: float  # New over live.
    excess: float  # How many standard errors the new loss is above the live one and its margin.


@dataclass(frozen=True)
class Sample:
    """Some of the table's rows, with what each published version predicts for them."""

    actual: Floats
    live: Floats
    new: Floats
    weights: Floats
    forecast: Mask  # A date lies outside those that the live version was trained on.

    def take(self, which: Mask) -> "Sample":
        return Sample(*(values[which] for values in vars(self).values()))


@dataclass(frozen=True)
class Evidence:
    """Both are None where there is no table, or it cannot give the live version its features."""

    sample: Sample | None = None
    comparison: Comparison | None = None  # Also None if either holds out no rows.


@np.errstate(all="ignore")
def compare(live: Fit, new: Fit, table: Table, dataset: Dataset, progress: Progress) -> Evidence:
    with suppress(InputError):
        return _compare(live, new, Pairing(live, table, dataset), SAMPLE_ROWS / dataset.rows_used, progress)
    return Evidence()


def _compare(live: Fit, new: Fit, pairing: Pairing, share: float, progress: Progress) -> Evidence:
    loss_name, loss = _loss_of(new)
    live_errors, new_errors, paired, sampled = Errors(), Errors(), _Paired(), []
    for block in pairing.blocks():
        progress.advance("Comparing with the live version", 1.0)
        sampled.append(block.take(draws(block.positions.astype(np.uint64), 0, "gate") < share))
        # Scores for new clusters and for new rows of known ones do not compare.
        if live.evaluation and new.evaluation and live.record.recipe.cluster == new.record.recipe.cluster:
            block = block.take(new.evaluation.holdout.holds(pairing.for_new(block), block.units, block.positions))
            was, rows = live.evaluation.holdout, pairing.for_live(block)
            grouped = block.clusters is not None
            block = block.take(
                was.holds(rows, block.units, block.positions)
                if grouped
                else was.unseen(pairing.live, rows, block.positions)
            )
            old = live.evaluation.model.predict(pairing.for_live(block))
            fresh = new.evaluation.model.predict(pairing.for_new(block))
            live_errors += Errors.of(block.target, old, block.weights)
            new_errors += Errors.of(block.target, fresh, block.weights)
            paired.add(loss(block.target, old), loss(block.target, fresh), block.weights)
    sample = _sample(live, new, pairing, sampled)
    if new_errors.rows < 2:
        return Evidence(sample)
    scores = live_errors.metrics, new_errors.metrics
    return Evidence(sample, Comparison(new_errors.rows, *scores, loss_name, paired.ratio, paired.excess))


def _sample(live: Fit, new: Fit, pairing: Pairing, blocks: list[Block]) -> Sample:
    def of(block: Block) -> list[Floats]:
        rows, forecast = pairing.for_live(block), np.zeros(len(block.rows), bool)
        for feature, values in zip(live.model.encoder.numbers, rows.numbers.T, strict=True):
            if feature.kind == "date":
                forecast |= (values < feature.low) | (values > feature.high)
        weights = np.ones(len(rows)) if block.weights is None else block.weights
        return [block.target, live.model.predict(rows), new.model.predict(pairing.for_new(block)), weights, forecast]

    return Sample(*map(np.concatenate, zip(*map(of, blocks), strict=True)))


class _Paired:
    """A weighted, paired t statistic, from sums."""

    def __init__(self) -> None:
        self._rows, self._sums, self._unit = 0, np.zeros(6), 0.0

    def add(self, live: Floats, new: Floats, weights: Floats | None) -> None:
        if not len(live):
            return
        weights = np.ones(len(live)) if weights is None else weights
        self._unit = self._unit or float(weights.max())
        w, gap = weights / self._unit, new - (1 + MARGIN) * live
        self._sums += [w.sum(), w @ live, w @ new, w @ w, (w * w) @ gap, (w * w) @ (gap * gap)]
        self._rows += len(live)

    @property
    def ratio(self) -> float:
        return float(self._sums[2] / self._sums[1])

    @property
    def excess(self) -> float:
        weight, live, new, squares, gaps, squared_gaps = self._sums.tolist()
        mean = (new - (1 + MARGIN) * live) / weight
        scatter = max(0.0, squared_gaps - 2 * mean * gaps + mean * mean * squares)  # Σ w²·(gap - mean)²
        error = math.sqrt(scatter * self._rows / (self._rows - 1)) / weight
        return float(mean / error) if error else math.copysign(math.inf, mean)


def _loss_of(fit: Fit) -> tuple[str, Callable[[Floats, Floats], Floats]]:
    """Each row's loss, up to a factor. Huber's bend depends on the fit, so the absolute loss stands in."""
    recipe, baseline = fit.record.recipe, fit.record.metrics.baseline
    loss, scale = loss_of(recipe), (baseline and baseline.rmse) or abs(fit.constant) or 1.0

    def losses(actual: Floats, predicted: Floats) -> Floats:
        actual, predicted = actual / scale, predicted / scale
        if recipe.log_target or not loss.link.is_identity:
            predicted = np.log(np.maximum(predicted, np.finfo(float).tiny))
        values = loss.value(np.log(actual) if recipe.log_target else actual, predicted)
        return np.asarray(np.maximum(np.fmin(values, _LARGEST_LOSS), _ROUNDING**loss.degree))

    return ("absolute" if recipe.loss == "huber" else recipe.loss), losses
