"""Defines the Python interface: `train`, `retrain`, `load`, and the model and predictions that they give."""

import io
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

import numpy as np

from fitline.client import Location, connect
from fitline.client.inputs import TrainingRequest, predict_options, table_for
from fitline_models.core.documents import as_json
from fitline_models.core.errors import InputError
from fitline_models.inference.answers import OrAverage, OrSkip, Prediction, PredictOptions, ScoreAnswer
from fitline_models.inference.forecast import Forecast, Scope, forecast
from fitline_models.inference.prediction import Predictor
from fitline_models.io.output.form import Form
from fitline_models.io.sources.source import Source, with_query
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.record import Finding, Scores
from fitline_models.model.series import Key
from fitline_models.model.version import Step
from fitline_models.registry.job import Promotion
from fitline_models.registry.store.documents import version_document
from fitline_models.registry.store.snapshot import Snapshot
from fitline_models.reporting import wording
from fitline_models.reporting.equation import equation
from fitline_models.reporting.shapes import choices
from fitline_models.reporting.verdict import verdict
from fitline_models.reporting.wording import step_line
from fitline_trainer.progress import Progress

if TYPE_CHECKING:
    import polars as pl

Records: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[Sequence[Any]]
Scored = ScoreAnswer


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


class StoredModel:
    """Holds one version, as it stood when it was loaded or trained. It never changes, so threads may share it."""

    def __init__(self, snapshot: Snapshot) -> None:
        version, record = snapshot.version, snapshot.version.fit.record
        self.name: str = version.name
        self.version: int = version.number
        self.live: bool = snapshot.live
        self.held: str | None = snapshot.held  # Why the gate kept it from going live.
        self.target: str = record.target.name
        self.features: list[str] = [feature.name for feature in record.features]
        self.intercept: float = record.intercept
        self.coefficients: dict[str, float] = dict(record.coefficients)
        self.metrics: Scores = record.metrics
        self.findings: tuple[Finding, ...] = record.findings
        self._version = version
        self._predictor = Predictor(version)

    @property
    def record(self) -> dict[str, Any]:
        """Returns the version record, as `fitline train --json` prints it."""
        return dict(as_json(version_document(self._version, self.live, self.held)))

    def predict(
        self,
        rows: Records | Source,
        *,
        columns: Sequence[str] | None = None,
        query: str | None = None,
        interval: float | None = None,
        explain: bool = False,
        unknown: OrAverage = "error",
        on_error: OrSkip = "error",
        missing: OrAverage = "error",
    ) -> Predictions:
        """Predicts dictionaries, lists beside `columns`, a frame, a path, or a database's address with `query`."""
        asked = predict_options(interval, explain, unknown, on_error, missing)
        sources = with_query([cast(Source, rows)], query)
        if not _is_table(rows):
            records = _records(rows)
            prediction = self._predictor.predict(self._predictor.reader.read(records, _header(columns)), asked)
            kept = list(map(copy, records))  # The caller may reuse them.
            predictions = Predictions(prediction, partial(_records_frame, kept, columns, prediction))
        else:
            from fitline_models.inference.table_prediction import predict_table

            with ExitStack() as files:
                table = files.enter_context(table_for(self._version, sources, {}))
                prediction = predict_table(self._predictor, table, asked)
                index = getattr(rows, "index", None) if hasattr(rows, "iloc") and not table.index else None
                predictions = Predictions(prediction, partial(_table_frame, table, asked, prediction), index)
                weakref.finalize(predictions, files.pop_all().close)  # A query's rows wait in temporary files.
        _warn(predictions.warnings)
        return predictions

    def forecast(
        self,
        periods: int,
        *,
        interval: float | None = None,
        explain: bool = False,
        where: Mapping[str, Key | Sequence[Key]] | None = None,
        total_by: str | Sequence[str] | None = None,
    ) -> Predictions:
        """Forecasts the next dates of each series in turn. The answer has their `dates` and `series`.

        `where` picks series by their keys. `total_by` adds up those that share these keys, or all if it is empty.
        """
        scope = Scope(periods, where or {}, [total_by] if isinstance(total_by, str) else total_by)
        ahead = forecast(self._predictor, scope, predict_options(interval, explain))
        predictions = Predictions(ahead.prediction, partial(_forecast_frame, ahead))
        predictions.dates, predictions.series = ahead.dates, ahead.series
        _warn(predictions.warnings)
        return predictions

    def score(
        self,
        rows: Records | Source,
        *,
        columns: Sequence[str] | None = None,
        query: str | None = None,
        interval: float | None = None,
        unknown: OrAverage = "error",
        on_error: OrSkip = "error",
        missing: OrAverage = "error",
    ) -> Scored:
        """Measures the errors on rows that hold the target, given in any form that `predict` takes."""
        asked = predict_options(interval, False, unknown, on_error, missing)
        sources = with_query([cast(Source, rows)], query)
        if not _is_table(rows):
            score = self._predictor.score(self._predictor.scoring_reader.read(_records(rows), _header(columns)), asked)
        else:
            from fitline_models.inference.table_prediction import score_table

            with table_for(self._version, sources, {}, scoring=True) as table:
                score = score_table(self._predictor, table, asked)
        scored = score.document()
        _warn(scored.warnings)
        return scored

    def effects(self) -> "pl.DataFrame":
        """Returns each level's, knot's and pair's effect: the table that `fitline export --format csv` writes."""
        from fitline_models.export.effects import effects_frame

        return effects_frame(self._version.fit)

    def __repr__(self) -> str:
        short = wording.printable(equation(self._version.fit, most=4))
        return f"<StoredModel {self.name}:{self.version}, {'live' if self.live else 'not live'}: {short}>"

    def _repr_html_(self) -> str:
        """Shows the verdict in a notebook, and then the report, in a frame that can reach nothing outside itself."""
        from fitline_service.console.pages import report

        title, sentence = escape(f"{self.name}:{self.version}"), escape(wording.printable(verdict(self._version.fit)))
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        return (
            f'<p><strong>{title}</strong> {sentence}</p><iframe title="The report on {title}" style="{style}" '
            f'sandbox="allow-scripts" srcdoc="{escape(report(self._version))}"></iframe>'
        )

    def __str__(self) -> str:
        fit = self._version.fit
        lines = [f"{self.name}:{self.version}", verdict(fit), *filter(None, [choices(fit)]), equation(fit)]
        return "\n".join(map(wording.printable, lines + [finding.message for finding in self.findings]))


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, FitlineWarning, stacklevel=3)


