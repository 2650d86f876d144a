"""Speaks the Open Inference Protocol (KServe V2) over REST, with the binary tensor extension for inputs."""

from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from flask import Blueprint, request
from marshmallow import fields, validate

from fitline_models.core.arrays import Floats
from fitline_models.core.documents import Document
from fitline_models.core.errors import InputError, UnreadableError
from fitline_models.core.text import quote, quoted
from fitline_models.inference.prediction import Prediction, PredictOptions
from fitline_models.model.version import Version
from fitline_service.access import public, reader
from fitline_service.api import openapi
from fitline_service.api.answers import JSON
from fitline_service.api.protocols.tensors import DATATYPES, read_tensors
from fitline_service.api.reading import parse_python_json, plain_body, validated
from fitline_service.api.routes.describing import readiness
from fitline_service.api.schemas import (
    INTERVAL_LEVELS,
    BoundedList,
    OpenSchema,
    ScoringParameters,
    about,
)
from fitline_service.problems import encodable
from fitline_service.serving.inference import MAX_COLUMNS, ModelCall, Options
from fitline_service.serving.service import current_service


def _count(**options: Any) -> fields.Integer:
    return fields.Integer(strict=True, validate=validate.Range(0, 2**31), **options)


class InferParameters(ScoringParameters):
    interval = fields.Float(validate=INTERVAL_LEVELS, metadata=about("Adds the outputs `lower` and `upper`."))


class TensorParameters(OpenSchema):
    binary_data_size = _count(metadata=about("In place of `data`: its bytes follow the JSON."))


class InputTensor(OpenSchema):
    name = fields.String(required=True)
    shape = BoundedList(_count(), 32, required=True)
    datatype = fields.String(required=True, metadata=about(f"One of {', '.join(DATATYPES)}."))
    parameters = fields.Nested(TensorParameters, allow_none=True)
    data = BoundedList(allow_none=True)


class RequestedOutput(OpenSchema):
    name = fields.String(required=True)


class InferRequest(OpenSchema):
    id = fields.String(allow_none=True, validate=validate.Length(max=1024))
    parameters = fields.Nested(InferParameters, allow_none=True)
    inputs = BoundedList(fields.Nested(InputTensor), MAX_COLUMNS, required=True)
    outputs = BoundedList(fields.Nested(RequestedOutput), 5, allow_none=True)


class TensorMetadata(Document):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[Any]


class InferResponse(Document):
    """`parameters` holds `warnings`, one a line, if there are any."""

    model_name: str
    model_version: str
    outputs: list[OutputTensor]
    id: str | None = None
    parameters: dict[str, str] | None = None


class ServerMetadata(Document):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(Document):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class Health(Document):
    name: str | None = None
    live: bool | None = None
    ready: bool | None = None


class InferError(Document):
    error: str


blueprint = Blueprint("open_inference", __name__, url_prefix="/v2")
described = partial(openapi.described, refusal=InferError)

_MODEL, _VERSION = "/models/<name>", "/models/<name>/versions/<int:number>"
_HEADER_LENGTH = "Inference-Header-Content-Length"
_REQUEST = InferRequest()
_BODY = {JSON: InferRequest, "application/octet-stream": None}


def error_document(status: int, message: str) -> InferError:
    return InferError(message)


@blueprint.get("")
@described("The server's name and version")
def server_metadata() -> ServerMetadata:
    return ServerMetadata("fitline", openapi.release(), ["binary_tensor_data"])


@blueprint.get("/health/live")
@public
@described("Whether the process answers")
def server_live() -> Health:
    return Health(live=True)


@blueprint.get("/health/ready")
@public
@described("Whether the store has been read", errors=(503,))
def server_ready() -> Health:
    readiness()
    return Health(live=True, ready=True)  # The specification reads one, KServe the other.


