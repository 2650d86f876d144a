"""Defines the JSON documents that routes answer and `--json` prints. OpenAPI is generated from their types."""

from typing import Any

import msgspec

from fitline_models.core.errors import Fault, Remedy


class Document(msgspec.Struct, omit_defaults=True):
    """Encodes as a JSON object, without the fields that hold their defaults."""


class ProblemDocument(Document):
    """Describes an RFC 9457 error, with the first 20 of `error_count` wrong values and alternative `remedies`."""

    type: str
    title: str
    status: int
    detail: str
    error_count: int | None = None
    errors: list[Fault] | None = None
    remedies: list[Remedy] | None = None


# Encodes documents, dataclasses and NumPy's values. A number that is not finite becomes null.
json_bytes = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode


def as_json(value: object) -> Any:
    """Returns the dictionaries and lists that a JSON parser would make of `value`."""
    return msgspec.json.decode(json_bytes(value))
