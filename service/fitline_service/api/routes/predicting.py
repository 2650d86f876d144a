"""Predicting and scoring, from JSON, CSV or Arrow."""

from typing import TYPE_CHECKING

from flask import Blueprint, Response, request
from werkzeug.exceptions import UnsupportedMediaType

from fitline_models.inference.answers import PredictAnswer, ScoreAnswer
from fitline_service.access import reader
from fitline_service.api.answers import ARROW, CSV, JSON, json_response
from fitline_service.api.bodies import json_body, table_body
from fitline_service.api.envelope import checked_envelope
from fitline_service.api.negotiation import answer_type, read_query
from fitline_service.api.openapi import described
from fitline_service.api.schemas import (
    PREDICT_QUERY,
    PREDICT_REQUEST,
    SCORE_QUERY,
    SCORE_REQUEST,
    PredictQuery,
    PredictRequest,
    ScoreQuery,
    ScoreRequest,
)
from fitline_service.api.table_bodies import answer, answer_table, score_upload
from fitline_service.serving.service import current_service

if TYPE_CHECKING:
    from fitline_models.io.sources.source import Upload

blueprint = Blueprint("predicting", __name__)

_TABLES = (CSV, ARROW, "text/tab-separated-values", "application/vnd.apache.arrow.file")


@blueprint.post("/predict")
@reader
@described(
    "Predict rows",
    body={JSON: PredictRequest, CSV: None, ARROW: None},
    query=PredictQuery,
    answer={JSON: PredictAnswer, CSV: None, ARROW: None},
    errors=(404, 406),
)
def predict() -> Response:
    service, media_type = current_service(), answer_type(request.headers.get("Accept"))
    query = read_query(PREDICT_QUERY, request.environ.get("QUERY_STRING", ""))
    if not request.is_json:
        upload, model = _upload(), service.choose(request.environ, query.options)
        return answer_table(model, upload, media_type, query)
    query.check_for_json()
    options, rows = checked_envelope(PREDICT_REQUEST, json_body(), query.given)
    model = service.choose(request.environ, options)
    return answer(service.predict(model, service.read(model, rows, options.columns), options.asked), media_type)


@blueprint.post("/score")
@reader
@described(
    "Measure a version on rows that hold the target",
    body={JSON: ScoreRequest, CSV: None, ARROW: None},
    query=ScoreQuery,
    answer=ScoreAnswer,
    errors=(404,),
)
def score() -> Response:
    service = current_service()
    query = read_query(SCORE_QUERY, request.environ.get("QUERY_STRING", ""))
    if not request.is_json:
        upload, model = _upload(), service.choose(request.environ, query.options)
        return json_response(score_upload(model, upload, query.options.asked, query.reading).document())
    query.check_for_json()
    options, rows = checked_envelope(SCORE_REQUEST, json_body(), query.given)
    model = service.choose(request.environ, options)
    service.check_size(model, len(rows))
    read = model.scoring_reader.read(rows, options.columns)
    return json_response(service.score(model, read, options.asked).document())


def _upload() -> "Upload":
    if request.mimetype not in _TABLES:
        raise UnsupportedMediaType(f"Set Content-Type to {JSON}, {CSV} or {ARROW}.")
    return table_body()
