"""Defines the routes about the service itself: its description, an offline explorer, and the probes."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from flask import Blueprint, Response, current_app, request, send_file
from werkzeug.exceptions import ServiceUnavailable

from fitline_models.core.documents import Document
from fitline_models.core.errors import FitlineError
from fitline_models.core.text import day
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_service.access import public
from fitline_service.api import openapi
from fitline_service.api.answers import JSON, json_response
from fitline_service.api.openapi import described
from fitline_service.serving.service import current_service

blueprint = Blueprint("describing", __name__)

_PAGE = Path(__file__).parent.parent / "explorer"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)


@blueprint.get("/openapi.json")
def description() -> Response:
    service = current_service()
    document = openapi.document(current_app, service.access.reads_are_open)
    if request.script_root:
        document["servers"] = [{"url": request.script_root}]
    with suppress(FitlineError):  # With no model to serve, there is no example.
        name = service.settings.default_model or min(service.cache.live_versions(), default=None)
        version = service.cache.predictor(name).version
        row, target = {each.name: _typical(each) for each in version.fit.model.features}, version.fit.record.target
        known = {target.name: next(iter(target.spelling.classes), float(f"{version.fit.constant:.6g}"))}
        for path, example in (("/predict", row), ("/score", row | known)):
            body = document["paths"][path]["post"]["requestBody"]["content"][JSON]
            body["example"] = {"model": version.name, "rows": [example]}
    return json_response(document)


def _typical(feature: Feature) -> float | str | None:
    """Returns a value for an example that works as it stands. Labels that may be people are never shown."""
    if isinstance(feature, CategoryFeature):
        return "example" if feature.many_levels else next(iter(feature.levels + feature.pooled), None)
    return day(feature.mean) if feature.kind == "date" else float(f"{feature.mean:.6g}")


@blueprint.get("/docs")
@public  # The page holds no data, and must load before it can ask for a token.
def explorer() -> Response:
    response = send_file(_PAGE / "index.html")
    response.headers["Content-Security-Policy"] = _POLICY
    return response


@blueprint.get("/docs/explorer.js")
@public
def explorer_script() -> Response:
    return send_file(_PAGE / "explorer.js")


@blueprint.get("/docs/<any('swagger-ui-bundle.js', 'swagger-ui.css', 'favicon-32x32.png'):name>")
@public
def explorer_asset(name: str) -> Response:
    return send_file(str(files("flask_swagger_ui") / "dist" / name))


class Status(Document):
    status: str


@blueprint.get("/healthz")
@public
@described("Whether the process answers")
def health() -> Status:
    return Status("ok")


@blueprint.get("/readyz")
@public
@described("Whether the store has been read, even if it is empty", errors=(503,))
def readiness() -> Status:
    if not current_service().cache.ready:
        raise ServiceUnavailable("The store has not been read yet. The log says if it cannot be.")
    return Status("ready")
