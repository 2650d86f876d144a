"""Defines the two protocols' request schemas and answer documents."""

from typing import Any

from marshmallow import EXCLUDE, Schema, fields, validate

from fitline_models.core.documents import Document
from fitline_models.core.errors import Fault
from fitline_models.core.rows import Id
from fitline_service.api.schemas import INTERVAL_LEVELS, OBJECT_OR_LIST, BoundedList, Leniency, about
from fitline_service.serving.options import MAX_COLUMNS

# The NumPy type of each binary element. BYTES are texts, each after its length.
DATATYPES = {
    "BOOL": "?", "UINT8": "u1", "UINT16": "<u2", "UINT32": "<u4", "UINT64": "<u8",
    "INT8": "i1", "INT16": "<i2", "INT32": "<i4", "INT64": "<i8",
    "FP16": "<f2", "FP32": "<f4", "FP64": "<f8", "BYTES": "O",
}  # fmt: skip


class _Lenient(Schema):
    """Ignores unknown keys, which clients add for other servers."""

    class Meta:
        unknown = EXCLUDE


def _count(**options: Any) -> fields.Integer:
    return fields.Integer(strict=True, validate=validate.Range(0, 2**31), **options)


class ScoringParameters(_Lenient, Leniency):
    pass


class InferParameters(ScoringParameters):
    interval = fields.Float(validate=INTERVAL_LEVELS, metadata=about("Adds the outputs `lower` and `upper`."))


class TensorParameters(_Lenient):
    binary_data_size = _count(metadata=about("In place of `data`: its bytes follow the JSON."))


class InputTensor(_Lenient):
    name = fields.String(required=True)
    shape = BoundedList(_count(), 32, required=True)
    datatype = fields.String(required=True, metadata=about(f"One of {', '.join(DATATYPES)}."))
    parameters = fields.Nested(TensorParameters, allow_none=True)
    data = BoundedList(allow_none=True)


class RequestedOutput(_Lenient):
    name = fields.String(required=True)


class InferRequest(_Lenient):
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


class SplitFrame(_Lenient):
    columns = BoundedList(fields.Raw(), MAX_COLUMNS, allow_none=True)
    data = BoundedList(required=True)


class Invocation(_Lenient):
    """Holds one of the first four."""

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
