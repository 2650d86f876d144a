"""Reads what a request to predict or score asks for, from its query string, its Accept header and its JSON.

Clients repeat the first two, so both are remembered.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from marshmallow import Schema
from werkzeug.datastructures import MIMEAccept
from werkzeug.exceptions import NotAcceptable
from werkzeug.http import parse_accept_header

from fitline_models.core.errors import Fault, InputError, InvalidValuesError
from fitline_models.model.recipe import SPELLING_OPTIONS, Recipe
from fitline_service.api.answers import ARROW, CSV, JSON
from fitline_service.api.bodies import loaded
from fitline_service.serving.inference import Options

_OFFERS = {kind: kind for kind in (JSON, CSV, ARROW)} | {f"{kind}; charset=utf-8": kind for kind in (JSON, CSV)}
_BARE_FRACTION = re.compile(r"\bq=\.")  # Java 8 ends its default with */*; q=.2, which Werkzeug would drop.


@dataclass(frozen=True)
class QueryOptions:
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
    given = loaded(schema, dict(parse_qsl(text, keep_blank_values=True)))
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


_DECODER = msgspec.json.Decoder(CleanEnvelope)


def clean_envelope(body: bytes) -> CleanEnvelope | None:
    """Decodes a request to predict, leaving its rows as bytes. Returns None if it needs the schema."""
    try:
        if not body.isascii():
            body.decode()  # The decoders pass over the text of ignored columns.
        return _DECODER.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def checked_envelope(schema: Schema, document: Any, query: Mapping[str, Any]) -> tuple[Options, list[Any]]:
    """Returns a body's options and rows. The query string's options stand in for those that it leaves out."""
    if not (isinstance(document, dict) and "rows" in document):
        raise InvalidValuesError([Fault(None, "rows", 'Send an object that lists them: {"rows": [{...}, {...}]}.')])
    values = loaded(schema, {**query, **document})
    rows = values.pop("rows")
    return Options(**values), rows
