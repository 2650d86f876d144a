"""What a request that changes a model may hold."""

from marshmallow import Schema, fields, validate

from fitline_service.api.schemas import about
from fitline_service.serving.options import LAST_VERSION

_VERSIONS = validate.Range(1, LAST_VERSION)


class _Change(Schema):
    reason = fields.String(validate=validate.Length(max=500), metadata=about("Kept in the history."))


class RollbackRequest(_Change):
    from_version = fields.Integer(
        strict=True, validate=_VERSIONS, metadata=about("Answers 409 unless this is live, so a repeat does no harm.")
    )


class PromoteRequest(_Change):
    version = fields.Integer(strict=True, required=True, validate=_VERSIONS)


class CandidateRequest(PromoteRequest):
    percent = fields.Float(
        load_default=0.0,
        validate=validate.Range(0, 100),
        metadata=about("Of the requests that name no version, how many it answers."),
    )
