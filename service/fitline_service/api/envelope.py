"""A JSON request to predict or score: which model, what is asked, and the rows.

A clean body is checked whole by compiled decoders. Any other goes to the marshmallow schemas, which
decide, and word the errors. A property test holds that the two agree.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from marshmallow import Schema

from fitline_models.core.errors import Fault, InvalidValuesError
from fitline_service.api.bodies import loaded
from fitline_service.serving.options import Options


class CleanEnvelope(Options, frozen=True, kw_only=True):
    rows: msgspec.Raw


_DECODER = msgspec.json.Decoder(CleanEnvelope)


def clean_envelope(body: bytes) -> CleanEnvelope | None:
    """A request to predict, with its rows still as bytes; None if it needs the schema."""
    try:
        if not body.isascii():
            body.decode()  # The decoders pass over the text of ignored columns.
        return _DECODER.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def checked_envelope(schema: Schema, document: Any, query: Mapping[str, Any]) -> tuple[Options, list[Any]]:
    """The query string's options stand in for those that the body leaves out."""
    if not (isinstance(document, dict) and "rows" in document):
        raise InvalidValuesError([Fault(None, "rows", 'Send an object that lists them: {"rows": [{...}, {...}]}.')])
    values = loaded(schema, {**query, **document})
    rows = values.pop("rows")
    return Options(**values), rows
