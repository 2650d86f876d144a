"""Defines the options of a prediction, its results, and the documents that report them."""

from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.documents import Document
from fitline_models.core.errors import Fault, InputError, InvalidValuesError
from fitline_models.core.metrics import Errors, Metrics, Tenth, finite
from fitline_models.core.rows import Id, canonical_id
from fitline_models.inference.notices import Notice, merged
from fitline_models.model.version import Version

OrAverage = Literal["error", "average"]
OrSkip = Literal["error", "skip"]


@dataclass(frozen=True, slots=True)
class PredictOptions:
    """Says what the caller wants besides the predictions, and how rows with a problem are handled."""

    interval: float | None = None  # Between 0 and 1.
    explain: bool = False
    unknown: OrAverage = "error"  # A category that training never saw.
    on_error: OrSkip = "error"  # A row that is refused.
    missing: OrAverage = "error"  # A blank in a feature that had none in training.


class PredictAnswer(Document):
    """Each list has an entry for every row, which is null for a row that was skipped; `errors` then says why.

    `ids` needs a version trained with an id, `lower` and `upper` an `interval`, and `contributions` `explain`.
    """

    model: str
    version: int
    predictions: list[float | None]
    warnings: list[str]
    ids: list[Id] | None = None
    errors: list[Fault] | None = None
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    interval_method: str | None = None
    base: float | None = None
    contributions: list[dict[str, float] | None] | None = None


class ScoreAnswer(Document):
    """Reports a score. `baseline` scores training's best constant, and `bias` is the mean of prediction less target.

    `coverage` is the share of targets inside their interval, if one was asked for. A family has `tenths`.
    """

    model: str
    version: int
    rows: int
    metrics: Metrics
    baseline: Metrics
    bias: float | None
    warnings: list[str]
    coverage: float | None = None
    errors: list[Fault] | None = None
    tenths: tuple[Tenth, ...] | None = None


@dataclass(slots=True, eq=False)  # Not frozen, which would triple the cost of making one for each request.
class Prediction:
    """Holds the results for some rows. Those of a refused row are NaN."""

    version: Version
    predictions: Floats
    notices: list[Notice]
    codes: list[Ints]  # Of each category, as the model read them.
    bounds: tuple[Floats, Floats] | None = None
    explanation: tuple[float, Floats] | None = None  # The base, and [rows, `Encoder.parts`] contributions.
    sent_ids: list[Id] | None = None
    errors: list[Fault] | None = None  # If refused rows are skipped: at least one for each, in their order.
    skipped: int = 0

    def id_columns(self) -> dict[str, list[str | None]]:
        """Returns the ids as text, by column."""
        if self.sent_ids is None:
            return {}
        rows = [each if isinstance(each, tuple) else (each,) for each in self.sent_ids]
        names = self.version.fit.record.id_columns
        return {name: [canonical_id(row[at]) for row in rows] for at, name in enumerate(names)}

    @property
    def refused(self) -> Mask | None:
        return np.isnan(self.predictions) if self.skipped else None

    def document(self) -> PredictAnswer:
        """Returns what `/predict` answers."""
        version, warnings = self.version, list(map(str, self.notices))
        answer = PredictAnswer(version.name, version.number, self._listed(self.predictions.tolist()), warnings)
        answer.errors = self.errors
        if self.sent_ids is not None:
            answer.ids = list(map(_as_sent, self.sent_ids))
        if self.bounds:
            answer.lower, answer.upper = (self._listed(each.tolist()) for each in self.bounds)
            answer.interval_method = version.fit.uncertainty.method
        if self.explanation:
            names, (answer.base, parts) = version.fit.model.encoder.parts, self.explanation
            answer.contributions = self._listed([dict(zip(names, row, strict=True)) for row in parts.tolist()])
        return answer

    def _listed(self, results: list[Any]) -> list[Any]:
        for fault in self.errors or ():
            results[cast(int, fault.row)] = None
        return results


@dataclass(frozen=True)
class Score:
    """Holds the errors of some rows. Adding the scores of two blocks gives the score of both."""

    version: Version
    errors: Errors
    baseline_errors: Errors
    notices: list[Notice]
    covered: int | None = None  # The rows inside their interval, if one was asked for.
    faults: list[Fault] | None = None  # As `Prediction.errors`.
    skipped: int = 0

    def __add__(self, later: "Score") -> "Score":
        return Score(
            self.version,
            self.errors + later.errors,
            self.baseline_errors + later.baseline_errors,
            merged(self.notices + later.notices),
            None if self.covered is None else self.covered + (later.covered or 0),
            None if self.faults is None else self.faults + (later.faults or []),
            self.skipped + later.skipped,
        )

    def document(self) -> ScoreAnswer:
        """Returns what `/score` answers, or raises if there was no row to score."""
        if not self.errors.rows:
            if self.faults:
                raise InvalidValuesError(self.faults, f"No row is left to score. The first fault: {self.faults[0]}")
            raise InputError("There is no row with a target to score.")
        return ScoreAnswer(
            model=self.version.name,
            version=self.version.number,
            rows=self.errors.rows,
            metrics=self.errors.metrics,
            baseline=self.baseline_errors.metrics,
            bias=finite(self.errors.bias),
            warnings=list(map(str, self.notices)),
            coverage=None if self.covered is None else self.covered / self.errors.rows,
            errors=self.faults,
            tenths=self.errors.tenths,
        )


def _as_sent(value: Any) -> Any:
    """Returns an id as it was sent, or as text if it is an integer too long for JSON's libraries."""
    if type(value) is tuple:
        return tuple(map(_as_sent, value))
    return str(value) if type(value) is int and not -(2**63) <= value < 2**64 else value
