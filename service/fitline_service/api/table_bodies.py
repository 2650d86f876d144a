"""Reads tables as request bodies, and writes predictions as JSON, CSV or Arrow. Polars loads when first needed."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fitline_models.core.documents import json_bytes
from fitline_models.inference.notices import Notice
from fitline_models.inference.prediction import Prediction, PredictOptions, Score
from fitline_models.io.output.form import Form
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Version
from fitline_service.api import plain_tables
from fitline_service.api.answers import ARROW, CSV, JSON, Reply
from fitline_service.api.reading import QueryOptions
from fitline_service.serving.inference import ModelCall

_MAX_WARNING_BYTES = 2000  # Proxies refuse a response whose headers pass 4 KB.


@contextmanager
def opened(inference: ModelCall, upload: Upload, reading: Recipe | None) -> Iterator[Table]:
    """Opens a table for a version. `reading` holds the client's options for it, such as its encoding."""
    from fitline_models.io.sources.opening import open_table

    fit = inference.model.version.fit
    recipe = replace(reading or Recipe(target=""), target=fit.record.target.name)
    with open_table([upload], recipe, [feature.name for feature in fit.model.features]) as table:
        yield table


def predict_upload(
    inference: ModelCall, upload: Upload, asked: PredictOptions, reading: Recipe | None = None
) -> Prediction:
    from fitline_models.inference.table_prediction import predict_table

    with opened(inference, upload, reading) as table:
        return predict_table(inference.as_predictor(), table, asked)


def score_upload(inference: ModelCall, upload: Upload, query: QueryOptions) -> Score:
    from fitline_models.inference.table_prediction import score_table

    with opened(inference, upload, query.reading) as table:
        return score_table(inference.as_predictor(), table, query.options.asked)


def reply_to_upload(inference: ModelCall, upload: Upload, media_type: str, query: QueryOptions) -> Reply:
    """Predicts a table. An answer in CSV repeats the table's own columns, as `fitline predict` does."""
    from fitline_models.inference.table_prediction import write_predictions

    asked, reading = query.options.asked, query.reading
    if media_type != CSV:
        return reply_with(predict_upload(inference, upload, asked, reading), media_type)
    with opened(inference, upload, reading) as table:
        written = write_predictions(
            inference.as_predictor(), table, asked, out := io.BytesIO(), Form(plain=query.plain_csv)
        )
    return Reply(out.getvalue(), table_headers(CSV, inference.model.version, written.notices))


def reply_with_lines(prediction: Prediction, body: bytes) -> Reply:
    """Answers a plain CSV with its own lines and their results, just as `reply_to_upload` would."""
    notices = [replace(each, places=tuple(f"line {row + 2}" for row in each.first)) for each in prediction.notices]
    answer = plain_tables.with_results(body.splitlines(), prediction)
    return Reply(answer, table_headers(CSV, prediction.version, notices))


def reply_with(prediction: Prediction, media_type: str) -> Reply:
    """Writes the results alone. In a table, they follow each row's id if the version has one."""
    if media_type == JSON:
        return Reply(json_bytes(prediction.document()), [("Content-Type", JSON)])
    headers, ids = table_headers(media_type, prediction.version, prediction.notices), prediction.id_columns()
    if prediction.errors is None and not prediction.explanation:
        if media_type == CSV and (lines := plain_tables.id_lines(ids)) is not None:
            return Reply(plain_tables.with_results(lines, prediction), headers)
        if media_type == ARROW and not (ids or prediction.bounds):
            values = prediction.predictions
            return Reply(values.tobytes().join(_around_predictions(len(values))), headers)
    from fitline_models.inference.table_prediction import result_columns

    return Reply(written_table(ids | result_columns(prediction), media_type), headers)


@lru_cache(maxsize=256)
def _around_predictions(rows: int) -> tuple[bytes, bytes]:
    """Returns the rest of an Arrow stream, which depends only on how many values it holds, and is slow to write."""
    values = np.full(rows, np.pi)
    before, _, after = written_table({"prediction": values}, ARROW).partition(values.tobytes())
    return before, after


def written_table(columns: Mapping[str, Any], media_type: str) -> bytes:
    """Writes columns as CSV or Arrow. A column that is a list holds text."""
    import polars as pl

    from fitline_models.io.output.writing import write_frames

    frame = pl.DataFrame(columns, schema_overrides={name: pl.String for name in columns if type(columns[name]) is list})
    write_frames([frame], out := io.BytesIO(), Form("text" if media_type == CSV else "arrow stream"))
    return out.getvalue()


def table_headers(media_type: str, version: Version, notices: Sequence[Notice]) -> list[tuple[str, str]]:
    """Returns what a table has no place for. The warnings are a JSON list in ASCII, so users' text stays text."""
    headers = [
        ("Content-Type", f"{CSV}; charset=utf-8" if media_type == CSV else media_type),
        ("Fitline-Model", version.name),
        ("Fitline-Version", str(version.number)),
    ]
    shown: list[str] = []
    for notice in notices:
        warning = str(notice) if media_type in (JSON, ARROW) else notice.in_file
        if len(json.dumps([*shown, warning])) > _MAX_WARNING_BYTES:
            shown.append(f"{len(notices) - len(shown)} more. Ask for JSON to see them all.")
            break
        shown.append(warning)
    return [*headers, ("Fitline-Warnings", json.dumps(shown))] if shown else headers
