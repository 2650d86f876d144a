"""Predicts and scores rows. Every command, route and protocol ends here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.errors import Fault
from fitline_models.core.rows import Refusal, Refusals, Rows
from fitline_models.inference.answers import Prediction, PredictOptions, Score
from fitline_models.inference.explanation import Explainer
from fitline_models.inference.ids import IdColumns
from fitline_models.inference.notices import RowWarning
from fitline_models.inference.plausibility import Plausibility
from fitline_models.inference.screening import RowProblem, Screen
from fitline_models.model.families.by_name import family_of, loss_named
from fitline_models.model.intervals.encoded import Encoded
from fitline_models.model.intervals.methods import ends
from fitline_models.model.terms.features import Column
from fitline_models.model.version import Fit, Version

if TYPE_CHECKING:
    from fitline_models.inference.records.reader import RecordReader

__all__ = ["PredictOptions", "Prediction", "Predictor", "Score"]


class Predictor:
    """Predicts with one version. It never changes, so threads may share it."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self.model = version.fit.model
        self.ids = IdColumns(version.fit)
        self._plausibility = Plausibility(version.fit)
        support, weight = version.fit.support, version.fit.record.recipe.weight
        self.weight = support.weight if support else Column(weight) if weight else None
        self._has_exposure = bool(version.fit.record.recipe.exposure)
        self._screen = Screen(self.model, version.fit.record.series, version.fit.timeline, self._has_exposure)

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the readers, whose compiled decoders cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name not in ("reader", "scoring_reader")}

    @cached_property
    def optional_columns(self) -> tuple[str, ...]:
        """Returns the columns that a row may bring beside its features."""
        return (*self.ids.extra, self.weight.name) if self.weight else self.ids.extra

    @cached_property
    def reader(self) -> "RecordReader":
        """Returns the reader of records. It leaves their faults for `predict` to report."""
        return self._reader(None)

    @cached_property
    def scoring_reader(self) -> "RecordReader":
        return self._reader(self.version.fit.record.target)

    def _reader(self, target: Column | None) -> "RecordReader":
        from fitline_models.inference.records.reader import RecordReader  # marshmallow is slow to import.

        return RecordReader(
            self.model.features, target, id=() if target else self.ids.extra, weight=self.weight, lenient=True
        )

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model)

    @np.errstate(all="ignore")
    def predict(self, rows: Rows, asked: PredictOptions = PredictOptions()) -> Prediction:  # noqa: B008
        """Raises `InvalidValuesError` for rows that this version does not accept, unless they are to be skipped."""
        model, bounds, explanation = self.model, None, None
        codes, found = self._screen.check(rows, asked.unknown == "average", asked.missing == "average")
        scaled = model.encoder.scaled(rows.numbers)
        encoded = Encoded(model, rows.numbers, scaled, codes, model.linear(scaled, codes))
        predictions = model.link.prediction(encoded.linear)
        gaps = self._plausibility.gaps_of(encoded)
        results: list[Floats] = []  # Those that may have overflowed.
        rates = predictions / self.version.fit.exposure(rows) if self._has_exposure else predictions
        if not self._plausibility.is_usual(rates):
            found += self._plausibility.unusual(rates)
            results.append(predictions)
        if gaps is not None:
            found += self._plausibility.undetermined(gaps)
        if asked.interval is not None:
            bounds = _bounds(self.version.fit, asked.interval, encoded, rows.weights, gaps)
            found += _unusable_weights(self.version.fit, rows.weights)
            results += bounds
        if asked.explain:
            explanation = self._explainer.base, self._explainer.contributions(scaled, codes)
            results.append(explanation[1].sum(axis=1))
        if results and not (finite := np.isfinite(results).all(axis=0)).all():
            found += self._overflows(np.flatnonzero(~finite), scaled, found)
        errors: list[Fault] | None = [] if asked.on_error == "skip" else None
        prediction = Prediction(self.version, predictions, [], codes, bounds, explanation, self.ids.sent(rows), errors)
        return _reported(prediction, found) if found else prediction

    def score(self, rows: Rows, asked: PredictOptions = PredictOptions()) -> Score:  # noqa: B008
        """Scores the rows that have a target, beside training's constant, weighted and per exposure as in training."""
        assert rows.target is not None
        fit, loss = self.version.fit, loss_named(self.version.fit.record.recipe)
        refusals = (*rows.refusals, *self._unscorable(rows.target, rows.weights))
        answer = self.predict(replace(rows, refusals=refusals), replace(asked, explain=False))
        weights = np.full(len(rows), fit.support.mean_weight if fit.support else 1.0)
        if self.weight and rows.weights is not None and not (blank := np.isnan(rows.weights)).all():
            weights[~blank] = rows.weights[~blank]
            if blank.any():
                problem = "blank, so the row counts with training's mean weight."
                answer.notices.append(RowWarning(np.flatnonzero(blank), self.weight.name, problem).notice)
        known = ~(np.isnan(rows.target) | np.isnan(answer.predictions)) & (weights > 0)
        actual, covered = rows.target[known], None
        if answer.bounds:
            covered = int(((answer.bounds[0][known] <= actual) & (actual <= answer.bounds[1][known])).sum())
        exposure = np.broadcast_to(fit.exposure(rows), len(rows))[known]
        errors, baseline = (
            loss.errors(actual / exposure, predicted, weights[known] * exposure)
            for predicted in (answer.predictions[known] / exposure, fit.constant)
        )
        return Score(self.version, errors, baseline, answer.notices, covered, answer.errors, answer.skipped)

    def _unscorable(self, target: Floats, weights: Floats | None) -> Iterator[Refusal]:
        record = self.version.fit.record
        if (family := family_of(record.recipe)) and (wrong := family.outside(target) & np.isfinite(target)).any():
            yield Refusal(np.flatnonzero(wrong), record.target.name, f"This model is for {family.domain}.")
        if self.weight and weights is not None and (wrong := np.isinf(weights) | (weights < 0)).any():
            yield Refusal(np.flatnonzero(wrong), self.weight.name, "A weight must be a number, 0 or more.")

    def _overflows(self, rows: Ints, scaled: Floats, found: Sequence[RowProblem]) -> list[Refusal]:
        """Blames the most extreme number of each row that is not refused already."""
        for each in found:
            rows = np.setdiff1d(rows, each.rows) if isinstance(each, Refusal) else rows
        numbers = self.model.encoder.numbers
        blamed = np.abs(scaled[rows, : len(numbers)]).argmax(axis=1) if len(rows) else rows
        message = "The value is so large that the prediction overflows."
        return [Refusal(rows[blamed == at], numbers[at].name, message) for at in np.unique(blamed)]


