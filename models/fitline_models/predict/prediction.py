"""The one prediction path. Every command, route and protocol ends here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.errors import Fault, InputError, InvalidValuesError
from fitline_models.metrics import Errors, Metrics
from fitline_models.predict.explanation import Explainer
from fitline_models.predict.screening import Notice, Screen
from fitline_models.rows import Rows
from fitline_models.version.version import Version


@dataclass(frozen=True, slots=True)
class PredictOptions:
    """What the caller wants besides the predictions."""

    interval: float | None = None  # Between 0 and 1.
    explain: bool = False
    unknown: Literal["error", "average"] = "error"


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    version: Version
    predictions: Floats
    notices: list[Notice]
    codes: list[Ints]  # Of each category, as the model read them.
    bounds: tuple[Floats, Floats] | None = None
    explanation: tuple[float, Floats] | None = None  # The base, and [rows, `Encoder.parts`] contributions.

    def document(self) -> dict[str, Any]:
        """What `/predict` answers. Arrays stay arrays, for orjson."""
        document: dict[str, Any] = {
            "model": self.version.name,
            "version": self.version.number,
            "predictions": self.predictions,
            "warnings": [str(notice) for notice in self.notices],
        }
        if self.bounds:
            document["lower"], document["upper"] = self.bounds
            document["interval_method"] = self.version.fit.uncertainty.method
        if self.explanation:
            names = self.version.fit.model.encoder.parts
            document["base"], parts = self.explanation
            document["contributions"] = [dict(zip(names, row, strict=True)) for row in parts.tolist()]
        return document


@dataclass(frozen=True)
class Score:
    """Adding the scores of two blocks of rows gives the score of both."""

    version: Version
    errors: Errors
    baseline_errors: Errors

    def __add__(self, other: "Score") -> "Score":
        return Score(self.version, self.errors + other.errors, self.baseline_errors + other.baseline_errors)

    def document(self) -> dict[str, str | int | Metrics]:
        """What `/score` answers."""
        if not self.errors.rows:
            raise InputError("There is no row with a target to score.")
        return {
            "model": self.version.name,
            "version": self.version.number,
            "rows": self.errors.rows,
            "metrics": self.errors.metrics,
            "baseline": self.baseline_errors.metrics,
        }


class Predictor:
    """A version made ready to answer. It never changes, so threads may share it."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self.model = version.fit.model
        self._screen = Screen(self.model.encoder)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model)

    def predict(self, rows: Rows, asked: PredictOptions = PredictOptions()) -> Prediction:
        """Raises `InvalidValuesError` for rows that this version does not accept."""
        model, bounds, explanation = self.model, None, None
        with np.errstate(over="ignore", invalid="ignore"):
            scaled, codes, notices = self._screen.admit(rows, any_label=asked.unknown == "average")
            linear = model.linear(scaled, codes)
            predictions = model.in_target_units(linear)
            results = [predictions]
            if asked.interval is not None:
                below, above = self.version.fit.uncertainty.offsets(asked.interval, model.encoder, scaled, codes)
                bounds = model.link.bound(linear + below), model.link.bound(linear + above)
                results += bounds
            if asked.explain:
                explanation = self._explainer.base, self._explainer.contributions(scaled, codes)
                results.append(explanation[1].sum(axis=1))
        for result in results:
            if not np.isfinite(result).all():
                raise InvalidValuesError(self._overflows(result, scaled))
        return Prediction(self.version, predictions, notices, codes, bounds, explanation)

    def score(self, rows: Rows, asked: PredictOptions = PredictOptions()) -> Score:
        """Scores the rows that have a target, beside the constant that training would have guessed."""
        assert rows.target is not None
        predictions = self.predict(rows, PredictOptions(unknown=asked.unknown)).predictions
        known = ~np.isnan(rows.target)
        actual = rows.target[known]
        return Score(self.version, Errors.of(actual, predictions[known]), Errors.of(actual, self.version.fit.constant))

    def _overflows(self, result: Floats, scaled: Floats) -> Iterator[Fault]:
        for row in np.flatnonzero(~np.isfinite(result)):
            feature = self.model.encoder.numbers[np.abs(scaled[row, : len(self.model.encoder.numbers)]).argmax()]
            yield Fault(int(row), feature.name, "The value is so large that the prediction overflows.")
