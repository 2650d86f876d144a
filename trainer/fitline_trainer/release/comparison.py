"""Two versions side by side, on rows that neither one's evaluation fit saw."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.arrays import Floats, Mask
from fitline_models.cells.reading import read_rows
from fitline_models.errors import InputError
from fitline_models.metrics import Errors, Metrics
from fitline_models.model import Model
from fitline_models.rows import Rows
from fitline_models.tables.table import Table
from fitline_models.terms.features import Column, Feature
from fitline_models.text import fold
from fitline_models.version.holdout import row_keys
from fitline_models.version.recipe import Recipe
from fitline_models.version.version import Evaluation, Fit
from fitline_trainer.data.dataset import Block, Dataset
from fitline_trainer.progress import Progress

MARGIN = 0.05  # A loss within this share of the live version's is as good, however many rows show it.
_ROUNDING = 1e-6  # Residuals below this, against the target's spread, are all equally perfect.
_FARTHEST = 1e50  # Caps a residual on the same scale, so that its square can be squared.
_RANKED_ROWS = 5000


@dataclass(frozen=True)
class Comparison:
    rows: int
    live: Metrics
    new: Metrics
    loss: str  # The new version's, which is what its user asked to have small.
    loss_ratio: float  # New over live.
    excess: float  # How many standard errors the new loss is above the live one and its margin.
    agreement: float  # How many standard errors above chance the live version ranks this table's targets.


def quantile_of(recipe: Recipe) -> float:
    """Where in the target's distribution a fit aims. Means and medians are both the middle."""
    return 0.5 if recipe.quantile is None else recipe.quantile


def named_as(features: Sequence[Feature], others: Sequence[Column]) -> tuple[Feature, ...]:
    """The features, each under its name among `others`. As in a request, an exact name wins over letter case."""
    own, theirs = ({each.name for each in columns} for columns in (features, others))
    spare = {fold(each.name): each.name for each in others if each.name not in own}
    return tuple(
        each if each.name in theirs else replace(each, name=spare.pop(fold(each.name), each.name)) for each in features
    )


def compare(live: Fit, new: Fit, table: Table, dataset: Dataset, progress: Progress) -> Comparison | None:
    """None if either holds out no rows, or this table cannot give the live version its features."""
    if not (live.evaluation and new.evaluation):
        return None
    model = live.evaluation.model
    model = replace(model, encoder=replace(model.encoder, features=named_as(model.features, dataset.features)))
    with suppress(InputError):
        columns, blocks = _blocks(model.features, table, dataset, new.record.recipe)
        return _compare(replace(live.evaluation, model=model), new, columns, blocks, progress)
    return None


def _compare(
    live: Evaluation, new: Fit, columns: Sequence[Column], blocks: Iterator[Block], progress: Progress
) -> Comparison | None:
    assert new.evaluation
    loss_name, loss = _loss_of(new)
    live_errors, new_errors, paired = Errors(), Errors(), _Paired()
    ranked = _Ranked()
    for block in blocks:
        progress.advance("Comparing with the live version", 1.0)
        if ranked.room:
            ranked.add(live.model, _select(block.rows, columns, live.model.features))
        block = block.take(_held_out(new.evaluation, columns, block))
        block = block.take(_held_out(live, columns, block))
        with np.errstate(over="ignore", invalid="ignore"):
            old, fresh = (
                each.model.predict(_select(block.rows, columns, each.model.features)) for each in (live, new.evaluation)
            )
            live_errors += Errors.of(block.target, old, block.weights)
            new_errors += Errors.of(block.target, fresh, block.weights)
            paired.add(loss(block.target, old), loss(block.target, fresh), block.weights)
    if new_errors.rows < 2:
        return None
    scores = live_errors.metrics, new_errors.metrics
    return Comparison(new_errors.rows, *scores, loss_name, paired.ratio, paired.excess, ranked.agreement)


