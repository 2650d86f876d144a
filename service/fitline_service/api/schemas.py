"""Defines what a request may hold, apart from its rows. These schemas validate, and describe the API."""

from typing import Any, get_args

from marshmallow import EXCLUDE, Schema, fields, validate

from fitline_models.model.recipe_schema import RecipeSchema
from fitline_models.registry.job import Promotion
from fitline_service.serving.inference import MAX_COLUMNS, MAX_VERSION

# Generators of clients leave out a route if one of its arrays has no `items`.
OBJECT_OR_LIST = {"anyOf": [{"type": "object"}, {"type": "array", "items": {}}]}

_VERSIONS = validate.Range(1, MAX_VERSION)
INTERVAL_LEVELS = validate.Range(0, 1, min_inclusive=False, max_inclusive=False)


def about(description: str, **more: Any) -> dict[str, Any]:
    return {"description": description, **more}


class _Level(fields.Float):
    """Accepts only a number. marshmallow's own field also takes a string."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> float:
        if isinstance(value, str):
            raise self.make_error("invalid")
        return super()._deserialize(value, attr, data, **kwargs)


class _Flag(fields.Boolean):
    """Accepts only true or false. marshmallow's own field also takes 1 and "yes"."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise self.make_error("invalid")
        return value


class BoundedList(fields.List[Any]):
    """Refuses a long list before it looks at the items. Raw items are left for the reader of rows to check."""

    def __init__(self, item: fields.Field[Any] | None = None, most: int | None = None, **options: Any) -> None:
        options.setdefault("validate", validate.Length(max=most) if most else None)
        super().__init__(item or fields.Raw(allow_none=True), **options)

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(value, list):
            raise self.make_error("invalid")
        self._validate(value)
        return value if type(self.inner) is fields.Raw else super()._deserialize(value, attr, data, **kwargs)


_MODEL = about("May be left out if there is one, or a default.")
_VERSION = about("The live version, if left out.")
_INTERVAL = about("The level of a prediction interval. Adds `lower` and `upper`, or to a score, `coverage`.")
_EXPLAIN = about("Adds `base` and `contributions`, which sum to each prediction.")


def _error_or(otherwise: str, description: str) -> fields.String:
    return fields.String(
        load_default="error", validate=validate.OneOf(["error", otherwise]), metadata=about(description)
    )


class Leniency(Schema):
    """Holds the options that accept or skip rows that would be refused. Every protocol takes them."""

    # marshmallow keeps fields apart from its own `unknown`.
    unknown = _error_or("average", "For a category that training never saw.")  # type: ignore[assignment]
    missing = _error_or("average", "For a blank in a feature that had none in training.")
    on_error = _error_or("skip", "With `skip`, a refused row gets null and an entry in `errors`.")


class OpenSchema(Schema):
    """Ignores unknown keys, which clients add for other servers."""

    class Meta:
        unknown = EXCLUDE


class ScoringParameters(OpenSchema, Leniency):
    """Holds the same options as the parameters of another server's protocol."""


class _Choice(Leniency):
    model = fields.String(allow_none=True, metadata=_MODEL)


class ScoreQuery(_Choice):
    version = fields.Integer(validate=_VERSIONS, metadata=_VERSION)
    interval = fields.Float(validate=INTERVAL_LEVELS, metadata=_INTERVAL)
    encoding = fields.String(metadata=about("Of a CSV body, if it is not detected rightly."))
    delimiter = fields.String(metadata=about("Of a CSV body, if it is not detected rightly."))
    decimal = fields.String(validate=validate.OneOf([".", ","]), metadata=about("A table's decimal mark."))
    date_format = fields.String(metadata=about("How a table's dates are spelt, such as %d/%m/%Y."))


class PredictQuery(ScoreQuery):
    explain = fields.Boolean(metadata=_EXPLAIN)
    plain_csv = fields.Boolean(metadata=about("Answer with commas and decimal points, whatever a CSV body has."))


