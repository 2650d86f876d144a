"""Answers `POST /predict`: decodes the request, chooses its queue once, and calls one handler.

Compiled decoders check a clean body whole. Any other goes to the marshmallow schemas or the reader of tables, which
decide, and word the errors. Property tests hold that the two ways agree.
"""

from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import Prediction
from fitline_service.api import plain_tables, reading, table_bodies
from fitline_service.api.answers import ARROW, CSV, JSON, Reply, problem_response
from fitline_service.api.queues import Queue, queue_by_route, queue_by_work
from fitline_service.api.schemas import PREDICT_QUERY, PREDICT_REQUEST
from fitline_service.serving.inference import ROUTE, LoadedModel, ModelCall, Options
from fitline_service.serving.service import Service

_CALL = "fitline.call"
_USUAL_TYPES = {kind + end: kind for kind in (JSON, CSV, ARROW) for end in ("", "; charset=utf-8", ";charset=utf-8")}


class PredictCall:
    """Holds a request to predict. Making one and choosing its queue are quick, so both run on the event loop."""

    def __init__(self, service: Service, environ: WSGIEnvironment, body: bytes, body_type: str | None) -> None:
        """Reads the request's options. `body_type` is None for a table that only the reader of tables can take."""
        self._service, self._body, self._type = service, body, body_type
        self._accept = reading.answer_type(environ.get("HTTP_ACCEPT"))
        self._content_type = environ.get("CONTENT_TYPE", "")
        self._query = query = reading.read_query(PREDICT_QUERY, environ.get("QUERY_STRING", ""))
        self._options: Options | None = query.options
        self._records: list[Any] | None = None
        self._model: LoadedModel | None = None  # These two are set if the rows were decoded to choose the queue.
        self._rows: Rows | None = None
        self._batched: Callable[[], Prediction] | None = None
        if body_type == JSON:
            query.check_for_json()
            reading.refuse_crowded(body, service.settings.max_rows)
            self._options = None if environ.get("QUERY_STRING") else reading.clean_envelope(body)
        elif query.describes_table:
            self._type = None

    def queue(self) -> Queue:
        """Decodes the rows if they are clean and their version is in memory, and so learns what the request costs."""
        cache, options = self._service.cache, self._options
        if not (options and (model := cache.loaded(options.model, options.version))):
            return Queue.LIGHT
        rows = None
        if self._kind(options) in model.warmed_up:  # The first of a kind may import Polars or SciPy.
            rows = self._rows = self._clean_rows(model, options)
            self._model = model
        if rows is None or (options.version is None and cache.has_share(model)):
            at_most = len(self._body) // len(model.model.features or " ")  # A value takes a byte at least.
            return max(Queue.LIGHT, queue_by_work(at_most, model.work_for_a_row(options.asked)))
        queue = queue_by_work(len(rows), model.work_for_a_row(asked := options.asked))
        self._batched = model.batched(rows, asked) if queue is Queue.LOOP else None
        return queue

    def answer(self, environ: WSGIEnvironment) -> Reply:
        options = self._options or self._check_envelope()
        return self._service.predict(self._service.begin(environ, options, self._model), self._respond)

    def _respond(self, inference: ModelCall) -> Reply:
        """Reads, predicts and writes the rows, for the chosen version or for its candidate."""
        options = self._options
        assert options
        rows = self._rows if inference.model is self._model else self._clean_rows(inference.model, options)
        if self._type == JSON:
            if rows is None:
                self._check_envelope()
                rows = inference.read(self._records or (), options.columns)
            reply = table_bodies.reply_with(self._predict(inference, rows, options), self._accept)
        else:
            reply = self._respond_to_table(inference, rows, options)
        if self._model is None:
            inference.model.warmed_up.add(self._kind(options))
        return reply

    def _respond_to_table(self, inference: ModelCall, rows: Rows | None, options: Options) -> Reply:
        if rows is not None:
            try:
                prediction = self._predict(inference, rows, options)
                if self._accept == CSV:
                    return table_bodies.reply_with_lines(prediction, self._body)
                return table_bodies.reply_with(prediction, self._accept)
            except InvalidValuesError:
                inference.rows_asked = 0  # The reader of tables tries again, as its message names the line.
        upload = reading.table_upload(self._body, self._content_type)
        return table_bodies.reply_to_upload(inference, upload, self._accept, self._query)

    def _predict(self, inference: ModelCall, rows: Rows, options: Options) -> Prediction:
        return inference.predict(rows, options.asked, self._batched if rows is self._rows else None)

    def _clean_rows(self, model: LoadedModel, options: Options) -> Rows | None:
        """Returns the rows, if one of the quick decoders can read them all."""
        if isinstance(options, reading.CleanEnvelope):
            return model.reader.read_clean(options.rows, options.columns) or None
        if self._type == CSV and (self._accept != CSV or plain_tables.can_repeat(self._body, options.asked)):
            return plain_tables.csv_rows(model, self._body)
        return plain_tables.arrow_rows(model, self._body) if self._type == ARROW and self._accept != CSV else None

    def _check_envelope(self) -> Options:
        if self._records is None or self._options is None:
            document = reading.parse_json(self._body, self._service.settings.max_rows)
            options, self._records = reading.checked_envelope(PREDICT_REQUEST, document, self._query.given)
            self._options = self._options or options
        return self._options

    def _kind(self, options: Options) -> tuple[object, ...]:
        return self._type, self._accept, options.interval is None, options.explain, options.on_error


class Dispatcher:
    """Hands a usual `POST /predict` straight to its handler, and all else to Flask. It is WSGI middleware.

    Setting up Flask's request context costs more than everything else in a one-row request.
    """

    def __init__(self, flask: WSGIApplication, service: Service) -> None:
        self._flask, self._service = flask, service

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            call = environ.get(_CALL) or self._decode(environ)
            reply = call and call.answer(environ)
        except Exception as error:
            return problem_response(error)(environ, start_response)
        if not reply:
            return self._flask(environ, start_response)
        start_response("200 OK", [*reply.headers, ("Content-Length", str(len(reply.body)))])
        return [reply.body]

    def queue_for(self, environ: WSGIEnvironment) -> Queue:
        """Chooses where a request runs. Its whole body has come, and can be read again."""
        queue = queue_by_route(environ["PATH_INFO"], int(environ["CONTENT_LENGTH"]))
        try:
            if queue is Queue.LIGHT and (call := self._decode(environ)):
                environ[_CALL] = call
                return call.queue()
        except Exception:
            environ["wsgi.input"].seek(0)  # The handler will meet the same error, and answer it.
        return queue

    def _decode(self, environ: WSGIEnvironment) -> PredictCall | None:
        if environ["PATH_INFO"] != "/predict" or environ["REQUEST_METHOD"] != "POST":
            return None
        kind, length = _USUAL_TYPES.get(environ.get("CONTENT_TYPE", "").lower()), environ.get("CONTENT_LENGTH", "")
        if not (kind and length.isdecimal()) or "HTTP_CONTENT_ENCODING" in environ:
            return None
        if (size := int(length)) > self._service.settings.max_body:
            return None
        environ[ROUTE] = "/predict"
        self._service.access.check(environ, "reader")
        return PredictCall(self._service, environ, environ["wsgi.input"].read(size), kind)
