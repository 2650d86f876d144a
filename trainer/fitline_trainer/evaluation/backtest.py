"""Scores a series on its future: fits the rows before each origin, and predicts the dates that follow it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.metrics import Errors
from fitline_models.model.families.by_name import loss_named
from fitline_models.model.families.loss import Sample
from fitline_models.model.holdout import Holdout
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Scores
from fitline_models.model.series import Rival, ScaledErrors, StepError
from fitline_models.model.version import Evaluation
from fitline_trainer.design.panel import Panel

_MOST_STEPS = 56  # A longer horizon's errors are recorded for several steps at a time.


@dataclass(frozen=True, eq=False)
class Backtest:
    """Holds the forecasts from each origin, as [origins, series, dates ahead], with NaN where a row is not scored."""

    panel: Panel
    recipe: Recipe
    models: Sequence[Model]  # Fitted to the dates before each of the panel's spans.
    linear: Floats  # The sums of their terms.

    @staticmethod
    def of(panel: Panel, models: Sequence[Model], recipe: Recipe) -> "Backtest":
        """Scores the series that had begun by each origin, since a forecast is never asked for the others."""
        linear = np.full((len(models), len(panel.actual), max(each.stop - each.start for each in panel.spans)), np.nan)
        for into, span, model in zip(linear, panel.spans, models, strict=True):
            into[:, : span.stop - span.start] = panel.take(dates=span).linear(model)
            if panel.present[begun := panel.present[:, : span.start].any(axis=1), span].any():
                into[~begun] = np.nan
        return Backtest(panel, recipe, models, linear)

    @cached_property
    def scored(self) -> Mask:
        return ~np.isnan(self.linear)

    def cut(self, cells: Floats) -> Floats:
        """Returns the scored ones among the panel's [series, dates]."""
        return np.where(self.scored, cells[:, self._columns].swapaxes(0, 1), np.nan)

    @cached_property
    def _columns(self) -> Ints:
        starts: Ints = np.array([span.start for span in self.panel.spans])
        return (starts[:, None] + np.arange(self.linear.shape[2])).clip(max=len(self.panel.dates) - 1)

    @cached_property
    def ahead(self) -> Floats:
        """Returns [origins, 1, dates ahead]: the steps past the last date that was fitted."""
        return (self.panel.steps[self._columns] - self.panel.steps[self._columns[:, :1] - 1])[:, None]

    @cached_property
    def actual(self) -> Floats:
        return self.cut(self.panel.actual)

    @cached_property
    def weights(self) -> Floats:
        return self.scored.astype(float) if self.panel.weights is None else np.nan_to_num(self.cut(self.panel.weights))

    @cached_property
    def predicted(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.array([model.link.prediction(each) for model, each in zip(self.models, self.linear, strict=True)])

    @property
    def evaluation(self) -> Evaluation:
        origin = float(self.panel.dates[self.panel.spans[-1].start - 1 :][:2].mean())
        return Evaluation(self.models[-1], Holdout("date", origin, date_index=self.panel.time_index.number), None)

    def _errors(self, predicted: Floats, origins: slice = slice(None)) -> Errors:
        scored = self.scored[origins]
        actual, guesses, weights = (each[origins][scored] for each in (self.actual, predicted, self.weights))
        return loss_named(self.recipe).errors(actual, guesses, weights)

    @cached_property
    def errors(self) -> Errors:
        return self._errors(self.predicted)

    @cached_property
    def baseline(self) -> Errors:
        """Returns the errors of one constant for all the series."""
        return self._errors(self._constants)

    def scores(self, others: Scores) -> Scores:
        """Returns the scores with those of the backtest filled in."""
        return replace(
            others,
            test=self.errors.metrics,
            baseline=self.baseline.metrics,
            latest=self._errors(self.predicted, slice(-1, None)).metrics,
            latest_baseline=self._errors(self._constants, slice(-1, None)).metrics,
            last_season=self._errors(self._rivals["last_season"]).metrics,
            scaled=self._scaled(),
        )

    @cached_property
    def _constants(self) -> Floats:
        panel, loss = self.panel, loss_named(self.recipe)
        constants = []
        for span in panel.spans:
            known = panel.present[:, : span.start]
            weights = None if panel.weights is None else panel.weights[:, : span.start][known]
            constants.append(loss.best_constant(Sample(panel.actual[:, : span.start][known], weights)))
        return np.broadcast_to(np.reshape(constants, (-1, 1, 1)), self.linear.shape)

    @cached_property
    def _rivals(self) -> dict[Rival, Floats]:
        """Returns the simple forecasts. Where a series lacks the row that one would repeat, the one before serves."""
        panel, season, lasts = self.panel, self.panel.series.season, self._columns[:, 0] - 1
        earlier = panel.steps[self._columns] - season * np.ceil(self.ahead[:, 0] / season)
        latest = np.maximum.accumulate(np.where(panel.present, np.arange(len(panel.dates), dtype=np.int32), 0), axis=1)
        means = np.array([masked_mean(panel.actual[:, : last + 1], axis=1) for last in lasts])[..., None]
        means = np.where(np.isnan(means), self._constants, means)

        def repeating(columns: Ints) -> Floats:
            values = panel.actual[np.arange(len(latest))[:, None], latest[:, columns].swapaxes(0, 1)]
            return np.where(np.isnan(values), means, values)

        seasonal = repeating((panel.steps.searchsorted(earlier, "right") - 1).clip(0))
        return {"last_season": seasonal, "last_value": repeating(lasts[:, None]), "mean": means}

    @cached_property
    def scales(self) -> Floats:
        """Returns [series, 1]: the mean absolute change in a season, over all of each series' rows. It is never 0."""
        scales = masked_mean(np.abs(self.panel.changes(self.panel.actual)), axis=1)[:, None]
        return np.where(scales > 0, scales, np.nan)

    def _by_series(self, predicted: Floats) -> Floats:
        """Returns each series' mean absolute scaled error (MASE), or NaN."""
        return masked_mean(np.abs(self.actual - predicted) / self.scales, axis=(0, 2), weights=self.weights)

    @cached_property
    def by_series(self) -> Floats:
        return self._by_series(self.predicted)

    @property
    def error(self) -> float:
        """Returns the mean of the series' MASE, or the MAE if no series ever changes."""
        return float(masked_mean(self.by_series)) if np.isfinite(self.by_series).any() else self.errors.mae

    def _scaled(self) -> ScaledErrors | None:
        if not (judged := int(np.isfinite(self.by_series).sum())):
            return None
        rivals = {name: self._by_series(each) for name, each in self._rivals.items()}
        means = {name: float(masked_mean(each)) for name, each in rivals.items()}
        best = min(means, key=means.__getitem__)
        scaled, count = np.abs(self.actual - self.predicted) / self.scales, self.linear.shape[2]
        bins = np.array_split(np.arange(count), min(count, _MOST_STEPS))
        by_step = {int(self.ahead[..., each].max()): float(masked_mean(scaled[..., each])) for each in bins}
        steps = tuple(StepError(step, error) for step, error in by_step.items() if np.isfinite(error))
        return ScaledErrors(self.error, steps, means, best, judged, int((self.by_series < rivals[best]).sum()))


def masked_mean(values: Floats, axis: int | tuple[int, ...] | None = None, weights: Floats | float = 1.0) -> Floats:
    """Returns the mean of the values that are not NaN, and NaN where there is none."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sum(values * weights, axis, where=known) / np.sum(known * weights, axis))
