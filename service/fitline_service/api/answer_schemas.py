"""What the routes answer, for the API's description. The tests hold real answers to it."""

from typing import Any

from marshmallow import INCLUDE, Schema, fields, validate

from fitline_models.registry.jobs import STATES
from fitline_service.api.schemas import about

_NULLABLE: dict[str, Any] = {"required": True, "allow_none": True}


class Answer(Schema):
    """Later releases may add keys."""

    class Meta:
        unknown = INCLUDE


class FaultDetail(Answer):
    row = fields.Integer(**_NULLABLE, metadata=about("Counts from 0. Null for an option or a whole column."))
    field = fields.String(required=True)
    message = fields.String(required=True)


class Remedy(Answer):
    option = fields.String(required=True)
    value = fields.String(required=True, metadata=about("A flag's is `true`."))


_REMEDIES = about("Options that would mend it. Any one will do.")


class Problem(Answer):
    type = fields.String(required=True)
    title = fields.String(required=True)
    status = fields.Integer(required=True)
    detail = fields.String(required=True)
    errors = fields.List(fields.Nested(FaultDetail), metadata=about("The first 20."))
    error_count = fields.Integer(metadata=about("Of them all."))
    remedies = fields.List(fields.Nested(Remedy), metadata=_REMEDIES)


class Metrics(Answer):
    r2 = fields.Float(**_NULLABLE)
    mse = fields.Float(**_NULLABLE)
    rmse = fields.Float(**_NULLABLE)
    mae = fields.Float(**_NULLABLE)


class Scores(Answer):
    train = fields.Nested(Metrics, required=True)
    test = fields.Nested(Metrics, **_NULLABLE)
    baseline = fields.Nested(Metrics, **_NULLABLE)
    line = fields.Nested(Metrics, allow_none=True, metadata=about("Of straight terms alone, beside `term=auto`."))
    last_season = fields.Nested(Metrics, allow_none=True, metadata=about("Of repeating a series' last season."))
    coverage = fields.Float(allow_none=True, metadata=about("The share of held-out rows inside their 90% interval."))


class RowCounts(Answer):
    read = fields.Integer(required=True)
    used = fields.Integer(required=True)
    dropped = fields.Integer(required=True)
    held_out = fields.Integer(required=True)


class _OfVersion(Answer):
    model = fields.String(required=True)
    version = fields.Integer(required=True)


class _OfRows(_OfVersion):
    warnings = fields.List(fields.String(), required=True)
    errors = fields.List(fields.Nested(FaultDetail), metadata=about("With `on_error=skip`: why rows were refused."))


def ids() -> fields.List[Any]:
    kinds = [{"type": kind} for kind in ("string", "integer", "number", "null")]
    return fields.List(fields.Raw(allow_none=True, metadata={"anyOf": kinds}), metadata=about("If trained with `id`."))


class Predictions(_OfRows):
    predictions = fields.List(fields.Float(allow_none=True), required=True)
    ids = ids()
    lower = fields.List(fields.Float(allow_none=True))
    upper = fields.List(fields.Float(allow_none=True))
    interval_method = fields.String()
    base = fields.Float()
    contributions = fields.List(fields.Dict(fields.String(), fields.Float(), allow_none=True))


class Score(_OfRows):
    rows = fields.Integer(required=True)
    metrics = fields.Nested(Metrics, required=True)
    baseline = fields.Nested(Metrics, required=True, metadata=about("Of training's best constant."))
    bias = fields.Float(**_NULLABLE, metadata=about("The mean of each prediction less its target."))
    coverage = fields.Float(metadata=about("With `interval`: the share of targets inside theirs."))


class Candidate(Answer):
    version = fields.Integer(required=True)
    percent = fields.Float(required=True)


class _Summary(Answer):
    created_at = fields.String(**_NULLABLE)
    target = fields.String(**_NULLABLE)
    metrics = fields.Nested(Scores, **_NULLABLE)
    rows = fields.Nested(RowCounts, **_NULLABLE)
    error = fields.String(**_NULLABLE, metadata=about("Why it cannot be loaded."))


