"""Holds the code that the two protocols share."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flask import Response

from fitline_models.core.errors import InputError, UnreadableError
from fitline_models.core.text import quoted
from fitline_service.api.answers import json_response
from fitline_service.api.bodies import parse_json
from fitline_service.problems import encodable, problem_of
from fitline_service.serving.loaded import Run
from fitline_service.serving.service import current_service


def parse_python_json(body: bytes) -> Any:
    """Parses JSON in which a missing value may be a bare NaN, as these protocols' clients write it."""
    try:
        return parse_json(body, current_service().settings.max_rows)
    except UnreadableError:
        if b"NaN" in body:
            with suppress(ValueError, RecursionError):
                return json.loads(body, parse_constant=lambda word: None if word == "NaN" else float(word))
        raise


def names_by_position(run: Run) -> list[str]:
    """Returns the columns of a bare matrix, which are the live version's features even for its candidate."""
    features = run.live.model.features
    names = [each.name for each in features]
    if any(each.kind != "number" for each in features):
        raise InputError(f"This model has a category or a date, so its features go by name: {quoted(names)}.")
    return names


def refusal(error: Exception, shape: Callable[[int, str], object]) -> Response:
    """Answers an error in a protocol's `shape`. Both answer 400 where Fitline's own routes say 422."""
    current_service().catalog.report(error)
    problem = problem_of(error)
    status = 400 if problem.status == 422 else problem.status
    response = json_response(shape(status, encodable(problem.detail)), status)
    response.headers.extend(problem.headers)
    return response
