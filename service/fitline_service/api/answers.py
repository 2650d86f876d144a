"""Defines media types, and the responses that routes return."""

from collections.abc import Callable
from typing import NamedTuple

from flask import Response

from fitline_models.core.documents import json_bytes
from fitline_service import problems

JSON = "application/json"
CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.stream"
MULTIPART = "multipart/form-data"


class Reply(NamedTuple):
    """Holds a successful answer, free of Flask."""

    body: bytes
    headers: list[tuple[str, str]]

    def response(self) -> Response:
        return Response(self.body, headers=self.headers)


def json_response(document: object, status: int = 200) -> Response:
    return Response(json_bytes(document), status, content_type=JSON)


def no_content() -> Response:
    response = Response(status=204)
    del response.content_type
    return response


def problem_response(error: Exception) -> Response:
    problem = problems.problem_of(error)
    return Response(problem.body(), problem.status, problem.headers, content_type=problems.MEDIA_TYPE)


def protocol_error(error: Exception, document: Callable[[int, str], object]) -> Response:
    """Answers an error with another protocol's `document`. Those say 400 where Fitline's own routes say 422."""
    problem = problems.problem_of(error)
    status = 400 if problem.status == 422 else problem.status
    body = json_bytes(document(status, problems.encodable(problem.detail)))
    return Response(body, status, problem.headers, content_type=JSON)
