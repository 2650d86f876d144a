"""Tables as request bodies, and CSV or Arrow as answers. Polars loads with the first that needs it."""

import io
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from flask import Response

from fitline_models.core.rows import Rows
from fitline_models.inference.notices import Notice
from fitline_models.inference.prediction import Prediction, PredictOptions, Predictor, Score
from fitline_models.io.output.form import Form
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Version
from fitline_service.api.answers import ARROW, CSV, JSON, json_response
from fitline_service.api.negotiation import Query
from fitline_service.serving import pace
from fitline_service.serving.loaded import LoadedModel
from fitline_service.serving.service import current_service

if TYPE_CHECKING:
    from fitline_models.io.sources.source import Upload

_WARNING_BYTES = 2000  # Proxies refuse a response whose headers pass 4 KB.


class Metered(Predictor):
    """Sends each piece of a table down the service's prediction path, and holds their sum to its limits."""

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model.version)
        self._loaded, self._service, self._rows = model, current_service(), 0

    def predict(self, rows: Rows, asked: PredictOptions = PredictOptions()) -> Prediction:  # noqa: B008 - Asked is frozen.
        self._count(rows, asked)
        return self._service.predict(self._loaded, rows, asked)

    def score(self, rows: Rows, asked: PredictOptions = PredictOptions()) -> Score:  # noqa: B008
        self._count(rows, asked)
        return self._service.score(self._loaded, rows, asked)

    def _count(self, rows: Rows, asked: PredictOptions) -> None:
        self._rows += len(rows)
        self._service.check_size(self._loaded, self._rows, asked)


@contextmanager
def opened(model: LoadedModel, upload: "Upload", reading: Recipe | None) -> Iterator[Table]:
    pace.may_be_slow()
    from fitline_models.io.sources.opening import open_table

    recipe = replace(reading or Recipe(target=""), target=model.version.fit.record.target.name)
    with open_table([upload], recipe, [feature.name for feature in model.model.features]) as table:
        yield table


def predict_upload(
    model: LoadedModel, upload: "Upload", asked: PredictOptions, reading: Recipe | None = None
) -> Prediction:
    """`reading` holds the encoding and the delimiter, if the client gave them."""
    with opened(model, upload, reading) as table:
        from fitline_models.inference.table_prediction import predict_table

        return predict_table(Metered(model), table, asked)


def score_upload(model: LoadedModel, upload: "Upload", asked: PredictOptions, reading: Recipe | None = None) -> Score:
    with opened(model, upload, reading) as table:
        from fitline_models.inference.table_prediction import score_table

        return score_table(Metered(model), table, asked)


def answer_table(model: LoadedModel, upload: "Upload", media_type: str, query: Query) -> Response:
    """As CSV, the answer repeats the table's own columns, as `fitline predict` does."""
    asked, reading = query.options.asked, query.reading
    if media_type != CSV:
        return answer(predict_upload(model, upload, asked, reading), media_type)
    with opened(model, upload, reading) as table:
        from fitline_models.inference.table_prediction import write_predictions

        written = write_predictions(Metered(model), table, asked, out := io.BytesIO(), Form(plain=query.plain_csv))
    return Response(out.getvalue(), headers=table_headers(CSV, model.version, written.notices))


def answer(prediction: Prediction, media_type: str) -> Response:
    if media_type == JSON:
        return json_response(prediction.document())
    headers = table_headers(media_type, prediction.version, prediction.notices)
    return Response(results_table(prediction, media_type), headers=headers)


def results_table(prediction: Prediction, media_type: str) -> bytes:
    """The results alone, after each row's id if the version has one."""
    if "fitline_models.inference.table_prediction" not in sys.modules:
        pace.may_be_slow()
    from fitline_models.inference.table_prediction import result_columns

    ids = prediction.id_columns()
    is_bare = not ids and prediction.errors is None and not (prediction.bounds or prediction.explanation)
    if media_type == ARROW and is_bare:
        return prediction.predictions.tobytes().join(_around_predictions(len(prediction.predictions)))
    return _written(ids | result_columns(prediction), media_type)


@lru_cache(maxsize=256)
def _around_predictions(rows: int) -> tuple[bytes, bytes]:
    """The rest of an Arrow stream depends only on how many values it holds, and is slow to write."""
    values = np.full(rows, np.pi)
    before, _, after = _written({"prediction": values}, ARROW).partition(values.tobytes())
    return before, after


def _written(columns: Mapping[str, Any], media_type: str) -> bytes:
    """A list holds text."""
    import polars as pl

    from fitline_models.io.output.writing import write_frames

    frame = pl.DataFrame(columns, schema_overrides={name: pl.String for name in columns if type(columns[name]) is list})
    write_frames([frame], out := io.BytesIO(), Form("text" if media_type == CSV else "arrow stream"))
    return out.getvalue()


def table_headers(media_type: str, version: Version, notices: Sequence[Notice]) -> list[tuple[str, str]]:
    """What a table has no place for. The warnings are a JSON list in ASCII, so users' text stays text."""
    headers = [
        ("Content-Type", f"{CSV}; charset=utf-8" if media_type == CSV else media_type),
        ("Fitline-Model", version.name),
        ("Fitline-Version", str(version.number)),
    ]
    shown: list[str] = []
    for notice in notices:
        warning = str(notice) if media_type in (JSON, ARROW) else notice.in_file
        if len(json.dumps([*shown, warning])) > _WARNING_BYTES:
            shown.append(f"{len(notices) - len(shown)} more. Ask for JSON to see them all.")
            break
        shown.append(warning)
    return [*headers, ("Fitline-Warnings", json.dumps(shown))] if shown else headers
