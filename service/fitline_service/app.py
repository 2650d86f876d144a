"""The Flask app factory."""

from flask import Flask, Response, current_app, request
from werkzeug.exceptions import RequestEntityTooLarge

from fitline_models.errors import StoreError
from fitline_service import console, monitoring, protocols
from fitline_service.http.access import level_of
from fitline_service.http.answers import problem_response
from fitline_service.http.shortcut import Shortcut
from fitline_service.monitoring import served
from fitline_service.routes import describing, jobs, models, predicting, probes
from fitline_service.serving.service import Service, current_service
from fitline_service.settings import MB, Settings


def create_app(settings: Settings) -> Flask:
    """Reads nothing from the store and starts no thread, so it is safe to fork afterwards."""
    app = Flask("fitline_service", static_folder=None)
    app.url_map.merge_slashes = False  # Merging answers with a redirect in HTML.
    app.extensions["fitline"] = service = Service(settings)
    app.before_request(_admit)
    app.register_error_handler(Exception, _answer_error)
    for routes in (predicting, models, jobs, probes, describing):
        app.register_blueprint(routes.blueprint)
    console.install(app)
    protocols.install(app)
    app.wsgi_app = Shortcut(app.wsgi_app, service)  # type: ignore[method-assign]
    monitoring.install(app)  # Last, because it wraps everything else.
    return app


def _admit() -> None:
    """Access first, then size, and both before any of the body is read."""
    access, environ = current_service().access, request.environ
    if not (rule := request.url_rule):
        return
    environ[served.ROUTE] = rule.rule
    if not rule.endpoint.endswith(".static"):
        access.check(environ, level_of(current_app.view_functions[rule.endpoint], request.method))
    request.max_content_length = limit = access.body_limit(environ)
    if (request.content_length or 0) > limit:
        raise RequestEntityTooLarge(
            f"The body is larger than the limit of {limit / MB:g} MB. Send less at a time, or raise "
            "FITLINE_MAX_BODY_MB (FITLINE_MAX_UPLOAD_MB for a job's file)."
        )


def _answer_error(error: Exception) -> Response:
    if isinstance(error, StoreError):
        current_service().catalog.report(error)
    return problem_response(error)
