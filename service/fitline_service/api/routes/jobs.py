"""Defines the routes that take a table to train on. A trainer worker does the training, never this process."""

from typing import Any

from flask import Blueprint, Response, request, url_for

from fitline_models.core.errors import Fault, InvalidValuesError
from fitline_models.model.recipe import FILE_OPTIONS, Recipe
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.registry.job import JobId, JobList, JobStatus
from fitline_models.registry.store import snapshot
from fitline_models.registry.store.objects import unique_id
from fitline_service.api.answers import MULTIPART, json_response, no_content
from fitline_service.api.openapi import described
from fitline_service.api.reading import form_fields, uploaded_files, validated
from fitline_service.api.schemas import JobForm, JobOptions
from fitline_service.serving.service import current_service, is_admin

blueprint = Blueprint("jobs", __name__, url_prefix="/jobs")


@blueprint.post("")
@blueprint.put("/ids/<job>", endpoint="submit_reserved_job")
@described(
    "Upload a table to train on. Under a reserved id, a repeat gets the same job",
    body={MULTIPART: JobForm},
    status=202,
    answer=JobStatus,
    errors=(404, 409),
)
def submit_job(job: str | None = None) -> Response:
    service, schema = current_service(), JobOptions()
    files = [(each.filename or "", each.stream, each.mimetype or None) for each in uploaded_files()]
    form = form_fields(request.form)
    options = validated(schema, {name: form.pop(name) for name in schema.fields if name in form})
    inherits = options["retrain"] and "target" not in form
    reading = {name: form.pop(name) for name in FILE_OPTIONS if inherits and name in form}
    reading |= {name: "" for name in FILE_OPTIONS if name in options["detect"].split(",")}
    recipe = _recipe(form, inherits or files[0][2] == snapshot.MEDIA_TYPE)
    with service.cache.changing():
        retrain = options["retrain"] and not inherits
        queued = service.jobs.submit(files, recipe, options.get("name"), options["promote"], reading, job, retrain)
    response = json_response(queued.document(for_admin=True), 202)
    response.location = url_for("jobs.show_job", job=queued.id)
    return response


@blueprint.post("/ids")
@described("Reserve a job's id, so that its upload can be repeated or withdrawn")
def reserve_job() -> JobId:
    return JobId(unique_id())


@blueprint.delete("/ids/<job>")
@described("Cancel a job, even if its upload has yet to arrive", status=204, errors=(409, 422))
def withdraw_job(job: str) -> Response:
    current_service().jobs.withdraw(job)
    return no_content()


@blueprint.get("")
@described("List the jobs, newest first")
def list_jobs() -> JobList:
    return JobList([job.document(is_admin()) for job in current_service().jobs.list()])


@blueprint.get("/<job>")
@described("Follow a job", errors=(404,))
def show_job(job: str) -> JobStatus:
    return current_service().jobs.get(job).document(is_admin())


@blueprint.delete("/<job>")
@described("Cancel a job", errors=(404, 409))
def cancel_job(job: str) -> JobStatus:
    return current_service().jobs.cancel(job).document(for_admin=True)


def _recipe(form: dict[str, Any], has_one: bool) -> Recipe | None:
    if not has_one:
        return load_recipe(form)
    if faults := [
        Fault(None, name, "A retrain reuses the live recipe. Leave this out, or send a whole one, with its target.")
        for name in form
    ]:
        raise InvalidValuesError(faults)
    return None
