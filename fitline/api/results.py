"""What the Python functions answer."""

from dataclasses import dataclass
from typing import Any

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import Fault
from fitline_models.core.metrics import Metrics
from fitline_models.core.rows import Id
from fitline_models.inference.prediction import Prediction


class FitlineWarning(UserWarning):
    """A prediction that deserves doubt, or a version that the gate held back."""


class Predictions(list[float]):
    """One number a row, or None for a skipped one. The other keys of `/predict` are attributes, or None if absent."""

    def __init__(self, prediction: Prediction) -> None:
        def listed(values: Floats) -> list[Any]:
            numbers = values.tolist()
            for fault in prediction.errors or ():
                numbers[fault.row] = None
            return numbers  # type: ignore[no-any-return]

        super().__init__(listed(prediction.predictions))
        answer, bounds = prediction.document(), prediction.bounds
        self.model: str = answer["model"]
        self.version: int = answer["version"]
        self.warnings: list[str] = answer["warnings"]
        self.ids: list[Id] | None = prediction.sent_ids
        self.errors: list[Fault] | None = prediction.errors
        self.lower: list[float] | None = listed(bounds[0]) if bounds else None
        self.upper: list[float] | None = listed(bounds[1]) if bounds else None
        self.interval_method: str | None = answer.get("interval_method")
        self.base: float | None = answer.get("base")
        self.contributions: list[dict[str, float]] | None = answer.get("contributions")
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
