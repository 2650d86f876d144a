"""Defines the console's routes. Only the empty shell and its assets are open; all else follows the API's rules."""

import io
import json
from dataclasses import replace
from typing import Any

from flask import Blueprint, Response, request
from werkzeug.exceptions import HTTPException

from fitline_models.core.text import quote
from fitline_models.io.output.form import Form
from fitline_models.model.recipe import OPTIONS, Recipe
from fitline_models.model.recipe_schema import load_recipe
from fitline_service.access import public, reader
from fitline_service.api.answers import json_response
from fitline_service.api.reading import checked_envelope, form_fields, json_body, read_query, saved_uploads
from fitline_service.api.schemas import PREDICT_QUERY, PREDICT_REQUEST
from fitline_service.api.table_bodies import opened, table_headers
from fitline_service.serving.service import current_service, is_admin

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_VERSION = "/models/<name>/versions/<int:number>"
# Each page's address, and its function in `views`.
_PAGES = {
    "/": "models",
    "/train": "train",
    "/models/<name>": "fit",
    "/models/<name>/versions": "versions",
    "/models/<name>/accuracy": "accuracy",
    "/models/<name>/compare/<int:first>/<int:second>": "compare",
    _VERSION: "fit",
    f"{_VERSION}/predict": "predict",
    f"{_VERSION}/forecast": "forecast",
    f"{_VERSION}/drift": "drift",
}

blueprint = Blueprint("console", __name__, static_folder="static", static_url_path="/console/static")


@blueprint.get("/")
@public
def shell() -> Response:
    return blueprint.send_static_file("shell.html")


@blueprint.get("/console/access")
@public
def access() -> Response:
    """Tells what this request's token is good for, so that the console can ask for one before it is refused."""
    try:
        current_service().access.check(request.environ, "reader")
    except HTTPException as refusal:
        return json_response({"role": None, "refusal": refusal.description})
    role = "admin" if is_admin() else "reader"
    return json_response({"role": role if "Authorization" in request.headers else None, "refusal": None})


def page(**address: Any) -> str:
    from fitline_service.console import views  # Templates and pictures load with the first visit.

    assert request.url_rule
    html: str = getattr(views, _PAGES[request.url_rule.rule.removeprefix("/console/pages")])(**address)
    return html


for _path in _PAGES:
    blueprint.add_url_rule(f"/console/pages{_path}", view_func=page)


@blueprint.get(f"/console{_VERSION}/report")
def report(name: str, number: int) -> Response:
    from fitline_service.console import pages

    html = pages.report(current_service().store.load(name, number), is_admin())
    return Response(html, headers={"Content-Disposition": f'attachment; filename="{name}-{number}.html"'})


@blueprint.post("/console/columns")
def columns() -> str:
    from fitline_service.console import views

    with saved_uploads(1) as (upload,):
        return views.columns(upload, _reading())


@blueprint.post("/console/predict")
@reader
def try_row() -> Response:
    """Answers as `/predict` does, for the form's made-up rows, which must count as no traffic."""
    options, rows = checked_envelope(PREDICT_REQUEST, json_body(), {})
    inference = current_service().begin({}, options)
    prediction = inference.predict(inference.read(rows, options.columns), options.asked)
    answer = prediction.document()
    answer.warnings = [f"{quote(each.field)}: {each.problem}" for each in prediction.notices]  # No row to name.
    return json_response(answer)


@blueprint.post("/console/predictions")
@reader
def predictions() -> Response:
    """Predicts a file of any format, and returns it in that format with its bad rows marked."""
    from fitline_models.inference.table_prediction import write_predictions

    query = read_query(PREDICT_QUERY, request.environ.get("QUERY_STRING", ""))
    inference = current_service().begin(request.environ, query.options)
    asked = replace(query.options.asked, on_error="skip")
    with saved_uploads(1) as (upload,), opened(inference, upload, _reading()) as table:
        written = write_predictions(
            inference.as_predictor(), table, asked, out := io.BytesIO(), form := Form.like(table)
        )
    outcome = {
        "suffix": form.suffix,
        "predicted": written.rows - written.skipped,
        "refused": written.skipped,
        "first": written.errors[0].message[:200] if written.errors else None,
    }
    response = Response(
        out.getvalue(), headers=table_headers(form.media_type, inference.model.version, written.notices)
    )
    response.headers["Fitline-File"] = json.dumps(outcome)
    return response


@blueprint.after_request
def protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "no-referrer"
    response.headers.setdefault("Cache-Control", "no-store")  # Pages may hold points. Assets say otherwise.
    return response


def _reading() -> Recipe:
    """Returns the form's options for reading its file."""
    options = form_fields(name for name, option in OPTIONS.items() if option.group == "reading")
    return load_recipe({**options, "target": "not chosen yet"})
