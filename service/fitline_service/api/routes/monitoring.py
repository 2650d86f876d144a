"""Answers `/metrics`, and a model's drift, true values and accuracy."""

from contextlib import nullcontext

from flask import Blueprint, Response, current_app, request
from marshmallow import Schema, fields, validate

from fitline_models.model.recipe import ACTUALS_OPTIONS, OPTIONS
from fitline_models.monitoring.documents import PERIODS, AccuracyReport, ActualsReceipt
from fitline_models.monitoring.report import accuracy_report
from fitline_service.api.answers import ARROW, CSV, JSON, MULTIPART
from fitline_service.api.openapi import described
from fitline_service.api.reading import json_request, saved_uploads, table_body, validated
from fitline_service.api.schemas import about
from fitline_service.serving.inference import MAX_VERSION
from fitline_service.serving.service import current_service, is_admin
from fitline_service.telemetry.drift.verdicts import DriftReport
from fitline_service.telemetry.monitor import Monitor

blueprint = Blueprint("monitoring", __name__)


class DriftQuery(Schema):
    version = fields.Integer(validate=validate.Range(1, MAX_VERSION), metadata=about("Default: the live one."))


class AccuracyQuery(Schema):
    period = fields.String(load_default="day", validate=validate.OneOf(PERIODS))


class ActualsRequest(Schema):
    rows = fields.Raw(required=True, metadata={"type": "array", **about("Each has the id and the target.")})
    columns = fields.List(fields.String(), metadata=about("The names, if the rows are lists."))


class ActualsForm(Schema):
    file = fields.Raw(required=True, metadata={"type": "string", "format": "binary"})


@blueprint.get("/models/<name>/drift")
@described("Recent inputs and predictions against training", query=DriftQuery, errors=(404,))
def show_drift(name: str) -> DriftReport:
    return monitor().drift(name, validated(DriftQuery(), request.args).get("version"))


@blueprint.post("/models/<name>/actuals")
@described(
    "Send the true values of rows that were predicted",
    body={JSON: ActualsRequest, CSV: None, ARROW: None, MULTIPART: ActualsForm},
    errors=(404, 409),
)
def send_actuals(name: str) -> ActualsReceipt:
    """Takes the options for reading them as a job does: in the form, or else in the query."""
    from fitline_models.monitoring.actuals import TrueValues  # Polars is slow to import.

    with saved_uploads() if request.mimetype == MULTIPART else nullcontext(None) as uploads:
        given = {key: request.form.getlist(key) or request.args.getlist(key) for key in ACTUALS_OPTIONS}
        reading = {key: each if OPTIONS[key].type == "texts" else each[0] for key, each in given.items() if each}
        values = TrueValues(current_service().store, name, reading)
        monitor().flush_journal(name)
        if request.is_json:
            sent = json_request(ActualsRequest())
            receipt = values.add_records(sent["rows"], sent.get("columns"))
        else:
            receipt = values.add_table(uploads or [table_body()])
    monitor().took_true_values(values.paths)
    return receipt


@blueprint.get("/models/<name>/accuracy")
@described("How accurate the predictions turned out to be", query=AccuracyQuery, errors=(404,))
def show_accuracy(name: str) -> AccuracyReport:
    return accuracy_of(name)


def accuracy_of(name: str) -> AccuracyReport:
    """Returns the report that the present request asks for, with as much as it may see."""
    service, period = current_service(), validated(AccuracyQuery(), request.args)["period"]
    error = monitor().flush_journal(name)
    return accuracy_report(service.store, name, period, is_admin(), error)


@blueprint.get("/metrics")
@described("Figures for Prometheus, summed over the workers", answer="text/plain")
def show_metrics() -> Response:
    from fitline_service.telemetry.metrics import exposition

    text = exposition(current_service(), monitor())
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


def monitor() -> Monitor:
    found: Monitor = current_app.extensions["monitor"]
    return found
