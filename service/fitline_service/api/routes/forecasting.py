"""Forecasts a series' next dates, as JSON, CSV or Arrow."""

import io
from dataclasses import replace

from flask import Blueprint, Response, request
from werkzeug.exceptions import Forbidden

from fitline_models.core.text import quoted
from fitline_models.inference import forecast as forecasting
from fitline_models.io.output.form import Form
from fitline_models.model.terms.features import has_many_levels
from fitline_service.access import reader
from fitline_service.api.answers import ARROW, CSV, JSON, json_response
from fitline_service.api.bodies import json_body, loaded, require_json
from fitline_service.api.negotiation import answer_type
from fitline_service.api.openapi import described
from fitline_service.api.schemas import FORECAST_REQUEST, ForecastRequest
from fitline_service.api.table_bodies import table_headers
from fitline_service.serving import served
from fitline_service.serving.options import Options
from fitline_service.serving.service import current_service

blueprint = Blueprint("forecasting", __name__)


@blueprint.post("/forecast")
@reader
@described(
    "Forecast the next dates of a series",
    body=ForecastRequest,
    answer={JSON: forecasting.ForecastAnswer, CSV: None, ARROW: None},
    errors=(404, 406),
)
def forecast() -> Response:
    """A candidate takes no part: trained on other rows, it would forecast other dates."""
    require_json()
    service, media_type = current_service(), answer_type(request.headers.get("Accept"))
    given = loaded(FORECAST_REQUEST, json_body())
    scope = forecasting.Scope(given.pop("periods"), given.pop("where", None) or {}, given.pop("total_by", None))
    run, asked = service.begin(request.environ, options := Options(**given)), options.asked
    fit, is_admin = run.model.version.fit, service.access.is_admin(request.environ)
    if not is_admin and (private := forecasting.private_keys(run.model.version, scope)):
        raise Forbidden(
            f"Only the admin may list every label of {quoted(private)}. "
            'Name those you want in "where", add them up with "total_by", or send the admin token.'
        )
    ahead = forecasting.forecast(run.model, scope, asked, lambda rows: run.check_size(rows, asked))
    if not is_admin and any(map(has_many_levels, fit.model.features)):
        ahead.prediction.notices[:] = (replace(each, labels=()) for each in ahead.prediction.notices)
    if ahead.rows:
        served.note_predicted(request.environ, ahead.rows, ahead.prediction)
    if media_type == JSON:
        return json_response(ahead.document())
    from fitline_models.inference.table_prediction import forecast_table  # Polars is slow to import.
    from fitline_models.io.output.writing import write_frames

    write_frames([forecast_table(ahead)], out := io.BytesIO(), Form("text" if media_type == CSV else "arrow stream"))
    return Response(out.getvalue(), headers=table_headers(media_type, run.model.version, ahead.prediction.notices))
