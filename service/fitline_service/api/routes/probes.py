"""What an orchestrator asks. Neither probe needs a token, or waits on the store."""

from flask import Blueprint, Response
from werkzeug.exceptions import ServiceUnavailable

from fitline_models.core.documents import Document
from fitline_service.access import public
from fitline_service.api.answers import json_response
from fitline_service.api.openapi import described
from fitline_service.serving.service import current_service

blueprint = Blueprint("probes", __name__)


class Status(Document):
    status: str


@blueprint.get("/healthz")
@public
@described("Whether the process answers", answer=Status)
def health() -> Response:
    return json_response(Status("ok"))


@blueprint.get("/readyz")
@public
@described("Whether the store has been read, even if it is empty", answer=Status, errors=(503,))
def readiness() -> Response:
    if not current_service().catalog.ready:
        raise ServiceUnavailable("The store has not been read yet. The log says if it cannot be.")
    return json_response(Status("ready"))
