"""What the monitoring routes take and answer."""

from typing import Any

from marshmallow import Schema, fields, validate

from fitline_models.monitoring.report import FEWEST_SHOWN, PERIODS
from fitline_service.api.answer_schemas import Answer
from fitline_service.api.schemas import about
from fitline_service.serving.options import LAST_VERSION

_NULLABLE: dict[str, Any] = {"required": True, "allow_none": True}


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


class ActualsRequest(Schema):
    rows = fields.Raw(required=True, metadata={"type": "array", **about("Each has the id and the target.")})
    columns = fields.List(fields.String(), metadata=about("The names, if the rows are lists."))


class ActualsForm(Schema):
    file = fields.Raw(required=True, metadata={"type": "string", "format": "binary"})


class ActualsReceipt(Answer):
    model = fields.String(required=True)
    rows = fields.Integer(required=True, metadata=about("Distinct ids that came with a value."))
    matched = fields.Integer(required=True)
    unmatched = fields.Integer(required=True, metadata=about("Ids with no prediction. They are kept."))
    new = fields.Integer(required=True)
    corrected = fields.Integer(required=True)
    unchanged = fields.Integer(required=True)
    repeated = fields.Integer(required=True, metadata=about("Rows whose id came again further down."))
    blank = fields.Integer(required=True, metadata=about("Rows with no id or no value."))
    unmatched_ids = fields.List(fields.String(), required=True, metadata=about("The first few."))
    message = fields.String(required=True)


class AccuracyQuery(Schema):
    period = fields.String(load_default="day", validate=validate.OneOf(PERIODS))


class LiveMetrics(Answer):
    mae = fields.Float(required=True)
    rmse = fields.Float(required=True)
    mse = fields.Float(required=True)
    r2 = fields.Float(**_NULLABLE)
    bias = fields.Float(required=True, metadata=about("The mean of prediction minus true value."))


class ExpectedError(Answer):
    mae = fields.Float(**_NULLABLE)
    rmse = fields.Float(**_NULLABLE)


class _Figures(Answer):
    version = fields.Integer(required=True)
    predictions = fields.Integer(required=True, metadata=about("Distinct ids that it predicted."))
    rows = fields.Integer(required=True, metadata=about("Those that have a true value."))
    metrics = fields.Nested(
        LiveMetrics, **_NULLABLE, metadata=about(f"Under {FEWEST_SHOWN} rows, only the admin gets them.")
    )
    baseline = fields.Nested(LiveMetrics, **_NULLABLE, metadata=about("Of training's constant guess."))
    expected = fields.Nested(ExpectedError, required=True)


class RecentError(Answer):
    rows = fields.Integer(required=True)
    mae = fields.Float(required=True)
    threshold = fields.Float(required=True, metadata=about("Above this, the version has decayed."))


class VersionAccuracy(_Figures):
    live = fields.Boolean(required=True)
    candidate = fields.Boolean(required=True)
    recent = fields.Nested(RecentError, **_NULLABLE)
    decayed = fields.Boolean(required=True)


class PeriodAccuracy(_Figures):
    period = fields.Date(required=True, metadata=about("Its first day, in UTC."))


class PredictionDifference(Answer):
    rows = fields.Integer(required=True)
    mean = fields.Float(**_NULLABLE, metadata=about("Of the candidate's prediction minus the live version's."))
    mean_absolute = fields.Float(**_NULLABLE)
    largest = fields.Float(**_NULLABLE)
    refused = fields.Integer(required=True, metadata=about("Rows that only the live version accepted."))
    dropped = fields.Integer(required=True, metadata=about("Rows that the shadow had no time for."))


class CandidateAccuracy(Answer):
    version = fields.Integer(required=True)
    percent = fields.Float(required=True)
    message = fields.String(required=True)
    difference = fields.Nested(PredictionDifference, required=True)
    rows = fields.Integer(required=True, metadata=about("That both versions predicted, and that have a true value."))
    metrics = fields.Nested(LiveMetrics, **_NULLABLE)
    live_metrics = fields.Nested(LiveMetrics, **_NULLABLE)
    better = fields.String(**_NULLABLE, metadata=about("`candidate` or `live`, if that is clear."))


class ActualsCount(Answer):
    rows = fields.Integer(required=True)
    unmatched = fields.Integer(required=True)


class JournalGap(Answer):
    start = fields.DateTime(required=True)
    end = fields.DateTime(required=True)
    rows = fields.Integer(required=True)


class WorstMiss(Answer):
    id = fields.String(required=True)
    version = fields.Integer(required=True)
    prediction = fields.Float(required=True)
    actual = fields.Float(required=True)


class AccuracyReport(Answer):
    model = fields.String(required=True)
    target = fields.String(required=True)
    id = fields.String(**_NULLABLE, metadata=about("The id column."))
    live_version = fields.Integer(**_NULLABLE)
    as_of = fields.DateTime(required=True)
    decayed = fields.Boolean(required=True)
    message = fields.String(required=True)
    versions = fields.List(fields.Nested(VersionAccuracy), required=True)
    period = fields.String(required=True)
    periods = fields.List(fields.Nested(PeriodAccuracy), required=True)
    candidate = fields.Nested(CandidateAccuracy, **_NULLABLE)
    actuals = fields.Nested(ActualsCount, required=True)
    gaps = fields.List(fields.Nested(JournalGap), required=True)
    journal_error = fields.String(**_NULLABLE)
    worst = fields.List(fields.Nested(WorstMiss), metadata=about("For the admin only."))
