"""Builds the Flask app."""

import atexit
import threading
from collections.abc import Iterable
from functools import cache
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, current_app, request
from werkzeug.exceptions import RequestEntityTooLarge

from fitline_models.io.tables.limits import MB
from fitline_models.registry.store import Store
from fitline_service.access import level_of
from fitline_service.api.answers import problem_response, protocol_error
from fitline_service.api.predicting import Dispatcher
from fitline_service.api.protocols import mlflow, open_inference
from fitline_service.api.routes import describing, jobs, models, monitoring, predicting
from fitline_service.console import routes as console
from fitline_service.serving.inference import ROUTE
from fitline_service.serving.service import Service, current_service
from fitline_service.settings import Settings, read_settings
from fitline_service.telemetry.monitor import Monitor
from fitline_service.telemetry.recorder import Recorder
from fitline_service.tokens import admin_token


def create_app(settings: Settings | None = None) -> Flask:
    """Builds the service, by default with the environment's settings and the token that `fitline token` prints.

    It loads no model and starts no thread, so it is safe to fork afterwards.
    """
    settings = settings or read_settings(token=admin_token(Store()))
    app = Flask("fitline_service", static_folder=None)
    app.url_map.merge_slashes = False  # Merging answers with a redirect in HTML.
    app.extensions["fitline"] = service = Service(settings)
    app.before_request(_admit)
    app.register_error_handler(Exception, _answer_error)
    for routes in (predicting, models, jobs, describing, open_inference, mlflow, monitoring, console):
        app.register_blueprint(routes.blueprint)
    app.wsgi_app = app.extensions["dispatcher"] = Dispatcher(app.wsgi_app, service)  # type: ignore[method-assign]
    _install_telemetry(app, service)  # After the dispatcher, because it must see every request.
    if settings.host is None:
        app.wsgi_app = _starting(app.wsgi_app, service)  # type: ignore[method-assign, assignment]
    return app


def _install_telemetry(app: Flask, service: Service) -> None:
    """Records every request that `app` answers, and what the candidates make of it."""
    app.wsgi_app = recorder = Recorder(app.wsgi_app, service.settings, service.store)  # type: ignore[method-assign]
    app.extensions["monitor"] = Monitor(service, recorder)
    service.candidates.record = recorder.record_compared
    service.on_start.append(lambda: recorder.flusher.sweep_daily(lambda: service.cache.states().values()))
    service.on_stop.append(recorder.stop)


def _starting(app: WSGIApplication, service: Service) -> WSGIApplication:
    """Starts the service at each process's first request, as another server does not say when it has forked."""
    lock = threading.Lock()

    @cache
    def start() -> None:
        service.start()
        atexit.register(service.stop)
        service.cache.catch_up()

    def answer(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with lock:
            start()
        return app(environ, start_response)

    return answer


def _admit() -> None:
    """Checks access and then size, before any of the body is read."""
    access, environ = current_service().access, request.environ
    if not (rule := request.url_rule):
        return
    environ[ROUTE] = rule.rule
    if not rule.endpoint.endswith(".static"):
        access.check(environ, level_of(current_app.view_functions[rule.endpoint], request.method))
    request.max_content_length = limit = access.body_limit(environ)
    if (request.content_length or 0) > limit:
        raise RequestEntityTooLarge(
            f"The body is larger than the limit of {limit / MB:g} MB. Send less at a time, or raise "
            "FITLINE_MAX_BODY_MB (FITLINE_MAX_UPLOAD_MB for a job's file)."
        )


def _answer_error(error: Exception) -> Response:
    current_service().cache.report(error)
    if f"{request.path}/".startswith("/v2/"):  # An unknown path belongs to no blueprint.
        return protocol_error(error, open_inference.error_document)
    if request.blueprint == mlflow.blueprint.name:
        return protocol_error(error, mlflow.error_document)
    return problem_response(error)