class ScoreRequest(_Choice):
    version = fields.Integer(strict=True, allow_none=True, validate=_VERSIONS, metadata=_VERSION)
    interval = _Level(allow_none=True, validate=INTERVAL_LEVELS, metadata=_INTERVAL)
    rows = BoundedList(
        fields.Raw(metadata=OBJECT_OR_LIST),
        required=True,
        validate=validate.Length(min=1, error="Send at least one row."),
        metadata=about("Objects keyed by column, or lists beside `columns`."),
    )
    columns = BoundedList(fields.String(), MAX_COLUMNS, allow_none=True, metadata=about("For rows that are lists."))


class PredictRequest(ScoreRequest):
    explain = _Flag(metadata=_EXPLAIN)


class ForecastRequest(Schema):
    model = fields.String(allow_none=True, metadata=_MODEL)
    version = fields.Integer(strict=True, allow_none=True, validate=_VERSIONS, metadata=_VERSION)
    periods = fields.Integer(strict=True, required=True, metadata=about("How many dates to go ahead."))
    interval = _Level(allow_none=True, validate=INTERVAL_LEVELS, metadata=_INTERVAL)
    explain = _Flag(metadata=_EXPLAIN)
    where = fields.Dict(allow_none=True, metadata=about("Only the series with these keys: a value or a list for each."))
    total_by = fields.List(
        fields.String(), allow_none=True, metadata=about("Adds up the series that share these keys, or all if empty.")
    )


class JobOptions(Schema):
    name = fields.String(metadata=about("The model. The file's stem, if left out."))
    promote = fields.String(load_default="auto", validate=validate.OneOf(get_args(Promotion)))
    retrain = fields.Boolean(
        load_default=False, metadata=about("Reuse the live recipe of `name`, in place of all but a file's options.")
    )
    detect = fields.String(
        load_default="", metadata=about("With `retrain`: file options to detect afresh, such as `sheet,header_row`.")
    )


class JobForm(JobOptions, RecipeSchema):  # type: ignore[misc, valid-type]
    target = fields.String(metadata=about("The column to predict. Needed unless `retrain` is true."))
    file = fields.Raw(
        required=True, metadata=about("The table. Repeat it for several files.", type="string", format="binary")
    )


PREDICT_QUERY, PREDICT_REQUEST = PredictQuery(), PredictRequest()
FORECAST_REQUEST = ForecastRequest()
SCORE_QUERY, SCORE_REQUEST = ScoreQuery(), ScoreRequest()


class ChangeRequest(Schema):
    reason = fields.String(validate=validate.Length(max=500), metadata=about("Kept in the history."))


class RollbackRequest(ChangeRequest):
    from_version = fields.Integer(
        strict=True, validate=_VERSIONS, metadata=about("Answers 409 unless this is live, so a repeat does no harm.")
    )
    to_version = fields.Integer(
        strict=True, validate=_VERSIONS, metadata=about("Answers 409 unless the rollback would make this live.")
    )


class PruneRequest(Schema):
    keep = fields.Integer(
        strict=True, required=True, validate=validate.Range(0), metadata=about("How many of the newest versions stay.")
    )


class DeleteQuery(Schema):
    latest_version = fields.Integer(validate=_VERSIONS, metadata=about("Answers 409 if there is a later version."))


class DownloadQuery(Schema):
    to_copy = fields.Boolean(metadata=about("Adds what another store needs. Only for the admin."))
    version = fields.Integer(metadata=about("The live version, if left out."))


class PromoteRequest(ChangeRequest):
    version = fields.Integer(strict=True, required=True, validate=_VERSIONS)


class CandidateRequest(PromoteRequest):
    percent = fields.Float(
        load_default=0.0,
        validate=validate.Range(0, 100),
        metadata=about("Of the requests that name no version, how many it answers."),
    )