class ModelSummary(_Summary):
    name = fields.String(required=True)
    live_version = fields.Integer(**_NULLABLE)
    candidate = fields.Nested(Candidate, **_NULLABLE)
    latest_version = fields.Integer(**_NULLABLE)
    version_count = fields.Integer(required=True)


class Models(Answer):
    models = fields.List(fields.Nested(ModelSummary), required=True)
    store_error = fields.String(metadata=about("Only while the store cannot be read or written."))


class VersionSummary(_Summary):
    version = fields.Integer(required=True)
    live = fields.Boolean(required=True)
    held = fields.String(**_NULLABLE, metadata=about("Why the gate kept it from going live."))


class Change(Answer):
    version = fields.Integer(required=True)
    action = fields.String(required=True)
    at = fields.String(required=True)
    reason = fields.String(required=True)


class Model(Answer):
    name = fields.String(required=True)
    live_version = fields.Integer(**_NULLABLE)
    candidate = fields.Nested(Candidate, **_NULLABLE)
    versions = fields.List(fields.Nested(VersionSummary), required=True)
    history = fields.List(fields.Nested(Change), required=True)
    error = fields.String(**_NULLABLE)


class Feature(Answer):
    name = fields.String(required=True)
    kind = fields.String(required=True, validate=validate.OneOf(["number", "category", "date"]))
    nullable = fields.Boolean(required=True)
    levels = fields.List(fields.String())


class Finding(Answer):
    code = fields.String(required=True)
    message = fields.String(required=True)
    remedies = fields.List(fields.Nested(Remedy), metadata=_REMEDIES)


class Training(Answer):
    optimizer = fields.String(required=True)
    epochs = fields.Integer(required=True)
    converged = fields.Boolean(required=True)
    rule = fields.String(allow_none=True, metadata=about("The update rule that ran."))
    errors = fields.String(metadata=about("The kind of standard errors: classical, hc3, newey_west or cluster."))
    log_scale = fields.Boolean(
        allow_none=True, metadata=about("Whether the coefficients are those of the target's logarithm.")
    )
    mean_factor = fields.Float(allow_none=True, metadata=about("Turns a log fit's exponential into the mean."))


class Provenance(Answer):
    release = fields.String(required=True, metadata=about("Of Fitline."))
    sources = fields.List(fields.String(), required=True)
    retrained_from = fields.Integer(allow_none=True)


class VersionRecord(_OfVersion):
    live = fields.Boolean(required=True)
    held = fields.String(**_NULLABLE)
    created_at = fields.String(required=True)
    target = fields.String(required=True)
    features = fields.List(fields.Nested(Feature), required=True)
    intercept = fields.Float(**_NULLABLE)
    coefficients = fields.Dict(fields.String(), fields.Float(allow_none=True), required=True)
    standard_errors = fields.Dict(fields.String(), fields.Float(allow_none=True), required=True)
    metrics = fields.Nested(Scores, required=True)
    rows = fields.Nested(RowCounts, required=True)
    training = fields.Nested(Training, required=True)
    findings = fields.List(fields.Nested(Finding), required=True)
    recipe = fields.Dict(required=True)
    series = fields.Dict(allow_none=True, metadata=about("For a table whose dates step evenly."))
    provenance = fields.Nested(Provenance, allow_none=True)


class Job(Answer):
    id = fields.String(required=True)
    state = fields.String(required=True, validate=validate.OneOf(STATES))
    progress = fields.Float(required=True, validate=validate.Range(0, 1))
    stage = fields.String(**_NULLABLE)
    model = fields.String(required=True)
    version = fields.Integer(**_NULLABLE)
    live = fields.Boolean(**_NULLABLE)
    held = fields.String(**_NULLABLE)
    error = fields.String(**_NULLABLE)
    field = fields.String(allow_none=True, metadata=about("The option or column that `error` is about."))
    remedies = fields.List(fields.Nested(Remedy), metadata=_REMEDIES)
    file = fields.String(required=True)
    attempts = fields.Integer(required=True)
    created_at = fields.String(required=True)
    ended_at = fields.String(**_NULLABLE)


class Jobs(Answer):
    jobs = fields.List(fields.Nested(Job), required=True)


class Status(Answer):
    status = fields.String(required=True)
