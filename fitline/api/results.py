"""Defines what the Python functions return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from fitline_models.core.errors import Fault
from fitline_models.core.metrics import Metrics, Tenth
from fitline_models.inference.prediction import Prediction

if TYPE_CHECKING:
    import polars as pl


class FitlineWarning(UserWarning):
    """Warns of a prediction that deserves doubt, or of a version that the gate held back."""


class Predictions(list[float]):
    """Lists one number a row, or None for a skipped one. `/predict`'s other keys are attributes, or None."""

    def __init__(self, prediction: Prediction, frame: Callable[[], "pl.DataFrame"], index: Any = None) -> None:
        self._frame, self._index = frame, index
        answer = prediction.document()
        super().__init__(cast(list[float], answer.predictions))
        self.model, self.version, self.warnings = answer.model, answer.version, answer.warnings
        self.ids, self.errors = prediction.sent_ids, answer.errors
        self.lower, self.upper, self.interval_method = answer.lower, answer.upper, answer.interval_method
        self.base, self.contributions = answer.base, answer.contributions
        self.dates: list[str] | None = None  # Of a forecast's rows, as ISO text,
        self.series: dict[str, list[Any]] | None = None  # and by column, which of the table's series each belongs to.

    def to_polars(self) -> "pl.DataFrame":
        """Returns the columns that `fitline predict` or `forecast` would write: the inputs, and then the results."""
        return self._frame()

    def to_pandas(self) -> Any:
        """Returns the same as a pandas frame, with the index of the frame that was predicted."""
        import pandas as pd

        def converted(column: "pl.Series") -> Any:  # Polars' own conversion needs pyarrow.
            values, zone = pd.Series(column.to_numpy()), getattr(column.dtype, "time_zone", None)
            return values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values

        frame = pd.DataFrame({column.name: converted(column) for column in self._frame()})
        return frame if self._index is None else frame.set_axis(self._index)


@dataclass(frozen=True)
class Scored:
    """Holds what `/score` answers."""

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
