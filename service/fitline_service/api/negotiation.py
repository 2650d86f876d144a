"""What a request's query string and Accept header ask for. Clients repeat theirs, so both are remembered."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from marshmallow import Schema
from werkzeug.datastructures import MIMEAccept
from werkzeug.exceptions import NotAcceptable
from werkzeug.http import parse_accept_header

from fitline_models.core.errors import InputError
from fitline_models.model.file_options import SPELLING_OPTIONS
from fitline_models.model.recipe import Recipe
from fitline_service.api.answers import ARROW, CSV, JSON
from fitline_service.api.bodies import loaded
from fitline_service.serving.options import Options

_OFFERS = {kind: kind for kind in (JSON, CSV, ARROW)} | {f"{kind}; charset=utf-8": kind for kind in (JSON, CSV)}
_BARE_FRACTION = re.compile(r"\bq=\.")  # Java 8 ends its default with */*; q=.2, which Werkzeug would drop.


@dataclass(frozen=True)
class Query:
    given: dict[str, Any]
    options: Options
    reading: Recipe  # Of a CSV body.
    plain_csv: bool

    @property
    def respelt(self) -> bool:
        """Whether the query says how a table's numbers or dates are spelt."""
        return bool(self.reading.decimal or self.reading.date_format)

    def check_for_json(self) -> None:
        if self.respelt:
            raise InputError("decimal and date_format describe a table. In JSON, send numbers and ISO dates.")


@lru_cache(maxsize=128)
def read_query(schema: Schema, text: str) -> Query:
    given = loaded(schema, dict(parse_qsl(text, keep_blank_values=True)))
    reading = Recipe(
        target="", **{name: given.pop(name, None) for name in ("encoding", "delimiter", *SPELLING_OPTIONS)}
    )
    plain_csv = given.pop("plain_csv", False)
    return Query(given, Options(**given), reading, plain_csv)


@lru_cache(maxsize=32)
def answer_type(accept: str | None) -> str:
    if not accept:
        return JSON
    if best := parse_accept_header(_BARE_FRACTION.sub("q=0.", accept), MIMEAccept).best_match(_OFFERS):
        return _OFFERS[best]
    raise NotAcceptable(f"The answer can be {JSON}, {CSV} or {ARROW}. Accept one of them.")