@blueprint.get(_MODEL)
@blueprint.get(_VERSION, endpoint="version_metadata")
@described("The tensors of a version, by default the live one", errors=(404,))
def model_metadata(name: str, number: int | None = None) -> ModelMetadata:
    cache = current_service().cache
    version, state = cache.predictor(name, number).version, cache.states().get(name)
    inputs = [
        TensorMetadata(each.name, "FP64" if each.kind == "number" else "BYTES", [-1])
        for each in version.fit.model.features
    ]
    outputs = [TensorMetadata("prediction", "FP64", [-1])]
    outputs += (TensorMetadata(each, "BYTES", [-1]) for each in _id_outputs(version))
    versions = sorted({version.number, *(state.versions if state and number is None else ())})
    return ModelMetadata(version.name, list(map(str, versions)), "fitline", inputs, outputs)


@blueprint.get(f"{_MODEL}/ready")
@blueprint.get(f"{_VERSION}/ready", endpoint="version_ready")
@described("Whether a version can answer, by default the live one", errors=(404,))
def model_ready(name: str, number: int | None = None) -> Health:
    return Health(current_service().cache.predictor(name, number).version.name, ready=True)


@blueprint.post(f"{_MODEL}/infer")
@blueprint.post(f"{_VERSION}/infer", endpoint="version_infer")
@reader
@described("Predict with a version, by default the live one", body=_BODY, errors=(404,))
def model_infer(name: str, number: int | None = None) -> InferResponse:
    service = current_service()
    inference = service.begin(request.environ, Options(model=name, version=number))
    header, binary = _split_body()
    sent = validated(_REQUEST, parse_python_json(header))
    asked = PredictOptions(**sent.get("parameters") or {})

    def respond(inference: ModelCall) -> InferResponse:
        return _answer(inference.predict(read_tensors(inference, sent["inputs"], binary), asked), sent)

    return service.predict(inference, respond)


def _split_body() -> tuple[bytes, memoryview]:
    """Returns the JSON, and the tensors' bytes after it. Any content type will do: Triton's client sets none."""
    body = plain_body()
    length = request.headers.get(_HEADER_LENGTH, str(len(body)))
    if not (length.isdecimal() and len(length) < 20 and int(length) <= len(body)):
        raise UnreadableError(f"{_HEADER_LENGTH} must be the length in bytes of the JSON that starts the body.")
    return body[: int(length)], memoryview(body)[int(length) :]


def _outputs(prediction: Prediction) -> dict[str, Floats | list[str]]:
    """Returns each output's values. A tensor of text has no null, so the empty text stands for it."""
    outputs: dict[str, Floats | list[str]] = {"prediction": prediction.predictions}
    if prediction.bounds:
        outputs["lower"], outputs["upper"] = prediction.bounds
    for name, ids in zip(_id_outputs(prediction.version), prediction.id_columns().values(), strict=False):
        outputs[name] = [encodable(each or "") for each in ids]
    if prediction.errors is not None:
        outputs["error"] = reasons = [""] * len(prediction.predictions)
        for row, faults in groupby(prediction.errors, attrgetter("row")):
            reasons[row] = encodable(" ".join(f"{quote(each.field)}: {each.message}" for each in faults))
    return outputs


def _tensor(name: str, data: Floats | list[str]) -> OutputTensor:
    datatype, values = ("BYTES", data) if isinstance(data, list) else ("FP64", data.tolist())
    return OutputTensor(name, datatype, [len(data)], values)


def _answer(prediction: Prediction, asked: dict[str, Any]) -> InferResponse:
    outputs = _outputs(prediction)
    names = [each["name"] for each in asked.get("outputs") or ()] or list(outputs)
    if unknown := [name for name in names if name not in outputs]:
        raise InputError(
            f"There is no output {quote(unknown[0])}, only {quoted(outputs)}. "
            'The parameter "interval" adds "lower" and "upper", and "on_error" adds "error".'
        )
    return InferResponse(
        model_name=prediction.version.name,
        model_version=str(prediction.version.number),
        outputs=[_tensor(name, outputs[name]) for name in names],
        id=asked.get("id") and encodable(asked["id"]),
        parameters={"warnings": "\n".join(map(str, prediction.notices))} if prediction.notices else None,
    )


def _id_outputs(version: Version) -> list[str]:
    names = version.fit.record.id_columns if version.fit.record.recipe.id else ()
    return ["id"] if len(names) == 1 else [f"id_{name}" for name in names]
