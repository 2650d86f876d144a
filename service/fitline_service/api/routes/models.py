"""Looking at models, and changing what is live."""

from typing import Any

from flask import Blueprint, Response, request
from marshmallow import Schema

from fitline_models.registry.store.documents import (
    ModelDetail,
    ModelList,
    VersionRecord,
    model_document,
    models_document,
    stored_version_document,
)
from fitline_service.api.answers import json_response
from fitline_service.api.bodies import json_body, loaded, require_json
from fitline_service.api.change_schemas import CandidateRequest, PromoteRequest, RollbackRequest
from fitline_service.api.openapi import described
from fitline_service.serving.service import current_service

blueprint = Blueprint("models", __name__, url_prefix="/models")


@blueprint.get("")
@described("List the models", answer=ModelList)
def list_models() -> Response:
    """From memory, so that it still answers when the store does not."""
    catalog = current_service().catalog
    catalog.catch_up()
    document = models_document(catalog.states().values(), catalog.problems())
    document.store_error = catalog.store_error or catalog.write_error
    return json_response(document)


@blueprint.get("/<name>")
@described("A model's versions and history", answer=ModelDetail, errors=(404,))
def show_model(name: str) -> Response:
    service = current_service()
    document = model_document(service.store, name)
    document.error = document.error or service.catalog.problems().get(name)
    return json_response(document)


@blueprint.get("/<name>/versions/<int:number>")
@described("A version's record", answer=VersionRecord, errors=(404,))
def show_version(name: str, number: int) -> Response:
    return json_response(stored_version_document(current_service().store, name, number))


@blueprint.delete("/<name>/versions/<int:number>")
@described("Remove a version that is not live", status=204, errors=(404, 409))
def delete_version(name: str, number: int) -> Response:
    service = current_service()
    with service.catalog.changing():
        service.store.delete(name, number)
    return _no_content()


@blueprint.delete("/<name>")
@described("Remove a whole model", status=204, errors=(404, 409))
def delete_model(name: str) -> Response:
    service = current_service()
    with service.catalog.changing():
        service.store.delete_model(name)
    return _no_content()


@blueprint.put("/<name>/live")
@described("Make a version live", body=PromoteRequest, answer=ModelDetail, errors=(404, 409))
def promote(name: str) -> Response:
    service, asked = current_service(), _asked(PromoteRequest())
    with service.catalog.changing():
        service.store.promote(name, asked["version"], asked.get("reason"))
    return show_model(name)


@blueprint.post("/<name>/rollback")
@described(
    "Go back to the version that was live before",
    body=RollbackRequest,
    needs_body=False,
    answer=ModelDetail,
    errors=(404, 409),
)
def roll_back(name: str) -> Response:
    service, asked = current_service(), _asked(RollbackRequest()) if request.get_data() else {}
    with service.catalog.changing():
        service.store.rollback(name, asked.get("reason"), asked.get("from_version"))
    return show_model(name)


@blueprint.put("/<name>/candidate")
@described("Try a version beside the live one", body=CandidateRequest, answer=ModelDetail, errors=(404, 409))
def set_candidate(name: str) -> Response:
    service, asked = current_service(), _asked(CandidateRequest())
    with service.catalog.changing():
        service.store.set_candidate(name, asked["version"], asked["percent"], asked.get("reason"))
    return show_model(name)


@blueprint.delete("/<name>/candidate")
@described("Stop trying the candidate", answer=ModelDetail, errors=(404, 409))
def stop_candidate(name: str) -> Response:
    service = current_service()
    with service.catalog.changing():
        service.store.stop_candidate(name)
    return show_model(name)


def _no_content() -> Response:
    response = Response(status=204)
    del response.content_type
    return response


def _asked(schema: Schema) -> dict[str, Any]:
    require_json()
    return loaded(schema, json_body())
