"""Defines the routes that show models, and change what is live."""

from flask import Blueprint, Response, request
from werkzeug.exceptions import Forbidden

from fitline_models.core.text import quoted
from fitline_models.registry.store.codec import encode
from fitline_models.registry.store.documents import (
    ModelDetail,
    ModelList,
    Pruned,
    VersionRecord,
    model_document,
    models_document,
)
from fitline_models.registry.store.snapshot import MEDIA_TYPE, redacted, snapshot_of
from fitline_service.api import schemas
from fitline_service.api.answers import no_content
from fitline_service.api.openapi import described
from fitline_service.api.reading import json_request, validated
from fitline_service.serving.service import current_service, is_admin

blueprint = Blueprint("models", __name__, url_prefix="/models")


@blueprint.get("")
@described("List the models")
def list_models() -> ModelList:
    """Answers from memory, so that it still works when the store does not."""
    cache = current_service().cache
    cache.catch_up()
    document = models_document(cache.states().values(), cache.problems())
    document.store_error = cache.store_error or cache.write_error
    return document


@blueprint.get("/<name>")
@described("A model's versions and history", errors=(404,))
def show_model(name: str) -> ModelDetail:
    return _detail(name)


def _detail(name: str) -> ModelDetail:
    service = current_service()
    document = model_document(service.store, name)
    document.error = document.error or service.cache.problems().get(name)
    return document


@blueprint.get("/<name>/versions/<int:number>")
@described("A version's record", errors=(404,))
def show_version(name: str, number: int) -> VersionRecord:
    return snapshot_of(current_service().store, name, number).record()


@blueprint.get("/<name>/download")
@described(
    "A version, for `fitline --store URL`", query=schemas.DownloadQuery, answer={MEDIA_TYPE: dict}, errors=(404,)
)
def download_version(name: str) -> Response:
    service, asked = current_service(), validated(schemas.DownloadQuery(), request.args)
    snapshot = snapshot_of(service.store, name, asked.get("version"))
    if asked.get("to_copy"):
        from fitline_models.monitoring.training_rows import with_training_rows  # Polars is slow to import.

        service.access.check(request.environ, "admin")
        snapshot = with_training_rows(service.store, snapshot)
    if not is_admin() and (private := snapshot.private_features()):
        raise Forbidden(
            f"{name}:{snapshot.version.number} holds labels of {quoted(private)} that only the admin may list, so it "
            "cannot be downloaded. Set FITLINE_TOKEN, or have the service predict: POST /predict."
        )
    content = encode(snapshot) if is_admin() else encode(snapshot, redacted)
    return Response(content, content_type=MEDIA_TYPE, headers={"Cache-Control": "no-store"})


@blueprint.delete("/<name>/versions/<int:number>")
@described("Remove a version that is not live", status=204, errors=(404, 409))
def delete_version(name: str, number: int) -> Response:
    with current_service().cache.changing() as store:
        store.delete(name, number)
    return no_content()


@blueprint.delete("/<name>")
@described("Remove a whole model, and cancel its jobs", query=schemas.DeleteQuery, status=204, errors=(404, 409))
def delete_model(name: str) -> Response:
    service = current_service()
    with service.cache.changing():
        service.jobs.delete_model(name, **validated(schemas.DeleteQuery(), request.args))
    return no_content()


@blueprint.post("/<name>/prune")
@described("Remove old versions", body=schemas.PruneRequest, errors=(404, 409))
def prune(name: str) -> Pruned:
    asked = json_request(schemas.PruneRequest())
    with current_service().cache.changing() as store:
        return Pruned(store.prune(name, asked["keep"]))


@blueprint.put("/<name>/live")
@described("Make a version live", body=schemas.PromoteRequest, errors=(404, 409))
def promote(name: str) -> ModelDetail:
    asked = json_request(schemas.PromoteRequest())
    with current_service().cache.changing() as store:
        store.promote(name, asked["version"], asked.get("reason"))
    return _detail(name)


@blueprint.post("/<name>/rollback")
@described(
    "Go back to the version that was live before", body=schemas.RollbackRequest, needs_body=False, errors=(404, 409)
)
def roll_back(name: str) -> ModelDetail:
    asked = json_request(schemas.RollbackRequest()) if request.get_data() else {}
    with current_service().cache.changing() as store:
        store.rollback(name, **asked)
    return _detail(name)


@blueprint.put("/<name>/candidate")
@described("Try a version beside the live one", body=schemas.CandidateRequest, errors=(404, 409))
def set_candidate(name: str) -> ModelDetail:
    asked = json_request(schemas.CandidateRequest())
    with current_service().cache.changing() as store:
        store.set_candidate(name, asked["version"], asked["percent"], asked.get("reason"))
    return _detail(name)


@blueprint.delete("/<name>/candidate")
@described("Stop trying the candidate", query=schemas.ChangeRequest, errors=(404, 409))
def stop_candidate(name: str) -> ModelDetail:
    with current_service().cache.changing() as store:
        store.stop_candidate(name, **validated(schemas.ChangeRequest(), request.args))
    return _detail(name)
