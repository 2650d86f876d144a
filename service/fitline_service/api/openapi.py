"""The API's description, built from the routes and the schemas that they declare."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from flask import Flask
from marshmallow import Schema

from fitline_service import problems
from fitline_service.access import Level, View, level_of
from fitline_service.api.answer_schemas import Problem
from fitline_service.api.answers import JSON
from fitline_service.serving.options import LAST_VERSION

Content = type[Schema] | str | Mapping[str, type[Schema] | None] | None  # JSON, a media type, or several.

_PROBLEM = {problems.MEDIA_TYPE: Problem}
_PARAMETER = re.compile(r"<(?:(\w+)[^:>]*:)?(\w+)>")


@dataclass(frozen=True)
class Description:
    summary: str
    answer: Content
    errors: Sequence[int]
    status: int
    body: Content
    needs_body: bool
    query: type[Schema] | None
    refusal: Content


def described(
    summary: str,
    *,
    answer: Content = None,
    errors: Sequence[int] = (),
    status: int = 200,
    body: Content = None,
    needs_body: bool = True,
    query: type[Schema] | None = None,
    refusal: Content = _PROBLEM,
) -> Callable[[View], View]:
    """Puts a view in /openapi.json. `errors` are those beyond access and the store."""

    def mark(view: View) -> View:
        vars(view)["description"] = Description(summary, answer, errors, status, body, needs_body, query, refusal)
        return view

    return mark


def document(app: Flask, reads_are_open: bool) -> dict[str, Any]:
    from importlib.metadata import version

    from apispec import APISpec  # Few requests need it.
    from apispec.ext.marshmallow import MarshmallowPlugin

    about = "Linear models, trained from tables and served. Errors are RFC 9457 problem documents."
    spec = APISpec("Fitline", version("fitline"), "3.1.0", [MarshmallowPlugin()], info={"description": about})
    spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for rule in app.url_map.iter_rules():
        view = app.view_functions[rule.endpoint]
        if description := getattr(view, "description", None):
            operations = {
                method.lower(): {
                    "operationId": view.__name__.strip("_"),
                    "tags": [rule.endpoint.partition(".")[0]],
                    **_operation(description, level_of(view, method), reads_are_open),
                }
                for method in (rule.methods or set()) - {"HEAD", "OPTIONS"}
            }
            parameters = [_parameter(kind, name) for kind, name in _PARAMETER.findall(rule.rule)]
            spec.path(_PARAMETER.sub(r"{\2}", rule.rule), operations=operations, parameters=parameters)
    return spec.to_dict()


def _operation(description: Description, level: Level, reads_are_open: bool) -> dict[str, Any]:
    errors = {*description.errors, *(() if level == "public" else (401, 403, 503))}
    operation: dict[str, Any] = {"summary": description.summary}
    if level != "public":
        operation["security"] = [{"token": []}, *([{}] if level == "reader" and reads_are_open else [])]
    if description.query:
        operation["parameters"] = [{"in": "query", "schema": description.query}]
    if description.body:
        operation["requestBody"] = {"required": description.needs_body, **_content(description.body)}
        errors |= {400, 413, 415, 422}
    answers = {description.status: description.answer} | dict.fromkeys(sorted(errors), description.refusal)
    operation["responses"] = {
        str(status): {"description": HTTPStatus(status).phrase, **_content(content)}
        for status, content in answers.items()
    }
    return operation


def _content(content: Content) -> dict[str, Any]:
    if content is None:
        return {}
    if not isinstance(content, Mapping):
        content = {content: None} if isinstance(content, str) else {JSON: content}
    return {"content": {kind: {"schema": schema or {"type": "string"}} for kind, schema in content.items()}}


def _parameter(kind: str, name: str) -> dict[str, Any]:
    schema = {"type": "integer", "minimum": 1, "maximum": LAST_VERSION} if kind == "int" else {"type": "string"}
    return {"name": name, "in": "path", "required": True, "schema": schema}
