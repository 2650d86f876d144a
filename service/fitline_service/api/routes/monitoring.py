"""`/metrics`, and a model's drift, true values and accuracy."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from flask import Blueprint, Response, current_app, request

from fitline_models.core.rows import Rows
from fitline_models.inference.records import RecordReader
from fitline_models.model.file_options import FILE_OPTIONS
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.version import Version
from fitline_models.monitoring.accuracy import watched_version
from fitline_service.api.answers import ARROW, CSV, JSON, json_response
from fitline_service.api.bodies import MULTIPART, json_body, loaded, saved_uploads, table_body
from fitline_service.api.openapi import described
from fitline_service.api.routes import monitoring_schemas as schemas
from fitline_service.serving.service import current_service
from fitline_service.telemetry.standings import Standings

blueprint = Blueprint("monitoring", __name__)


@blueprint.get("/models/<name>/drift")
@described(
    "Recent inputs and predictions against training",
    query=schemas.DriftQuery,
    answer=schemas.DriftReport,
    errors=(404, 422),
)
def show_drift(name: str) -> Response:
    drift = _standings().drift(name, loaded(schemas.DriftQuery(), request.args).get("version"))
    return json_response(drift.document(current_service().settings.drift))


@blueprint.post("/models/<name>/actuals")
@described(
    "Send the true values of rows that were predicted",
    body={JSON: schemas.ActualsRequest, CSV: None, ARROW: None, MULTIPART: schemas.ActualsForm},
    answer=schemas.ActualsReceipt,
    errors=(404, 409),
)
def send_actuals(name: str) -> Response:
    store = current_service().store
    state = store.state(name)
    with _sent_rows(watched_version(store, state)) as rows:
        return json_response(_standings().add_actuals(state, rows))


@blueprint.get("/models/<name>/accuracy")
@described(
    "How accurate the predictions turned out to be",
    query=schemas.AccuracyQuery,
    answer=schemas.AccuracyReport,
    errors=(404, 422),
)
def show_accuracy(name: str) -> Response:
    return json_response(accuracy_of(name, **loaded(schemas.AccuracyQuery(), request.args)))


def accuracy_of(name: str, period: str = "day") -> dict[str, Any]:
    """As much as the present request may see."""
    asked = loaded(schemas.AccuracyQuery(), {"period": period})
    return _standings().accuracy(name, asked["period"], current_service().access.is_admin(request.environ))


@blueprint.get("/metrics")
@described("Figures for Prometheus, summed over the workers", answer="text/plain")
def show_metrics() -> Response:
    from fitline_service.telemetry import metrics

    ledger = _standings().ledger()
    with ledger.transaction() as database:
        families = [*metrics.traffic_metrics(database), *metrics.event_metrics(database)]
    families += metrics.store_metrics(current_service())
    models = list(_standings().scraped(ledger))
    families += metrics.drift_metrics([drift for _, drift, _ in models if drift])
    families += metrics.accuracy_metrics([(state, summary) for state, _, summary in models if summary])
    return Response(metrics.exposition(families), content_type="text/plain; version=0.0.4; charset=utf-8")


def _standings() -> Standings:
    standings: Standings = current_app.extensions["standings"]
    return standings


@contextmanager
def _sent_rows(version: Version) -> Iterator[Iterator[Rows]]:
    """A table's layout may be given as it is for a job: in the form, or else in the query."""
    from fitline_models.io.sources.opening import open_table
    from fitline_models.monitoring.actuals import id_column, table_rows  # Polars is slow to import.

    key, target = id_column(version), version.fit.record.target
    if request.is_json:
        sent = loaded(schemas.ActualsRequest(), json_body())
        yield iter([RecordReader([target], id=[key]).read(sent["rows"], sent.get("columns"))])
        return
    with saved_uploads() if request.mimetype == MULTIPART else nullcontext([table_body()]) as uploads:
        given = request.args.to_dict() | request.form.to_dict()
        reading = {name: given[name] for name in FILE_OPTIONS if given.get(name)}
        with open_table(uploads, load_recipe({**reading, "target": target.name}), [key, target.name]) as table:
            yield table_rows(table, version)
