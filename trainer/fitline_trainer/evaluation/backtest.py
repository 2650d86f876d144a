"""A series is judged on its future: fit the rows before each origin, and predict the stretch that follows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.metrics import Errors
from fitline_models.model.holdout import Holdout
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Evaluation
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.subset import Subset, total_of
from fitline_trainer.design.time_index import TimeIndex
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.validation.cross_validation import OutOfFold, cross_validate
from fitline_trainer.validation.splitters import rolling


@dataclass(frozen=True, eq=False)
class Stretch:
    """The rows after one origin, without their features."""

    dates: Floats
    members: Floats
    actual: Floats
    weights: Floats
    linear: Floats  # The sum of the terms, by the fit to the rows before the origin.

    @staticmethod
    def of(time_index: TimeIndex, model: Model | None, block: Block) -> "Stretch":
        rows, weights = block.rows, np.ones(len(block.rows)) if block.weights is None else block.weights
        linear = model.sum_of_terms(rows) if model else block.target
        return Stretch(time_index.dates(rows), time_index.members(rows), block.target, weights, linear)

    @staticmethod
    def joined(parts: Sequence["Stretch"]) -> "Stretch":
        return Stretch(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    def continuing(self, before: "Stretch") -> "Stretch":
        """Without the series that had not begun, unless that is all: a forecast is never asked for those."""
        own, earlier = _numbered(self, before)
        begun = np.isin(own, earlier)
        return Stretch(*(each[begun] for each in vars(self).values())) if begun.any() else self


def _numbered(first: Stretch, second: Stretch) -> list[Ints]:
    """For the rows of each, a number that tells their series."""
    members = np.unique(np.vstack([first.members, second.members]), axis=0, return_inverse=True)[1].ravel()
    return np.split(members, [len(first.dates)])


@dataclass(frozen=True, eq=False)
class Origin:
    evaluation: Evaluation
    stretch: Stretch
    ahead: Floats  # Each row's steps past the last date that was fitted.
    predicted: Floats
    errors: Errors
    baseline: Errors  # Of a constant guess.
    last_season: Errors


@dataclass(frozen=True)
class Backtest:
    origins: tuple[Origin, ...]

    @property
    def evaluation(self) -> Evaluation:
        return self.origins[-1].evaluation

    @property
    def errors(self) -> Errors:
        return total_of(each.errors for each in self.origins)

    @property
    def baseline(self) -> Errors:
        return total_of(each.baseline for each in self.origins)

    @property
    def last_season(self) -> Errors:
        return total_of(each.last_season for each in self.origins)


def backtest(dataset: Dataset, everything: Subset, time_index: TimeIndex, spec: ModelSpec, recipe: Recipe) -> Backtest:
    folds = cross_validate(dataset, everything, rolling(time_index), spec, recipe)
    return Backtest(tuple(_origin(fold, time_index) for fold in folds))


def _origin(fold: OutOfFold, time_index: TimeIndex) -> Origin:
    start = time_index.origins[fold.split.fold - 1]
    series, model, constant = time_index.series, fold.model, fold.constant
    last = getattr(fold.columns.features[time_index.date], "high", start)
    since = last - 2 * (series.season + 1) * series.frequency.days
    before = stretch_of(fold.split.train, time_index, None, since, start)
    stretch = stretch_of(fold.split.test, time_index, model, start, np.inf).continuing(before)
    ahead = np.round(series.frequency.steps(stretch.dates) - series.frequency.steps(np.array([last])))
    with np.errstate(over="ignore"):
        predicted = model.link.prediction(stretch.linear)
    guesses = predicted, constant, _last_season(time_index, before, stretch, ahead, constant)
    errors, baseline, last_season = (Errors.of(stretch.actual, each, stretch.weights) for each in guesses)
    evaluation = Evaluation(model, Holdout("date", start, date_index=time_index.number), None)
    return Origin(evaluation, stretch, ahead, predicted, errors, baseline, last_season)


def stretch_of(rows: Subset, time_index: TimeIndex, model: Model | None, start: float, end: float) -> Stretch:
    some = rows.where(partial(_between, time_index, start, end), 0)
    return Stretch.joined(some.total(partial(_listed, time_index, model)))


def _listed(time_index: TimeIndex, model: Model | None, block: Block) -> list[Stretch]:
    return [Stretch.of(time_index, model, block)]


def _between(time_index: TimeIndex, start: float, end: float, block: Block) -> Mask:
    dates = time_index.dates(block.rows)
    return (dates > start) & (dates < end)


def _last_season(time_index: TimeIndex, before: Stretch, after: Stretch, ahead: Floats, otherwise: float) -> Floats:
    """Each series' value a whole number of seasons earlier, or across a gap the one before that."""
    season, steps = time_index.series.season, time_index.series.frequency.steps
    wanted = steps(after.dates) - season * np.ceil(ahead / season) + 0.25
    known, asked = _numbered(before, after)
    order = np.argsort(keys := known + 1j * steps(before.dates))  # By member, and then by date.
    found = order[np.maximum(keys[order].searchsorted(asked + 1j * wanted) - 1, 0)]
    return np.where(known[found] == asked, before.actual[found], otherwise)
