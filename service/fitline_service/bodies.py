"""Reading a request's body, and checking it with a schema."""

from collections.abc import Mapping
from typing import Any

import msgspec
from flask import request
from marshmallow import Schema, ValidationError
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import UnsupportedMediaType

from fitline_models.errors import Fault, InvalidValuesError, TooLargeError, UnreadableError
from fitline_models.recipe_schema import first_message
from fitline_service import pace
from fitline_service.service import current_service

MULTIPART = "multipart/form-data"

_MOST_FORM_PARTS = 10_000  # A wide table may have a `feature` part for each column.
_QUICK_BYTES = 16 * 1024  # marshmallow takes a few milliseconds over this much.
_DECODER = msgspec.json.Decoder(float_hook=float)  # 1e999 is then refused by row and field, as infinite.


def json_body() -> Any:
    return parse_json(request.get_data(), current_service().settings.max_rows)


def require_json() -> None:
    if not request.is_json:
        raise UnsupportedMediaType("Send JSON, with `Content-Type: application/json`.")


def uploaded_file() -> FileStorage:
    """The part named `file` of a multipart body."""
    if request.mimetype != MULTIPART:
        raise UnsupportedMediaType(f"Send the table as `file` in a {MULTIPART} body, as `curl -F` does.")
    request.max_form_parts = _MOST_FORM_PARTS
    if len(files := request.files.getlist("file")) == 1:
        return files[0]
    if not files and not request.form:
        raise UnreadableError("The body is empty, or is not valid multipart.")
    raise InvalidValuesError([Fault(None, "file", "Send one file, as in `curl -F file=@homes.csv`.")])


def parse_json(body: bytes, max_rows: int) -> Any:
    if len(body) > _QUICK_BYTES:
        pace.may_be_slow()
    refuse_crowded(body, max_rows)
    try:
        return _DECODER.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise UnreadableError("The body is nested too deeply.") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise UnreadableError(f"The body is not JSON in UTF-8: {error}.") from None


def refuse_crowded(body: bytes, max_rows: int) -> None:
    """Three bytes make an empty list or object, which takes 70 in memory. Count them before making any."""
    most = 2 * max_rows + 1000
    if len(body) > most and body.count(b"[") + body.count(b"{") > most:
        raise TooLargeError(f"A request may hold {max_rows:,} rows. Send them in several requests.")


def loaded(schema: Schema, document: object) -> dict[str, Any]:
    if not isinstance(document, Mapping):
        raise InvalidValuesError([Fault(None, "body", "Must be a JSON object.")])
    try:
        values: dict[str, Any] = schema.load(document)
    except ValidationError as error:
        faults = (Fault(None, name[:200], first_message(said)) for name, said in error.messages_dict.items())
        raise InvalidValuesError(faults) from None
    return values
