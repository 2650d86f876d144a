"""Defines `fitline.load`, and the model that it returns."""

import io
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

import numpy as np
from msgspec.structs import asdict

from fitline.api.results import FitlineWarning, Predictions, Scored
from fitline.client import Location, connect
from fitline.client.inputs import asked_for, table_for
from fitline_models.core.documents import as_json
from fitline_models.core.errors import InputError
from fitline_models.core.rows import Rows
from fitline_models.inference.answers import OrAverage, OrSkip, Prediction, PredictOptions
from fitline_models.inference.forecast import Forecast, Scope, forecast
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.records import RecordReader
from fitline_models.io.output.form import Form
from fitline_models.io.sources.source import Source, with_query
from fitline_models.io.tables.table import Table
from fitline_models.model.record import Finding, Scores
from fitline_models.model.series import Key
from fitline_models.registry.store.documents import version_document
from fitline_models.registry.store.snapshot import Snapshot
from fitline_models.reporting import wording
from fitline_models.reporting.equation import equation
from fitline_models.reporting.shapes import choices
from fitline_models.reporting.verdict import verdict

if TYPE_CHECKING:
    import polars as pl

Records: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[Sequence[Any]]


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
        """Takes dictionaries, lists beside `columns`, a frame, a path, or a database's address with `query`."""
        asked = asked_for(interval, explain, unknown, on_error, missing)
        sources = with_query([cast(Source, rows)], query)
        if not _is_table(rows):
            records = _records(rows)
            prediction = self._predictor.predict(_read(self._predictor.reader, records, columns), asked)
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
        ahead = forecast(self._predictor, scope, asked_for(interval, explain))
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
        """Takes what `predict` does, with the target in each row."""
        asked = asked_for(interval, False, unknown, on_error, missing)
        sources = with_query([cast(Source, rows)], query)
        if not _is_table(rows):
            score = self._predictor.score(_read(self._predictor.scoring_reader, _records(rows), columns), asked)
        else:
            from fitline_models.inference.table_prediction import score_table

            with table_for(self._version, sources, {}, scoring=True) as table:
                score = score_table(self._predictor, table, asked)
        scored = Scored(**asdict(score.document()))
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


def _read(reader: RecordReader, records: Any, columns: Sequence[str] | None) -> Rows:
    return reader.read(records, None if columns is None else list(columns))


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


def _forecast_frame(ahead: Forecast) -> "pl.DataFrame":
    from fitline_models.inference.table_prediction import forecast_table

    return forecast_table(ahead)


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
