"""Answers a clean `POST /predict` without setting up Flask's request context.

That set-up costs more than everything else in a one-row request. The access rules, the limits and the
prediction path are the route's own, and whatever is not plainly clean goes on to the route.
"""

import io
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from fitline_models.core.documents import json_bytes
from fitline_models.core.errors import InvalidValuesError
from fitline_models.inference.prediction import Prediction
from fitline_service.api.answers import ARROW, CSV, JSON, problem_response
from fitline_service.api.bodies import refuse_crowded
from fitline_service.api.envelope import clean_envelope
from fitline_service.api.negotiation import answer_type, read_query
from fitline_service.api.plain_tables import arrow_rows, csv_rows
from fitline_service.api.schemas import PREDICT_QUERY
from fitline_service.api.table_bodies import results_table, table_headers
from fitline_service.serving import served
from fitline_service.serving.service import Service

_BODY_TYPES = {kind + end: kind for kind in (JSON, CSV, ARROW) for end in ("", "; charset=utf-8", ";charset=utf-8")}


class Shortcut:
    """WSGI middleware, for `app.wsgi_app`."""

    def __init__(self, routes: WSGIApplication, service: Service) -> None:
        self._routes, self._service = routes, service

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/predict" or environ["REQUEST_METHOD"] != "POST":
            return self._routes(environ, start_response)
        environ[served.ROUTE] = "/predict"
        try:
            answer = self._answer(environ)
        except Exception as error:
            return problem_response(error)(environ, start_response)
        if answer is None:
            return self._routes(environ, start_response)
        body, headers = answer
        start_response("200 OK", [*headers, ("Content-Length", str(len(body)))])
        return [body]

    def _answer(self, environ: WSGIEnvironment) -> tuple[bytes, list[tuple[str, str]]] | None:
        self._service.access.check(environ, "reader")
        kind, length = _BODY_TYPES.get(environ.get("CONTENT_TYPE", "").lower()), environ.get("CONTENT_LENGTH", "")
        if not (kind and length.isdecimal()) or "HTTP_CONTENT_ENCODING" in environ:
            return None
        if int(length) > self._service.settings.max_body or (kind == JSON and environ.get("QUERY_STRING")):
            return None
        media_type = answer_type(environ.get("HTTP_ACCEPT"))
        if kind != JSON and media_type == CSV:  # That answer repeats the table's columns, which takes the reader.
            return None
        body = environ["wsgi.input"].read(int(length))
        prediction = self._from_json(environ, body) if kind == JSON else self._from_table(environ, body, kind)
        if prediction is None:
            environ["wsgi.input"] = io.BytesIO(body)
            return None
        if media_type == JSON:
            return json_bytes(prediction.document()), [("Content-Type", JSON)]
        return results_table(prediction, media_type), table_headers(media_type, prediction.version, prediction.notices)

    def _from_json(self, environ: WSGIEnvironment, body: bytes) -> Prediction | None:
        refuse_crowded(body, self._service.settings.max_rows)
        if (envelope := clean_envelope(body)) is None:
            return None
        model = self._service.choose(environ, envelope)
        rows = model.reader.read_clean(envelope.rows, envelope.columns)
        return self._service.predict(model, rows, envelope.asked, environ) if rows else None

    def _from_table(self, environ: WSGIEnvironment, body: bytes, kind: str) -> Prediction | None:
        query = read_query(PREDICT_QUERY, environ.get("QUERY_STRING", ""))
        if query.reading.encoding or query.reading.delimiter or query.respelt:
            return None
        model = self._service.choose(environ, query.options)
        rows = csv_rows(model, body) if kind == CSV else arrow_rows(model, body)
        try:
            return self._service.predict(model, rows, query.options.asked, environ) if rows else None
        except InvalidValuesError:  # The route's message names the line.
            return None
