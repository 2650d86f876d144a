"""Speaks MLflow's scoring protocol, for the default model."""

from functools import partial
from typing import Any

from flask import Blueprint, Response, request
from marshmallow import fields
from werkzeug.exceptions import UnsupportedMediaType

from fitline_models.core.documents import Document, json_bytes
from fitline_models.core.errors import Fault, InputError, InvalidValuesError
from fitline_models.core.rows import Id, Rows
from fitline_models.core.text import quoted
from fitline_models.inference.prediction import PredictOptions
from fitline_service.access import public, reader
from fitline_service.api import openapi
from fitline_service.api.answers import CSV, JSON, Reply
from fitline_service.api.reading import parse_python_json, plain_body, table_body, validated
from fitline_service.api.routes.describing import readiness
from fitline_service.api.schemas import (
    OBJECT_OR_LIST,
    BoundedList,
    OpenSchema,
    ScoringParameters,
)
from fitline_service.api.table_bodies import predict_upload, table_headers
from fitline_service.serving.inference import MAX_COLUMNS, ModelCall, Options
from fitline_service.serving.service import current_service


class SplitFrame(OpenSchema):
    columns = BoundedList(fields.Raw(), MAX_COLUMNS, allow_none=True)
    data = BoundedList(required=True)


class Invocation(OpenSchema):
    """Holds the rows under exactly one of its first four keys."""

    dataframe_split = fields.Nested(SplitFrame)
    dataframe_records = BoundedList()
    instances = fields.Raw(metadata=OBJECT_OR_LIST)
    inputs = fields.Raw(metadata=OBJECT_OR_LIST)
    params = fields.Nested(ScoringParameters, allow_none=True)


class InvocationResult(Document):
    predictions: list[float | None]
    ids: list[Id] | None = None
    errors: list[Fault] | None = None


class InvocationError(Document):
    error_code: str
    message: str


blueprint = Blueprint("mlflow", __name__)
described = partial(openapi.described, refusal=InvocationError)

_FORMATS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_REQUEST, _PARAMETERS = Invocation(), ScoringParameters()
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def error_document(status: int, message: str) -> InvocationError:
    return InvocationError(_ERROR_CODES.get(status, "BAD_REQUEST"), message)


@blueprint.get("/ping")
@blueprint.get("/health", endpoint="scoring_health")
@public
@described("Whether the store has been read", answer="text/plain", errors=(503,))
def ping() -> Response:
    readiness()
    return Response("\n", mimetype="text/plain")


@blueprint.get("/version")
@described("Fitline's release", answer="text/plain")
def release() -> Response:
    return Response(openapi.release(), mimetype="text/plain")


@blueprint.post("/invocations")
@reader
@described(
    "Predict with the default model",
    body={JSON: Invocation, CSV: None},
    query=ScoringParameters,
    answer=InvocationResult,
    errors=(404,),
)
def invocations() -> Response:
    if not request.is_json and request.mimetype != CSV:
        raise UnsupportedMediaType(f"Set Content-Type to {JSON} or {CSV}.")
    inference = _begin()
    sent = validated(_REQUEST, parse_python_json(plain_body())) if request.is_json else {}
    upload, asked = None if request.is_json else table_body(), _asked(sent.get("params"))

    def respond(inference: ModelCall) -> Reply:
        prediction = (
            predict_upload(inference, upload, asked) if upload else inference.predict(_rows(inference, sent), asked)
        )
        whole = prediction.document()
        answer = InvocationResult(whole.predictions, whole.ids, whole.errors)
        return Reply(json_bytes(answer), table_headers(JSON, prediction.version, prediction.notices))

    return current_service().predict(inference, respond).response()


def _asked(params: dict[str, Any] | None) -> PredictOptions:
    """Returns the options. A CSV body has no place for `params`, so the query string may stand in."""
    return PredictOptions(**params or validated(_PARAMETERS, request.args))


def _begin() -> ModelCall:
    try:
        return current_service().begin(request.environ, Options())
    except InvalidValuesError:  # Its advice is to name a model, which this protocol cannot.
        raise InputError("The store has several models. Choose one with: fitline serve --default-model NAME") from None


def _rows(inference: ModelCall, sent: dict[str, Any]) -> Rows:
    if len(given := [name for name in _FORMATS if name in sent]) != 1:
        raise InputError(f"The body must hold exactly one of {quoted(_FORMATS)}.")
    data = sent[given[0]]
    if given == ["dataframe_split"]:
        rows, columns = data["data"], data.get("columns") and list(map(str, data["columns"]))
    else:
        rows, columns = _from_columns(inference, data) if isinstance(data, dict) else (data, None)
    if not (isinstance(rows, list) and rows):
        raise InputError(f'"{given[0]}" must hold at least one row.')
    inference.check_size(len(rows))
    if not columns and not isinstance(rows[0], dict):
        columns = inference.matrix_columns()
        if len(columns) == 1 and not isinstance(rows[0], list):
            rows = list(zip(rows))
    return inference.read(rows, columns or None)


def _from_columns(inference: ModelCall, data: dict[str, Any]) -> tuple[list[Any], list[str] | None]:
    """Returns the rows and names of an object of columns. An object of single values is one row."""
    if not any(isinstance(values, list) for values in data.values()):
        return [data], None
    if not all(isinstance(values, list) for values in data.values()) or len(set(map(len, data.values()))) > 1:
        raise InputError("Every column must be a list, and all of one length.")
    inference.check_size(max(map(len, data.values())))
    return list(zip(*data.values(), strict=True)), list(data)