class _Ranked:
    """Spearman's test of predictions against targets, on the first rows. A few wild values barely move it."""

    def __init__(self) -> None:
        self._pairs = np.empty((2, 0))

    @property
    def room(self) -> int:
        return int(_RANKED_ROWS - self._pairs.shape[1])

    def add(self, model: Model, rows: Rows) -> None:
        rows = rows.take(np.arange(len(rows)) < self.room)
        assert rows.target is not None
        with np.errstate(over="ignore", invalid="ignore"):
            self._pairs = np.hstack([self._pairs, [rows.target, model.predict(rows)]])

    @property
    def agreement(self) -> float:
        ranks = np.array([np.searchsorted(np.sort(values), values) for values in self._pairs])
        if not ranks.any(axis=1).all():  # One side is constant.
            return 0.0
        return float(np.corrcoef(ranks)[0, 1] * math.sqrt(ranks.shape[1] - 1))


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
    scale = 1.0 if recipe.log_target else (baseline and baseline.rmse) or abs(fit.constant) or 1.0
    quantile = quantile_of(recipe)

    def loss(actual: Floats, predicted: Floats) -> Floats:
        if recipe.log_target:
            actual, predicted = np.log(actual), np.log(np.maximum(predicted, np.finfo(float).tiny))
        residuals = (actual - predicted) / scale
        sizes = np.maximum(np.fmin(np.abs(residuals), _FARTHEST), _ROUNDING)
        sides = np.where(residuals > 0, quantile, 1 - quantile) if recipe.loss != "squared" else sizes
        losses: Floats = sizes * sides
        return losses

    return ("absolute" if recipe.loss == "huber" else recipe.loss), loss


def _held_out(evaluation: Evaluation, columns: Sequence[Column], block: Block) -> Mask:
    features = evaluation.model.features
    rows = _select(block.rows, columns, features)
    same = [_identity(each) for each in features] == [_identity(each) for each in columns]
    return evaluation.holdout.holds(rows, block.keys if same else row_keys(features, rows), block.positions)


def _identity(column: Column) -> tuple[str, str]:
    return column.name, column.kind


def _select(rows: Rows, columns: Sequence[Column], wanted: Sequence[Column]) -> Rows:
    """Of rows that hold `columns`, just the `wanted` ones, in their order."""
    numbers = {_identity(c): i for i, c in enumerate(c for c in columns if c.kind != "category")}
    labels = dict(zip((_identity(c) for c in columns if c.kind == "category"), rows.labels, strict=True))
    picked = [numbers[_identity(c)] for c in wanted if c.kind != "category"]
    return Rows(
        rows.numbers if picked == list(range(len(numbers))) else rows.numbers[:, picked],
        tuple(labels[_identity(c)] for c in wanted if c.kind == "category"),
        rows.target,
    )


def _blocks(
    live: Sequence[Column], table: Table, dataset: Dataset, recipe: Recipe
) -> tuple[Sequence[Column], Iterator[Block]]:
    """The usable rows with both versions' features. The table is read again if the dataset lacks some."""
    known = {_identity(each) for each in dataset.features}
    if lacking := [each for each in live if _identity(each) not in known]:
        return (*dataset.features, *lacking), _widened(table, dataset, lacking, recipe)
    return dataset.features, (part.load() for part in dataset.parts)


def _widened(table: Table, dataset: Dataset, lacking: Sequence[Column], recipe: Recipe) -> Iterator[Block]:
    columns = (*dataset.features, *lacking)
    weight = [Column(recipe.weight, spelling=dataset.target.spelling)] if recipe.weight else []
    start = 0
    for piece in read_rows(table, [*columns, *weight], dataset.target):
        rows = _select(piece.rows, [*columns, *weight], columns)
        assert rows.target is not None
        weights = piece.rows.numbers[:, -1] if weight else np.ones(len(rows))
        usable = np.isfinite(rows.target) & (weights > 0)
        rows, positions = rows.take(usable), start + np.arange(usable.sum())
        yield Block(rows, weights[usable], row_keys(columns, rows), positions)
        start += len(rows)
