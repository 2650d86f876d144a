"""The console's routes. Only the empty shell and its assets are open; all else follows the API's rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from flask import Blueprint, Response, request
from werkzeug.exceptions import HTTPException

from fitline_service.http.access import public, reader
from fitline_service.http.answers import CSV, json_response
from fitline_service.http.bodies import uploaded_file
from fitline_service.http.negotiation import read_query
from fitline_service.http.schemas import PREDICT_QUERY
from fitline_service.http.table_bodies import answer_table
from fitline_service.serving.service import current_service

if TYPE_CHECKING:
    from fitline_models.tables.sources import Upload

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
    "/models/<name>/compare/<int:first>/<int:second>": "compare",
    _VERSION: "fit",
    f"{_VERSION}/predict": "predict",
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
    """What this request's token is good for, so that the console can ask for one before it is refused."""
    rules = current_service().access
    try:
        rules.check(request.environ, "reader")
    except HTTPException as refusal:
        return json_response({"role": None, "refusal": refusal.description})
    role = "admin" if rules.is_admin(request.environ) else "reader"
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

    service = current_service()
    html = pages.report(service.store.load(name, number), service.access.is_admin(request.environ))
    return Response(html, headers={"Content-Disposition": f'attachment; filename="{name}-{number}.html"'})


@blueprint.post("/console/columns")
def columns() -> str:
    from fitline_service.console import views

    with _upload() as upload:
        return views.columns(upload)


@blueprint.post("/console/predictions")
@reader
def predictions() -> Response:
    """`/predict` for a file of any format, under the file's own name."""
    query = read_query(PREDICT_QUERY, request.environ.get("QUERY_STRING", ""))
    model = current_service().choose(request.environ, query.options)
    with _upload() as upload:
        return answer_table(model, upload, query.options.asked, CSV, query.reading)


@blueprint.after_request
def protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "no-referrer"
    response.headers.setdefault("Cache-Control", "no-store")  # Pages may hold points. Assets say otherwise.
    return response


@contextmanager
def _upload() -> Iterator["Upload"]:
    """The request's file, on disk, where the reader takes it a piece at a time."""
    from fitline_models.tables.sources import Upload

    file = uploaded_file()
    with TemporaryDirectory(prefix="fitline-") as folder:
        file.save(path := Path(folder, "upload"))
        yield Upload(file.filename or "The file", path)
