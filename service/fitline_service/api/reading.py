"""Reads a request's body, query string and Accept header. Clients repeat the last two, so those are cached."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from flask import request
from marshmallow import Schema, ValidationError
from marshmallow.exceptions import SCHEMA
from werkzeug.datastructures import FileStorage, MIMEAccept
from werkzeug.exceptions import NotAcceptable, UnsupportedMediaType
from werkzeug.http import parse_accept_header

from fitline_models.core.errors import Fault, InputError, InvalidValuesError, TooLargeError, UnreadableError
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import OPTIONS, SPELLING_OPTIONS, Recipe
from fitline_service.api.answers import ARROW, CSV, JSON, MULTIPART
from fitline_service.serving.inference import Options
from fitline_service.serving.service import current_service

_MAX_FORM_PARTS = 10_000  # A wide table may have a `feature` part for each column.
_DECODER = msgspec.json.Decoder(float_hook=float)  # 1e999 is then refused by row and field, as infinite.
_NOT_FINITE = re.compile(rb"[:,\[] ?(?:NaN|-?Infinity)")
_ONE_LINE = re.compile(rb"[^\x00-\x08\x0a-\x1f]++")  # Text alone: a compressed table has control bytes.
_OFFERS = {kind: kind for kind in (JSON, CSV, ARROW)} | {f"{kind}; charset=utf-8": kind for kind in (JSON, CSV)}
_BARE_FRACTION = re.compile(r"\bq=\.")  # Java 8 ends its default with */*; q=.2, which Werkzeug would drop.


def plain_body() -> bytes:
    """Returns the body, and refuses a compressed one."""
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


def table_body() -> Upload:
    return table_upload(whole_body(), request.content_type or "")


def table_upload(body: bytes, content_type: str) -> Upload:
    """Wraps a body for the reader of tables, which knows a compressed one by its first bytes."""
    if content_type.lower().startswith("text/") and _ONE_LINE.fullmatch(body):
        raise InputError(
            "The body is one line, but a table needs a line of names and then rows. "
            "With curl, use --data-binary: -d removes line breaks."
        )
    return Upload("The body", body, content_type or None)


def json_request(schema: Schema) -> dict[str, Any]:
    """Returns the body, which must be JSON that passes `schema`."""
    if not request.is_json:
        raise UnsupportedMediaType("Send JSON, with `Content-Type: application/json`.")
    return validated(schema, json_body())


def form_fields(names: Iterable[str]) -> dict[str, Any]:
    """Returns those of the form's fields that are not blank. Only an option that is a list may come more than once."""
    form: dict[str, Any] = {}
    for name in names:
        # Browsers send every break as CRLF.
        values = [value.replace("\r\n", "\n") for value in request.form.getlist(name) if value]
        repeatable = name in OPTIONS and OPTIONS[name].type == "texts"
        if len(values) > 1 and not repeatable:
            raise InvalidValuesError([Fault(None, name, "Given more than once. Keep one.")])
        if values:
            form[name] = values if repeatable else values[0]
    return form


def uploaded_files() -> list[FileStorage]:
    """Returns the parts named `file` of a multipart body, of which there must be at least one."""
    if request.mimetype != MULTIPART:
        raise UnsupportedMediaType(f"Send the table as `file` in a {MULTIPART} body, as `curl -F` does.")
    request.max_form_parts = _MAX_FORM_PARTS
    if files := request.files.getlist("file"):
        return files
    if not request.form:
        raise UnreadableError("The body is empty, or is not valid multipart.")
    raise InvalidValuesError([Fault(None, "file", "Send a file, as in `curl -F file=@homes.csv`.")])


@contextmanager
def saved_uploads(most: int = _MAX_FORM_PARTS) -> Iterator[list[Upload]]:
    """Yields those files on disk, where the reader takes them a piece at a time."""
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


def validated(schema: Schema, document: object) -> dict[str, Any]:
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


@dataclass(frozen=True)
class QueryOptions:
    """Holds the query string of a request to predict or score."""

    given: dict[str, Any]
    options: Options
    reading: Recipe  # Of a CSV body.
    plain_csv: bool
    describes_table: bool  # It says how a table is laid out or spelt.

    def check_for_json(self) -> None:
        if self.reading.decimal or self.reading.date_format:
            raise InputError("decimal and date_format describe a table. In JSON, send numbers and ISO dates.")


@lru_cache(maxsize=128)
def read_query(schema: Schema, text: str) -> QueryOptions:
    given = validated(schema, dict(parse_qsl(text, keep_blank_values=True)))
    reading = {name: given.pop(name, None) for name in ("encoding", "delimiter", *SPELLING_OPTIONS)}
    plain_csv = given.pop("plain_csv", False)
    return QueryOptions(given, Options(**given), Recipe(target="", **reading), plain_csv, any(reading.values()))


@lru_cache(maxsize=32)
def answer_type(accept: str | None) -> str:
    if not accept:
        return JSON
    if best := parse_accept_header(_BARE_FRACTION.sub("q=0.", accept), MIMEAccept).best_match(_OFFERS):
        return _OFFERS[best]
    raise NotAcceptable(f"The answer can be {JSON}, {CSV} or {ARROW}. Accept one of them.")


class CleanEnvelope(Options, frozen=True, kw_only=True):
    rows: msgspec.Raw


_ENVELOPE_DECODER = msgspec.json.Decoder(CleanEnvelope)


def clean_envelope(body: bytes) -> CleanEnvelope | None:
    """Decodes a request to predict, leaving its rows as bytes. Returns None if it needs the schema."""
    try:
        if not body.isascii():
            body.decode()  # The decoders pass over the text of ignored columns.
        return _ENVELOPE_DECODER.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def checked_envelope(schema: Schema, document: Any, query: Mapping[str, Any]) -> tuple[Options, list[Any]]:
    """Returns a body's options and rows. The query string's options stand in for those that it leaves out."""
    if not (isinstance(document, dict) and "rows" in document):
        raise InvalidValuesError([Fault(None, "rows", 'Send an object that lists them: {"rows": [{...}, {...}]}.')])
    values = validated(schema, {**query, **document})
    rows = values.pop("rows")
    return Options(**values), rows
