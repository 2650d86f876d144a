"""Predicting and scoring, from JSON, CSV or Arrow."""

from flask import Blueprint, Response, request
from werkzeug.exceptions import UnsupportedMediaType

from fitline_models.inference.answers import PredictAnswer, ScoreAnswer
from fitline_service.access import reader
from fitline_service.api.answers import ARROW, CSV, JSON, json_response
from fitline_service.api.bodies import json_body, plain_body, table_body, whole_body
from fitline_service.api.negotiation import checked_envelope, read_query
from fitline_service.api.openapi import described
from fitline_service.api.predicting import PredictCall
from fitline_service.api.schemas import (
    SCORE_QUERY,
    SCORE_REQUEST,
    PredictQuery,
    PredictRequest,
    ScoreQuery,
    ScoreRequest,
)
from fitline_service.api.table_bodies import score_upload
from fitline_service.serving.service import current_service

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
    """Takes the requests that `Dispatcher` leaves to Flask, such as those with an unusual Content-Type."""
    body, kind = (plain_body(), JSON) if _is_json() else (whole_body(), None)
    return PredictCall(current_service(), request.environ, body, kind).answer(request.environ).response()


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
    if not _is_json():
        upload = table_body()
        return json_response(score_upload(service.begin(request.environ, query.options), upload, query).document())
    query.check_for_json()
    options, records = checked_envelope(SCORE_REQUEST, json_body(), query.given)
    run = service.begin(request.environ, options)
    run.check_size(len(records))
    return json_response(run.score(run.model.scoring_reader.read(records, options.columns), options.asked).document())


def _is_json() -> bool:
    """Tells JSON from a table, and refuses a body that is neither."""
    if not request.is_json and request.mimetype not in _TABLES:
        raise UnsupportedMediaType(f"Set Content-Type to {JSON}, {CSV} or {ARROW}.")
    return request.is_json
