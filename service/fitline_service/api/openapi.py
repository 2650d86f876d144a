"""Generates the API's description from the routes: marshmallow's schemas for requests, and the answers' types."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import wraps
from http import HTTPStatus
from typing import Any, ParamSpec, get_type_hints

import msgspec
from flask import Flask, Response
from marshmallow import Schema

from fitline_models.core.documents import ProblemDocument
from fitline_service import problems
from fitline_service.access import Level, level_of
from fitline_service.api.answers import JSON, json_response
from fitline_service.serving.inference import MAX_VERSION

# A marshmallow schema or a document's type, as JSON; or a media type; or several of those, each with its type.
Content = type | str | Mapping[str, type | None] | None

Arguments = ParamSpec("Arguments")

_PARAMETER = re.compile(r"<(?:(\w+)[^:>]*:)?(\w+)>")


@dataclass(frozen=True)
class Description:
    """Decorates a view to put it in /openapi.json, and to send any document that it returns as JSON."""

    summary: str
    _: KW_ONLY
    answer: Content = None  # By default, the document that the view is annotated to return.
    errors: Sequence[int] = ()  # Beyond those of access, the store, a query and a body.
    status: int = 200
    body: Content = None
    needs_body: bool = True
    query: type[Schema] | None = None
    refusal: type | None = None  # The document of its errors, unless that is a problem document.

    def __call__(self, view: Callable[Arguments, object]) -> Callable[Arguments, Response]:
        @wraps(view)
        def respond(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Response:
            answer = view(*args, **kwargs)
            return answer if isinstance(answer, Response) else json_response(answer)

        returned = get_type_hints(view)["return"]
        vars(respond)["description"] = self if returned is Response else replace(self, answer=returned)
        return respond

    def operation(self, level: Level, reads_are_open: bool, components: dict[str, Any]) -> dict[str, Any]:
        """Returns OpenAPI's operation object, and adds the schemas that it refers to to `components`."""
        errors, operation = set(self.errors), dict[str, Any](summary=self.summary)
        if level != "public":
            operation["security"] = [{"token": []}, *([{}] if level == "reader" and reads_are_open else [])]
            errors |= {401, 403, 503}
        if self.query:
            operation["parameters"] = [{"in": "query", "schema": self.query}]
            errors.add(422)
        if self.body:
            operation["requestBody"] = {"required": self.needs_body, **_content(self.body, components)}
            errors |= {400, 413, 415, 422}
        refusal = _content(self.refusal or {problems.MEDIA_TYPE: ProblemDocument}, components)
        answers = {self.status: _content(self.answer, components)} | dict.fromkeys(sorted(errors), refusal)
        responses = {str(status): {"description": HTTPStatus(status).phrase} | each for status, each in answers.items()}
        return operation | {"responses": responses}


described = Description


def document(app: Flask, reads_are_open: bool) -> dict[str, Any]:
    """Returns the OpenAPI document of every view that is `described`."""
    from apispec import APISpec  # Few requests need it.
    from apispec.ext.marshmallow import MarshmallowPlugin

    about = "Linear models, trained from tables and served. Errors are RFC 9457 problem documents."
    spec = APISpec("Fitline", release(), "3.1.0", [MarshmallowPlugin()], info={"description": about})
    spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for rule in app.url_map.iter_rules():
        view = app.view_functions[rule.endpoint]
        if description := getattr(view, "description", None):
            blueprint, _, endpoint = rule.endpoint.partition(".")
            names = {"operationId": endpoint, "tags": [blueprint]}
            operations = {
                method.lower(): names
                | description.operation(level_of(view, method), reads_are_open, spec.components.schemas)
                for method in (rule.methods or set()) - {"HEAD", "OPTIONS"}
            }
            parameters = [_parameter(kind, name) for kind, name in _PARAMETER.findall(rule.rule)]
            spec.path(_PARAMETER.sub(r"{\2}", rule.rule), operations=operations, parameters=parameters)
    return spec.to_dict()


def release() -> str:
    from importlib.metadata import version  # Slow to import.

    return version("fitline")


def _content(kinds: Content, components: dict[str, Any]) -> dict[str, Any]:
    def schema(kind: type) -> object:
        if issubclass(kind, Schema):
            return kind  # apispec converts it.
        (own,), referred = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        components.update(referred)
        return own

    if not isinstance(kinds, Mapping):
        kinds = {} if kinds is None else {kinds: None} if isinstance(kinds, str) else {JSON: kinds}
    return {"content": {name: {"schema": schema(kind or str)} for name, kind in kinds.items()}} if kinds else {}


def _parameter(kind: str, name: str) -> dict[str, Any]:
    schema = {"type": "integer", "minimum": 1, "maximum": MAX_VERSION} if kind == "int" else {"type": "string"}
    return {"name": name, "in": "path", "required": True, "schema": schema}