def _records(rows: Any) -> Any:
    """Returns a sequence of rows, given that, an iterator of rows, or one row."""
    if _is_series(rows):
        rows = rows.to_dict()
    return [rows] if isinstance(rows, Mapping) else list(rows) if isinstance(rows, Iterator) else rows


def _header(columns: Sequence[str] | None) -> list[str] | None:
    return None if columns is None else list(columns)


def _forecast_frame(ahead: Forecast) -> "pl.DataFrame":
    from fitline_models.inference.table_prediction import forecast_table

    return forecast_table(ahead)


def _records_frame(records: list[Any], columns: Sequence[str] | None, prediction: Prediction) -> "pl.DataFrame":
    from fitline_models.inference.table_prediction import with_results
    from fitline_models.io.tables.columns import column_of

    if columns is not None:
        records = [dict(zip(columns, row, strict=False)) if np.iterable(row) else {} for row in records]
    rows = [row if isinstance(row, Mapping) else {} for row in records]  # A skipped row may be anything.
    cells = {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)}
    plain = {key: [each.item() if isinstance(each, np.generic) else each for each in cells[key]] for key in cells}
    return with_results({str(key): column_of(values) for key, values in plain.items()}, prediction)


def _table_frame(table: Table, asked: PredictOptions, prediction: Prediction) -> "pl.DataFrame":
    """Reads and predicts the table again, so that a caller who wants only the numbers never holds its rows."""
    import polars as pl

    from fitline_models.inference.table_prediction import write_predictions

    write_predictions(Predictor(prediction.version), table, asked, stream := io.BytesIO(), Form("arrow stream"))
    frame = pl.read_ipc_stream(stream.getvalue())
    if not np.array_equal(frame["prediction"].to_numpy(), prediction.predictions, equal_nan=True):
        raise InputError(f"The rows of {table.name} have changed since they were predicted. Predict them again.")
    return frame


def _is_table(rows: Records | Source) -> TypeGuard[Source]:
    lazy_records = isinstance(rows, Iterator) and not hasattr(rows, "read")  # An open file is an iterator too.
    return not (isinstance(rows, Mapping | list | tuple | np.ndarray) or lazy_records or _is_series(rows))


def _is_series(rows: object) -> bool:
    """Tells whether this is one row of a pandas frame, without importing pandas."""
    return getattr(rows, "ndim", None) == 1 and hasattr(rows, "to_dict")


def load(name: str, version: int | None = None, *, store: Location = None) -> StoredModel:
    """Returns a version from a folder, a bucket or a running service; by default the live one."""
    if not isinstance(name, str):
        raise InputError(f"The name cannot be {name!r}. Give the model's name as text.")
    if isinstance(version, bool) or not isinstance(version, int | np.integer | None):
        raise InputError(f"The version cannot be {version!r}. Give a whole number, or None for the live one.")
    return StoredModel(connect(store).snapshot(name, None if version is None else int(version)))


class _PrintedSteps(Progress):
    def log(self, step: Step) -> None:
        print(step_line(step))


def train(
    data: Source | list[Source],
    target: str,
    *,
    name: str | None = None,
    store: Location = None,
    promote: Promotion = "auto",
    scheduler: str | None = None,
    query: str | None = None,
    **recipe: Any,
) -> StoredModel:
    """Fits a path, a frame or a list of those, and stores a new version.

    `recipe` takes the options of `fitline train`, with underscores: `l2="auto"`, `log_target=True`.
    """
    checked = load_recipe({**recipe, "target": target})
    return _trained(store, TrainingRequest(name, _sources(data, query), checked, promote, scheduler))


def retrain(
    name: str,
    data: Source | list[Source],
    *,
    store: Location = None,
    promote: Promotion = "auto",
    scheduler: str | None = None,
    query: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> StoredModel:
    """Fits new data with the options and features of the live version. Its file may be laid out anew."""
    reading = {"sheet": sheet, "header_row": header_row, "encoding": encoding, "delimiter": delimiter}
    return _trained(store, TrainingRequest(name, _sources(data, query), None, promote, scheduler, reading))


def _sources(data: Source | list[Source], query: str | None) -> Sequence[Source]:
    return with_query(list(data) if isinstance(data, list | tuple) else [data], query)


def _trained(store: Location, request: TrainingRequest) -> StoredModel:
    model = StoredModel(connect(store).train(request, _PrintedSteps()).snapshot)
    if model.held:
        message = f"{model.name}:{model.version} was stored, but is not live. {model.held}"
        warnings.warn(message, FitlineWarning, stacklevel=3)
    return model
