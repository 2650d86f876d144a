"""`/metrics` and `/models/NAME/drift`."""

from collections.abc import Iterator
from contextlib import suppress
from time import time

from flask import Blueprint, Response, current_app, request
from marshmallow import Schema, fields, validate

from fitline_models.errors import FitlineError
from fitline_models.version.version import Version
from fitline_service.http.answer_schemas import Answer
from fitline_service.http.answers import json_response
from fitline_service.http.bodies import loaded
from fitline_service.http.openapi import described
from fitline_service.http.schemas import LAST_VERSION, about
from fitline_service.monitoring.drift import Drift, judge
from fitline_service.monitoring.ledger import Ledger
from fitline_service.monitoring.recorder import Recorder
from fitline_service.monitoring.windows import counted_versions, read_windows
from fitline_service.serving.service import current_service

blueprint = Blueprint("monitoring", __name__)


class DriftQuery(Schema):
    version = fields.Integer(validate=validate.Range(1, LAST_VERSION), metadata=about("Default: the live one."))


class DriftVerdict(Answer):
    psi = fields.Float(required=True, allow_none=True, metadata=about("Null while there are too few rows."))
    threshold = fields.Float(required=True, allow_none=True)
    drifted = fields.Boolean(required=True)
    window = fields.String(required=True, allow_none=True, metadata=about("`day`, or the `latest` rows."))


class DriftReport(Answer):
    model = fields.String(required=True)
    version = fields.Integer(required=True)
    enabled = fields.Boolean(required=True)
    rows = fields.Integer(required=True)
    window_seconds = fields.Integer(required=True)
    minimum_rows = fields.Integer(required=True)
    enough_rows = fields.Boolean(required=True)
    drifted = fields.Boolean(required=True)
    message = fields.String(required=True)
    features = fields.Dict(fields.String(), fields.Nested(DriftVerdict), required=True)
    prediction = fields.Nested(DriftVerdict, required=True)


@blueprint.get("/models/<name>/drift")
@described("Recent inputs and predictions against training", query=DriftQuery, answer=DriftReport, errors=(404, 422))
def show_drift(name: str) -> Response:
    service, asked = current_service(), loaded(DriftQuery(), request.args)
    version = service.catalog.predictor(name, asked.get("version")).version
    return json_response(_drift(_settled_ledger(), version).document(service.settings.drift))


@blueprint.get("/metrics")
@described("Figures for Prometheus, summed over the workers", answer="text/plain")
def show_metrics() -> Response:
    from fitline_service.monitoring import metrics

    ledger = _settled_ledger()
    with ledger.transaction() as database:
        families = metrics.traffic_metrics(database)
    families += metrics.store_metrics(current_service())
    families += metrics.drift_metrics(list(_live_drifts(ledger)))
    return Response(metrics.exposition(families), content_type="text/plain; version=0.0.4; charset=utf-8")


def _settled_ledger() -> Ledger:
    recorder: Recorder = current_app.extensions["recorder"]
    return recorder.settled_ledger()


def _drift(ledger: Ledger, version: Version) -> Drift:
    with ledger.transaction() as database:
        windows = read_windows(database, version, time())
    return judge(version, windows)


def _live_drifts(ledger: Ledger) -> Iterator[Drift]:
    catalog = current_service().catalog
    with ledger.transaction() as database:
        counted = counted_versions(database)
    for name, number in sorted(counted.intersection(catalog.live_versions().items())):
        with suppress(FitlineError):  # It cannot be loaded, which `fitline_model_failing` reports.
            yield _drift(ledger, catalog.predictor(name, number).version)
