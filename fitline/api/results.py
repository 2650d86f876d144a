"""What the Python functions answer."""

from dataclasses import dataclass
from typing import Any, cast

from fitline_models.core.errors import Fault
from fitline_models.core.metrics import Metrics, Tenth
from fitline_models.inference.prediction import Prediction


class FitlineWarning(UserWarning):
    """A prediction that deserves doubt, or a version that the gate held back."""


class Predictions(list[float]):
    """One number a row, or None for a skipped one. The other keys of `/predict` are attributes, or None if absent."""

    def __init__(self, prediction: Prediction) -> None:
        answer = prediction.document()
        super().__init__(cast(list[float], answer.predictions))
        self.model, self.version, self.warnings = answer.model, answer.version, answer.warnings
        self.ids, self.errors = prediction.sent_ids, answer.errors
        self.lower, self.upper, self.interval_method = answer.lower, answer.upper, answer.interval_method
        self.base, self.contributions = answer.base, answer.contributions
        self.dates: list[str] | None = None  # Of a forecast's rows, as ISO text,
        self.series: dict[str, list[Any]] | None = None  # and by column, which of the table's series each belongs to.


@dataclass(frozen=True)
class Scored:
    """What `/score` answers."""

    model: str
    version: int
    rows: int
    metrics: Metrics
    baseline: Metrics
    bias: float | None  # The mean of prediction minus target.
    warnings: list[str]
    coverage: float | None = None
    errors: list[Fault] | None = None
    tenths: tuple[Tenth, ...] | None = None
