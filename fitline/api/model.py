"""`fitline.load`, and the model that it returns."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np
from msgspec.structs import asdict

from fitline.api.results import FitlineWarning, Predictions, Scored
from fitline.client.inputs import asked_for, table_for
from fitline_models.core.documents import as_json
from fitline_models.core.errors import InputError
from fitline_models.core.rows import Rows
from fitline_models.inference.answers import OrAverage, OrSkip
from fitline_models.inference.forecast import Scope, forecast
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.records import RecordReader
from fitline_models.io.sources.source import Source, with_query
from fitline_models.model.record import Finding, Scores
from fitline_models.model.series import Key
from fitline_models.model.version import Version
from fitline_models.registry.store import Store
from fitline_models.registry.store.documents import version_document
from fitline_models.reporting import wording
from fitline_models.reporting.equation import equation
from fitline_models.reporting.verdict import verdict

Location: TypeAlias = str | os.PathLike[str] | None
Records: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[Sequence[Any]]


class StoredModel:
    """One version, as it stood when it was loaded or trained. It never changes, so threads may share it."""

    def __init__(self, version: Version, live: bool, held: str | None) -> None:
        record = version.fit.record
        self.name: str = version.name
        self.version: int = version.number
        self.live: bool = live
        self.held: str | None = held  # Why the gate kept it from going live.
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
        """The version record, as `fitline train --json` prints it."""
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
            prediction = self._predictor.predict(_read(self._predictor.reader, rows, columns), asked)
        else:
            from fitline_models.inference.table_prediction import predict_table

            with table_for(self._version, sources, {}) as table:
                prediction = predict_table(self._predictor, table, asked)
        predictions = Predictions(prediction)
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
        predictions = Predictions(ahead.prediction)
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
            score = self._predictor.score(_read(self._predictor.scoring_reader, rows, columns), asked)
        else:
            from fitline_models.inference.table_prediction import score_table

            with table_for(self._version, sources, {}, scoring=True) as table:
                score = score_table(self._predictor, table, asked)
        scored = Scored(**asdict(score.document()))
        _warn(scored.warnings)
        return scored

    def __repr__(self) -> str:
        short = wording.printable(equation(self._version.fit, most=4))
        return f"<StoredModel {self.name}:{self.version}, {'live' if self.live else 'not live'}: {short}>"

    def __str__(self) -> str:
        fit = self._version.fit
        lines = [f"{self.name}:{self.version}", verdict(fit), equation(fit)]
        return "\n".join(map(wording.printable, lines + [finding.message for finding in self.findings]))


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, FitlineWarning, stacklevel=3)


def _read(reader: RecordReader, rows: Any, columns: Sequence[str] | None) -> Rows:
    if _is_series(rows):
        rows = rows.to_dict()
    records = [rows] if isinstance(rows, Mapping) else list(rows) if isinstance(rows, Iterator) else rows
    return reader.read(records, None if columns is None else list(columns))


def _is_table(rows: Records | Source) -> TypeGuard[Source]:
    lazy_records = isinstance(rows, Iterator) and not hasattr(rows, "read")  # An open file is an iterator too.
    return not (isinstance(rows, Mapping | list | tuple | np.ndarray) or lazy_records or _is_series(rows))


def _is_series(rows: object) -> bool:
    """One row of a pandas frame, which is told without importing pandas."""
    return getattr(rows, "ndim", None) == 1 and hasattr(rows, "to_dict")


def load(name: str, version: int | None = None, *, store: Location = None) -> StoredModel:
    """The live version of a model, unless another is asked for."""
    if not isinstance(name, str):
        raise InputError(f"The name cannot be {name!r}. Give the model's name as text.")
    if isinstance(version, bool) or not isinstance(version, int | np.integer | None):
        raise InputError(f"The version cannot be {version!r}. Give a whole number, or None for the live one.")
    opened = Store(store)
    state = opened.state(name)
    number = state.number(None if version is None else int(version))
    return StoredModel(opened.load(name, number), number == state.live, opened.held(state, number))
