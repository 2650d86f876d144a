"""Defines the routes that predict, score and forecast, with JSON, CSV or Arrow."""

from dataclasses import replace

from flask import Blueprint, Response, request
from werkzeug.exceptions import Forbidden, UnsupportedMediaType

from fitline_models.core.text import quoted
from fitline_models.inference import forecast as forecasting
from fitline_models.inference.answers import PredictAnswer, ScoreAnswer
from fitline_models.model.terms.features import has_many_levels
from fitline_service.access import reader
from fitline_service.api import schemas
from fitline_service.api.answers import ARROW, CSV, JSON, json_response
from fitline_service.api.openapi import described
from fitline_service.api.predicting import PredictCall
from fitline_service.api.reading import (
    answer_type,
    checked_envelope,
    json_body,
    json_request,
    plain_body,
    read_query,
    table_body,
    whole_body,
)
from fitline_service.api.table_bodies import score_upload, table_headers, written_table
from fitline_service.serving.inference import Options
from fitline_service.serving.service import current_service, is_admin

blueprint = Blueprint("predicting", __name__)

_TABLES = (CSV, ARROW, "text/tab-separated-values", "application/vnd.apache.arrow.file")


@blueprint.post("/predict")
@reader
@described(
    "Predict rows",
    body={JSON: schemas.PredictRequest, CSV: None, ARROW: None},
    query=schemas.PredictQuery,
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
    body={JSON: schemas.ScoreRequest, CSV: None, ARROW: None},
    query=schemas.ScoreQuery,
    errors=(404,),
)
def score() -> ScoreAnswer:
    service = current_service()
    query = read_query(schemas.SCORE_QUERY, request.environ.get("QUERY_STRING", ""))
    if not _is_json():
        upload = table_body()
        return score_upload(service.begin(request.environ, query.options), upload, query).document()
    query.check_for_json()
    options, records = checked_envelope(schemas.SCORE_REQUEST, json_body(), query.given)
    inference = service.begin(request.environ, options)
    inference.check_size(len(records))
    return inference.score(inference.model.scoring_reader.read(records, options.columns), options.asked).document()


def _is_json() -> bool:
    """Tells JSON from a table, and refuses a body that is neither."""
    if not request.is_json and request.mimetype not in _TABLES:
        raise UnsupportedMediaType(f"Set Content-Type to {JSON}, {CSV} or {ARROW}.")
    return request.is_json


@blueprint.post("/forecast")
@reader
@described(
    "Forecast the next dates of a series",
    body=schemas.ForecastRequest,
    answer={JSON: forecasting.ForecastAnswer, CSV: None, ARROW: None},
    errors=(404, 406),
)
def forecast() -> Response:
    """Answers a forecast. A candidate takes no part: trained on other rows, it would forecast other dates."""
    service, media_type = current_service(), answer_type(request.headers.get("Accept"))
    given = json_request(schemas.FORECAST_REQUEST)
    scope = forecasting.Scope(given.pop("periods"), given.pop("where", None) or {}, given.pop("total_by", None))
    inference, asked = service.begin(request.environ, options := Options(**given)), options.asked
    if not is_admin() and (private := forecasting.private_keys(inference.model.version, scope)):
        raise Forbidden(
            f"Only the admin may list every label of {quoted(private)}. "
            'Name those you want in "where", add them up with "total_by", or send the admin token.'
        )
    ahead = forecasting.forecast(inference.model, scope, asked, lambda rows: inference.check_size(rows, asked))
    if not is_admin() and any(map(has_many_levels, inference.model.model.features)):
        ahead.prediction.notices[:] = (replace(each, labels=()) for each in ahead.prediction.notices)
    if ahead.rows:
        inference.observe(ahead.rows, ahead.prediction)
    if media_type == JSON:
        return json_response(ahead.document())
    from fitline_models.inference.table_prediction import forecast_table  # Polars is slow to import.

    body = written_table(forecast_table(ahead, dates_as_text=media_type == CSV).to_dict(), media_type)
    return Response(body, headers=table_headers(media_type, inference.model.version, ahead.prediction.notices))
