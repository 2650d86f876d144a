"""Metrics, logs, drift and the journal."""

from flask import Flask

from fitline_service.telemetry.logs import configure_logging

__all__ = ["configure_logging", "install"]


def install(app: Flask) -> None:
    """Watches every request that `app` answers, lets candidates take part, and adds the routes that report."""
    # Imported here because the service itself imports `served` from this package.
    from fitline_service.serving.candidate import Candidates
    from fitline_service.serving.service import service_of
    from fitline_service.telemetry.recorder import Recorder
    from fitline_service.telemetry.routes import blueprint
    from fitline_service.telemetry.standings import Standings

    service = service_of(app)
    candidates = Candidates(app.wsgi_app, service.catalog, lambda trial: recorder.record_trial(trial))
    recorder: Recorder = Recorder(candidates, service.settings, service.store)
    app.wsgi_app = recorder  # type: ignore[method-assign]
    app.extensions["standings"] = Standings(service, recorder, candidates.shadow)
    service.on_start.append(lambda: recorder.keeper.sweep_daily(lambda: service.catalog.states().values()))
    service.on_stop += [candidates.shadow.stop, recorder.stop]
    app.register_blueprint(blueprint)
