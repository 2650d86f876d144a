"""JSON responses."""

import numpy as np
import orjson
from flask import Response

from fitline_service import problems

JSON = "application/json"
CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.stream"


def json_bytes(document: object) -> bytes:
    """Arrays and dataclasses are welcome. NaN becomes null."""
    return orjson.dumps(document, _contiguous, orjson.OPT_SERIALIZE_NUMPY)


def json_response(document: object, status: int = 200) -> Response:
    return Response(json_bytes(document), status, content_type=JSON)


def problem_response(error: Exception) -> Response:
    problem = problems.problem_of(error)
    return Response(problem.body(), problem.status, problem.headers, content_type=problems.MEDIA_TYPE)


def _contiguous(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no JSON form.")
