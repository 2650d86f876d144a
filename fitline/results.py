"""What the Python functions answer."""

from dataclasses import dataclass

from fitline_models.metrics import Metrics
from fitline_models.predict.prediction import Prediction


class FitlineWarning(UserWarning):
    """A prediction that deserves doubt, or a version that the gate held back."""


class Predictions(list[float]):
    """One number a row. The other keys of `/predict` are attributes, and None unless they were asked for."""

    def __init__(self, prediction: Prediction) -> None:
        super().__init__(prediction.predictions.tolist())
        answer, bounds = prediction.document(), prediction.bounds
        self.model: str = answer["model"]
        self.version: int = answer["version"]
        self.warnings: list[str] = answer["warnings"]
        self.lower: list[float] | None = bounds[0].tolist() if bounds else None
        self.upper: list[float] | None = bounds[1].tolist() if bounds else None
        self.interval_method: str | None = answer.get("interval_method")
        self.base: float | None = answer.get("base")
        self.contributions: list[dict[str, float]] | None = answer.get("contributions")


@dataclass(frozen=True)
class Scored:
    """What `/score` answers."""

    model: str
    version: int
    rows: int
    metrics: Metrics
    baseline: Metrics