def interval_bounds(fit: Fit, level: float, numbers: Floats, codes: Sequence[Ints]) -> tuple[Floats, Floats]:
    """Returns the lower and upper bounds of rows that need no screening.

    Raises `InvalidValuesError` if the version has no interval at that level.
    """
    rows = Encoded.of(fit.model, numbers, codes)
    return _bounds(fit, level, rows, None, Plausibility(fit).gaps_of(rows))


def _bounds(fit: Fit, level: float, rows: Encoded, weights: Floats | None, gaps: Mask | None) -> tuple[Floats, Floats]:
    """Returns the lower and upper bounds. A row in the design's null space gets the target's whole range more."""
    exposure = fit.exposure(Rows(rows.numbers)) if fit.record.recipe.exposure else None
    if exposure is not None:  # The intervals were calibrated on rates, weighted by the exposure.
        rows = replace(rows, linear=rows.linear - np.log(exposure))
    if support := None if fit.record.recipe.errors == "classical" else fit.support:
        size = 1.0 if exposure is None else exposure / rows.model.encoder.means[-1]
        relative = 1.0 if weights is None else np.where(_is_usable(weights), weights / support.mean_weight, 1.0)
        rows = replace(rows, weights=size * relative)
    lower, upper = ends(fit.uncertainty, level, rows, never_negative=support is not None and support.low >= 0)
    if support and gaps is not None:
        unknown, width = gaps.any(axis=1), support.high - support.low
        lower[unknown] = np.maximum(lower[unknown] - width, 0.0 if support.low >= 0 else -np.inf)
        upper[unknown] += width
    return (lower, upper) if exposure is None else (lower * exposure, upper * exposure)


def _unusable_weights(fit: Fit, weights: Floats | None) -> Iterator[RowWarning]:
    if weights is not None and fit.support and fit.support.weight and fit.record.recipe.errors != "classical":
        problem = "not a number above 0, so the interval is that of the mean weight."
        if len(rows := np.flatnonzero(~(_is_usable(weights) | np.isnan(weights)))):
            yield RowWarning(rows, fit.support.weight.name, problem)


def _is_usable(weights: Floats) -> Mask:
    return np.isfinite(weights) & (weights > 0)


def _reported(prediction: Prediction, found: Sequence[RowProblem]) -> Prediction:
    """Raises for the refused rows or blanks them out, and warns of the others."""
    doubts = [each for each in found if isinstance(each, RowWarning)]
    if len(doubts) < len(found):
        refusals = Refusals((each for each in found if isinstance(each, Refusal)), len(prediction.predictions))
        if prediction.errors is None:
            raise refusals.error(can_skip=True)
        contributions = prediction.explanation[1:] if prediction.explanation else ()
        for results in (prediction.predictions, *(prediction.bounds or ()), *contributions):
            results[refusals.refused] = np.nan
        prediction = replace(prediction, errors=refusals.by_row(), skipped=int(refusals.refused.sum()))
        doubts = [replace(each, rows=each.rows[~refusals.refused[each.rows]]) for each in doubts]
    prediction.notices.extend(each.notice for each in doubts if len(each.rows))
    return prediction
