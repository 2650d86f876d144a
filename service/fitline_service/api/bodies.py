"""Reads a request's body, and checks it against a schema."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import msgspec
from flask import request
from marshmallow import Schema, ValidationError
from marshmallow.exceptions import SCHEMA
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import UnsupportedMediaType

from fitline_models.core.errors import Fault, InputError, InvalidValuesError, TooLargeError, UnreadableError
from fitline_service.serving.service import current_service

if TYPE_CHECKING:
    from fitline_models.io.sources.source import Upload

MULTIPART = "multipart/form-data"

_MOST_FORM_PARTS = 10_000  # A wide table may have a `feature` part for each column.
_DECODER = msgspec.json.Decoder(float_hook=float)  # 1e999 is then refused by row and field, as infinite.
_NOT_FINITE = re.compile(rb"[:,\[] ?(?:NaN|-?Infinity)")
_ONE_LINE = re.compile(rb"[^\x00-\x08\x0a-\x1f]++")  # Text alone: a compressed table has control bytes.


def plain_body() -> bytes:
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise UnsupportedMediaType("Send the body without compression.")
    return whole_body()


def whole_body() -> bytes:
    body = request.get_data()
    if request.content_length is None:
        request.stream.read(1)  # Werkzeug cuts a chunked body at the limit, and refuses it only if asked for more.
    return body


def json_body() -> Any:
    return parse_json(plain_body(), current_service().settings.max_rows)


def table_body() -> "Upload":
    return table_upload(whole_body(), request.content_type or "")


def table_upload(body: bytes, content_type: str) -> "Upload":
    """Wraps a body for the reader of tables, which knows a compressed one by its first bytes."""
    from fitline_models.io.sources.source import Upload

    if content_type.lower().startswith("text/") and _ONE_LINE.fullmatch(body):
        raise InputError(
            "The body is one line, but a table needs a line of names and then rows. "
            "With curl, use --data-binary: -d removes line breaks."
        )
    return Upload("The body", body, content_type or None)


def require_json() -> None:
    if not request.is_json:
        raise UnsupportedMediaType("Send JSON, with `Content-Type: application/json`.")


def uploaded_files() -> list[FileStorage]:
    """Returns the parts named `file` of a multipart body, of which there must be at least one."""
    if request.mimetype != MULTIPART:
        raise UnsupportedMediaType(f"Send the table as `file` in a {MULTIPART} body, as `curl -F` does.")
    request.max_form_parts = _MOST_FORM_PARTS
    if files := request.files.getlist("file"):
        return files
    if not request.form:
        raise UnreadableError("The body is empty, or is not valid multipart.")
    raise InvalidValuesError([Fault(None, "file", "Send a file, as in `curl -F file=@homes.csv`.")])


@contextmanager
def saved_uploads(most: int = _MOST_FORM_PARTS) -> Iterator[list["Upload"]]:
    """Yields those files on disk, where the reader takes them a piece at a time."""
    from fitline_models.io.sources.source import Upload

    if len(files := uploaded_files()) > most:
        raise InvalidValuesError([Fault(None, "file", f"Send at most {most}.")])
    with TemporaryDirectory(prefix="fitline-") as folder:
        uploads = []
        for position, file in enumerate(files):
            file.save(path := Path(folder, str(position)))
            uploads.append(Upload(file.filename or "The file", path, file.content_type))
        yield uploads


def parse_json(body: bytes, max_rows: int) -> Any:
    if not body:
        raise UnreadableError("The body is empty. Send a JSON object.")
    refuse_crowded(body, max_rows)
    try:
        return _DECODER.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise UnreadableError("The body is nested too deeply.") from None
    except (msgspec.DecodeError, ValueError) as error:
        advice = " JSON has no NaN or Infinity: send null for a missing value." if _NOT_FINITE.search(body) else ""
        raise UnreadableError(f"The body is not JSON in UTF-8: {error}.{advice}") from None


def parse_python_json(body: bytes) -> Any:
    """Parses JSON in which a missing value may be a bare NaN, as the clients of other protocols write it."""
    try:
        return parse_json(body, current_service().settings.max_rows)
    except UnreadableError:
        if b"NaN" in body:
            with suppress(ValueError, RecursionError):
                return json.loads(body, parse_constant=lambda word: None if word == "NaN" else float(word))
        raise


def refuse_crowded(body: bytes, max_rows: int) -> None:
    """Counts lists and objects before parsing any: three bytes make an empty one, which takes 70 in memory."""
    most = 2 * max_rows + 1000
    if len(body) > most and body.count(b"[") + body.count(b"{") > most:
        raise TooLargeError(f"A request may hold {max_rows:,} rows. Send them in several requests.")


def loaded(schema: Schema, document: object) -> dict[str, Any]:
    """Checks a document against a schema. A fault names its whole path, such as inputs.0.shape."""
    if not isinstance(document, Mapping):
        raise InvalidValuesError([Fault(None, "body", "Must be a JSON object.")])
    try:
        return dict(schema.load(document))
    except ValidationError as error:
        raise InvalidValuesError(starmap(_fault, error.messages_dict.items())) from None


def _fault(path: str, messages: Any) -> Fault:
    while isinstance(messages, dict):
        key, messages = next(iter(messages.items()))
        path += "" if key == SCHEMA else f".{key}"
    return Fault(None, path[:200], messages[0])
