"""Metrics, logs and drift."""

from flask import Flask

from fitline_service.monitoring.logs import configure_logging

__all__ = ["configure_logging", "install"]


def install(app: Flask) -> None:
    """Watches every request that `app` answers, and adds `/metrics` and the drift route."""
    # Imported here because the service itself imports `served` from this package.
    from fitline_service.monitoring.recorder import Recorder
    from fitline_service.monitoring.routes import blueprint
    from fitline_service.serving.service import service_of

    service = service_of(app)
    app.extensions["recorder"] = recorder = Recorder(app.wsgi_app, service.settings)
    app.wsgi_app = recorder  # type: ignore[method-assign]
    service.on_stop.append(recorder.stop)
    app.register_blueprint(blueprint)
