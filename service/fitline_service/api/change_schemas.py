"""What a request that changes a model may hold."""

from marshmallow import Schema, fields, validate

from fitline_service.api.schemas import about
from fitline_service.serving.options import LAST_VERSION

_VERSIONS = validate.Range(1, LAST_VERSION)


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
    version = fields.Integer(metadata=about("The live version, if left out."))


class PromoteRequest(ChangeRequest):
    version = fields.Integer(strict=True, required=True, validate=_VERSIONS)


class CandidateRequest(PromoteRequest):
    percent = fields.Float(
        load_default=0.0,
        validate=validate.Range(0, 100),
        metadata=about("Of the requests that name no version, how many it answers."),
    )
