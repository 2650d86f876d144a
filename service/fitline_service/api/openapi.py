"""The API's description, built from the routes and the schemas that they declare."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import msgspec
from flask import Flask
from marshmallow import Schema

from fitline_models.core.documents import ProblemDocument
from fitline_service import problems
from fitline_service.access import Level, View, level_of
from fitline_service.api.answers import JSON
from fitline_service.serving.options import LAST_VERSION

# A marshmallow schema or a document's type, as JSON; or a media type; or several of those, each with its type.
Content = type | str | Mapping[str, type | None] | None

_PROBLEM = {problems.MEDIA_TYPE: ProblemDocument}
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
    components: dict[str, Any] = {}

    def content(kinds: Content) -> dict[str, Any]:
        if not isinstance(kinds, Mapping):
            kinds = {} if kinds is None else {kinds: None} if isinstance(kinds, str) else {JSON: kinds}
        schemas = {media_type: {"schema": _schema(kind or str, components)} for media_type, kind in kinds.items()}
        return {"content": schemas} if schemas else {}

    for rule in app.url_map.iter_rules():
        view = app.view_functions[rule.endpoint]
        if description := getattr(view, "description", None):
            operations = {
                method.lower(): {
                    "operationId": view.__name__.strip("_"),
                    "tags": [rule.endpoint.partition(".")[0]],
                    **_operation(description, level_of(view, method), reads_are_open, content),
                }
                for method in (rule.methods or set()) - {"HEAD", "OPTIONS"}
            }
            parameters = [_parameter(kind, name) for kind, name in _PARAMETER.findall(rule.rule)]
            spec.path(_PARAMETER.sub(r"{\2}", rule.rule), operations=operations, parameters=parameters)
    spec.components.schemas.update(components)
    return spec.to_dict()


def _operation(
    description: Description, level: Level, reads_are_open: bool, content: Callable[[Content], dict[str, Any]]
) -> dict[str, Any]:
    errors = {*description.errors, *(() if level == "public" else (401, 403, 503))}
    operation: dict[str, Any] = {"summary": description.summary}
    if level != "public":
        operation["security"] = [{"token": []}, *([{}] if level == "reader" and reads_are_open else [])]
    if description.query:
        operation["parameters"] = [{"in": "query", "schema": description.query}]
    if description.body:
        operation["requestBody"] = {"required": description.needs_body, **content(description.body)}
        errors |= {400, 413, 415, 422}
    answers = {description.status: description.answer} | dict.fromkeys(sorted(errors), description.refusal)
    operation["responses"] = {
        str(status): {"description": HTTPStatus(status).phrase, **content(kinds)} for status, kinds in answers.items()
    }
    return operation


def _schema(kind: type, components: dict[str, Any]) -> object:
    """Returns a type's JSON Schema, and adds those that it refers to. apispec converts marshmallow's itself."""
    if issubclass(kind, Schema):
        return kind
    (schema,), referred = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    components.update(referred)
    return schema


def _parameter(kind: str, name: str) -> dict[str, Any]:
    schema = {"type": "integer", "minimum": 1, "maximum": LAST_VERSION} if kind == "int" else {"type": "string"}
    return {"name": name, "in": "path", "required": True, "schema": schema}
