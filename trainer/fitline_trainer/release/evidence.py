"""Runs the live and the new version on the new one's table, which gives the gate its evidence."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.comparison import Comparison
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import Errors, Metrics
from fitline_models.core.rows import Rows
from fitline_models.core.text import Names
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.tables.table import Table
from fitline_models.model.families.by_name import loss_of
from fitline_models.model.families.loss import Family
from fitline_models.model.holdout import draws
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.features import Column, Feature
from fitline_models.model.version import Fit
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.subset import join
from fitline_trainer.progress import Progress
from fitline_trainer.validation.splitters import SAMPLE_ROWS, is_held_out

_GROUPS = 2**16  # Losses are summed in this many random groups, so that a cluster counts once, in bounded memory.


@dataclass(frozen=True)
class PairedScores:
    """Says how the two evaluation fits do on the rows that neither saw."""

    rows: int
    live: Metrics
    new: Metrics
    losses: Comparison  # New against live, by the new version's loss: that is what its user asked to have small.


@dataclass(frozen=True)
class PairedSample:
    """Holds some of the table's rows, with what each published version predicts for them."""

    actual: Floats
    live: Floats
    new: Floats
    weights: Floats
    forecast: Mask  # A date lies outside those that the live version was trained on.

    def take(self, which: Mask) -> "PairedSample":
        return PairedSample(*(values[which] for values in vars(self).values()))

    def errors(self, predicted: Floats | float) -> Errors:
        """Returns the errors of these predictions. Weighted rows count by Kish's effective sample size."""
        if not (errors := Errors.of(self.actual, predicted, self.weights)).rows:
            return errors
        return replace(errors, rows=round(1 / np.square(self.weights / errors.weight).sum()))


@dataclass(frozen=True)
class GateEvidence:
    """Holds the gate's evidence. Both fields are None if no table can give the live version its features."""

    sample: PairedSample | None = None
    scores: PairedScores | None = None  # Also None if the two hold out no rows in common.


def named_as(features: Sequence[Feature], others: Sequence[Column]) -> tuple[Feature, ...]:
    """Returns the features, each under its name among `others` if it has one there."""
    own, theirs = {each.name for each in features}, Names(each.name for each in others)
    return tuple(replace(each, name=next(iter(theirs.matching(each.name, own)), each.name)) for each in features)


def held_out_alike(live: Fit, new: Fit) -> bool:
    """Tells whether their held-out scores compare, as those for new clusters and for new rows of known ones do not."""
    return live.record.metrics.cluster == new.record.metrics.cluster


@np.errstate(all="ignore")
def compare(live: Fit, new: Fit, table: Table, dataset: Dataset, progress: Progress) -> GateEvidence:
    """Gathers the evidence in one pass over the table."""
    with suppress(InputError):
        return _Pairing(live, new, table, dataset).evidence(progress)
    return GateEvidence()


