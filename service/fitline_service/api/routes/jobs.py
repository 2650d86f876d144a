"""Uploading a table to train on. A trainer worker does the training, never this process."""

from typing import Any

from flask import Blueprint, Response, request, url_for

from fitline_models.core.errors import Fault, InvalidValuesError
from fitline_models.model.file_options import FILE_OPTIONS
from fitline_models.model.recipe import OPTIONS, Recipe
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.registry.jobs.job import JobList, JobStatus
from fitline_service.api.answers import json_response
from fitline_service.api.bodies import MULTIPART, loaded, uploaded_file
from fitline_service.api.openapi import described
from fitline_service.api.schemas import JobForm, JobOptions
from fitline_service.serving.service import current_service

blueprint = Blueprint("jobs", __name__, url_prefix="/jobs")


@blueprint.post("")
@described("Upload a table to train on", body={MULTIPART: JobForm}, status=202, answer=JobStatus, errors=(404, 409))
def submit_job(job_id: str | None = None) -> Response:
    service, file, schema = current_service(), uploaded_file(), JobOptions()
    form = _form()
    options = loaded(schema, {name: form.pop(name) for name in schema.fields if name in form})
    reading = {name: form.pop(name) for name in FILE_OPTIONS if options["retrain"] and name in form}
    recipe = _recipe(form, options)
    with service.catalog.changing():
        job = service.jobs.submit(
            file.stream,
            file.filename or "",
            recipe,
            options.get("name"),
            options["promote"],
            file.mimetype or None,
            reading,
            job_id,
        )
    response = json_response(job.document(for_admin=True), 202)
    response.location = url_for("jobs.show_job", job=job.id)
    return response


@blueprint.get("")
@described("List the jobs, newest first", answer=JobList)
def list_jobs() -> Response:
    return json_response(JobList([job.document(_is_admin()) for job in current_service().jobs.list()]))


@blueprint.get("/<job>")
@described("Follow a job", answer=JobStatus, errors=(404,))
def show_job(job: str) -> Response:
    return json_response(current_service().jobs.get(job).document(_is_admin()))


@blueprint.delete("/<job>")
@described("Cancel a job", answer=JobStatus, errors=(404, 409))
def cancel_job(job: str) -> Response:
    return json_response(current_service().jobs.cancel(job).document(for_admin=True))


def _is_admin() -> bool:
    return current_service().access.is_admin(request.environ)


def _form() -> dict[str, Any]:
    """The fields that are not blank. Only an option that is a list may come more than once."""
    form: dict[str, Any] = {}
    for name, given in request.form.lists():
        values = [value for value in given if value]
        repeatable = name in OPTIONS and OPTIONS[name].type == "texts"
        if len(values) > 1 and not repeatable:
            raise InvalidValuesError([Fault(None, name, "Given more than once. Keep one.")])
        if values:
            form[name] = values if repeatable else values[0]
    return form


def _recipe(form: dict[str, Any], options: dict[str, Any]) -> Recipe | None:
    if not options["retrain"]:
        return load_recipe(form)
    if faults := [Fault(None, name, "A retrain reuses the live recipe. Leave this out.") for name in form]:
        raise InvalidValuesError(faults)
    return None