class _Pairing:
    """Reads each row of the new version's table as both versions do."""

    def __init__(self, live: Fit, new: Fit, table: Table, dataset: Dataset) -> None:
        self._live, self._new, self._table, self._dataset = live, new, table, dataset
        self._live_features = named_as(live.model.features, dataset.features)
        known = set(map(_identity, dataset.features))
        self._columns = (*dataset.features, *(each for each in self._live_features if _identity(each) not in known))

    def evidence(self, progress: Progress) -> GateEvidence:
        dataset, loss, sampled = self._dataset, loss_of(self._new.record.recipe), []
        live, new, sums = Errors(), Errors(), np.zeros((2, _GROUPS))
        complete = len(self._columns) == len(dataset.features)
        for block in (part.load() for part in dataset.parts) if complete else self._read_again():
            progress.advance("Comparing with the live version", 1.0)
            lots = draws(block.positions.astype(np.uint64), 0, "gate")
            sampled.append(self._sample(block.take(lots < SAMPLE_ROWS / dataset.rows_used)))
            if (was := self._live.evaluation) and (now := self._new.evaluation):
                unseen = self._unseen(block)
                old, fresh = map(Model.predict, (was.model, now.model), self._rows(unseen))
                unseen, old, fresh = self._per_exposure(unseen, old, fresh)
                live += loss.errors(unseen.target, old, unseen.weights)
                new += loss.errors(unseen.target, fresh, unseen.weights)
                groups = (unseen.units % _GROUPS).astype(np.intp)
                sums += [np.bincount(groups, _losses(self._new, unseen, each), _GROUPS) for each in (fresh, old)]
        sample = PairedSample(*map(np.concatenate, zip(*sampled, strict=True)))
        if new.rows < 2:
            return GateEvidence(sample)
        losses = Comparison.paired(*sums[:, sums.any(axis=0)])
        return GateEvidence(sample, PairedScores(new.rows, live.metrics, new.metrics, losses))

    def _rows(self, block: Block) -> list[Rows]:
        """Returns the block's rows in the live version's features, and in the new one's."""
        return [_select(block.rows, self._columns, each) for each in (self._live_features, self._dataset.features)]

    def _unseen(self, block: Block) -> Block:
        """Returns the rows that both evaluation fits held out."""
        was, now = self._live.evaluation, self._new.evaluation
        if not (was and now and held_out_alike(self._live, self._new)):
            return block.take(slice(0))
        block = block.take(is_held_out(now.holdout, replace(block, rows=self._rows(block)[1])))
        if was.holdout.by == "cluster":
            return block.take(is_held_out(was.holdout, block))
        return block.take(was.holdout.unseen(self._live_features, self._rows(block)[0], block.positions))

    def _sample(self, block: Block) -> list[Floats]:
        """Returns the fields of a `PairedSample`."""
        (for_live, for_new), live = self._rows(block), self._live.model
        forecast = np.zeros(len(for_live), bool)
        for feature, values in zip(live.encoder.numbers, for_live.numbers.T, strict=True):
            if feature.kind == "date":
                forecast |= (values < feature.low) | (values > feature.high)
        block, old, fresh = self._per_exposure(block, live.predict(for_live), self._new.model.predict(for_new))
        return [block.target, old, fresh, np.ones(len(old)) if block.weights is None else block.weights, forecast]

    def _per_exposure(self, block: Block, old: Floats, fresh: Floats) -> tuple[Block, Floats, Floats]:
        """Converts the target and both predictions to the rates that a version with an exposure records."""
        if not self._live.record.recipe.exposure:
            return block, old, fresh
        exposure = np.asarray(self._live.exposure(self._rows(block)[0]))
        rates, weights = replace(block.rows, target=block.target / exposure), block.weights
        block = replace(block, rows=rates, weights=exposure if weights is None else weights * exposure)
        return block, old / exposure, fresh / exposure

    def _read_again(self) -> Iterator[Block]:
        """Yields the table's usable rows. They come in the dataset's order, so each takes its next keys and weights."""
        dataset, waiting = self._dataset, self._dataset.parts[0].load()
        read, parts = [*self._columns, *filter(None, [dataset.weight])], iter(dataset.parts[1:])
        for piece in read_rows(self._table, read, dataset.target):
            rows = _select(piece.rows, read, self._columns)
            assert rows.target is not None
            weights = piece.rows.numbers[:, -1] if dataset.weight else np.ones(len(rows))
            usable = np.flatnonzero(np.isfinite(rows.target) & (weights > 0))
            while len(waiting.rows) < len(usable) and (part := next(parts, None)):
                waiting = join([waiting, part.load()])
            usable = usable[: len(waiting.rows)]
            yield replace(waiting.take(slice(len(usable))), rows=rows.take(usable))
            waiting = waiting.take(slice(len(usable), None))


def _identity(column: Column) -> tuple[str, str]:
    return column.name, column.kind


def _select(rows: Rows, columns: Sequence[Column], wanted: Sequence[Column]) -> Rows:
    """Returns the `wanted` columns, in their order, of rows that hold `columns`."""
    numbers = {_identity(c): i for i, c in enumerate(c for c in columns if c.kind != "category")}
    labels = dict(zip((_identity(c) for c in columns if c.kind == "category"), rows.labels, strict=True))
    picked = [numbers[_identity(c)] for c in wanted if c.kind != "category"]
    return Rows(
        rows.numbers if picked == list(range(rows.numbers.shape[1])) else rows.numbers[:, picked],
        tuple(labels[_identity(c)] for c in wanted if c.kind == "category"),
        rows.target,
    )


def _losses(fit: Fit, block: Block, predicted: Floats) -> Floats:
    """Returns each row's weighted loss by the fit's own measure, up to a factor."""
    recipe, baseline, loss = fit.record.recipe, fit.record.metrics.baseline, loss_of(fit.record.recipe)
    if isinstance(loss, Family):
        values = loss.deviance(block.target, predicted)
    elif recipe.log_target:
        values = loss.value(np.log(block.target), np.log(np.maximum(predicted, np.finfo(float).tiny)))
    else:
        scale = (baseline and baseline.rmse) or abs(fit.constant) or 1.0
        values = loss.value(block.target / scale, predicted / scale)
    # Residuals that are mere rounding are all equally perfect, and a prediction that overflowed is merely very bad.
    values = np.maximum(np.fmin(values, 1e100), 1e-12 if isinstance(loss, Family) else 1e-6**loss.degree)
    return values if block.weights is None else values * block.weights
