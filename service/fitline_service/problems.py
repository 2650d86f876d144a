"""Turns every error into a status and an RFC 9457 problem document."""

import logging
import traceback
from dataclasses import dataclass
from http import HTTPStatus

from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound, RequestEntityTooLarge

from fitline_models.core import errors
from fitline_models.core.documents import ProblemDocument, json_bytes
from fitline_models.core.errors import Fault, Remedy
from fitline_models.core.text import listing

MEDIA_TYPE = "application/problem+json"

log = logging.getLogger(__name__)

_STATUSES: tuple[tuple[type[errors.FitlineError], int], ...] = (
    (errors.UnreadableError, 400),
    (errors.TooLargeError, 413),
    (errors.InputError, 422),
    (errors.NotFoundError, 404),
    (errors.ConflictError, 409),
    (errors.StoreError, 503),
)


@dataclass(frozen=True)
class HttpProblem:
    """Describes an error as HTTP tells it."""

    status: int
    detail: str
    headers: tuple[tuple[str, str], ...] = ()
    cause: errors.FitlineError | None = None

    @property
    def title(self) -> str:
        return HTTPStatus(self.status).phrase

    def body(self) -> bytes:
        document, cause = ProblemDocument("about:blank", self.title, self.status, encodable(self.detail)), self.cause
        if isinstance(cause, errors.InvalidValuesError) and cause.faults:
            document.error_count = cause.count
            document.errors = [Fault(it.row, encodable(it.field[:200]), encodable(it.message)) for it in cause.faults]
        if cause and cause.remedies:
            document.remedies = [Remedy(each.option, encodable(each.value)) for each in cause.remedies]
        return json_bytes(document)


def problem_of(error: Exception) -> HttpProblem:
    if isinstance(error, HTTPException):
        headers = [header for header in error.get_headers() if header[0] == "Allow"]
        if error.code == 401:
            headers.append(("WWW-Authenticate", 'Bearer realm="fitline"'))
        return HttpProblem(error.code or 500, _detail(error), headers=tuple(headers))
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return HttpProblem(status, str(error), (("Retry-After", "5"),) if status == 503 else (), error)
    # An exception's message may quote users' rows, so only its kind and place are logged.
    log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    if isinstance(error, OSError | MemoryError):
        cause = getattr(error, "strerror", None) or "out of memory"
        return HttpProblem(503, f"The server cannot do this now: {cause}. Try again later.")
    return HttpProblem(500, "Fitline has a bug. The server's log says where.")


def _detail(error: HTTPException) -> str:
    """Rewords Werkzeug's errors, whose own wording names no fix."""
    if isinstance(error, NotFound):
        return "There is no such route. /docs lists them."
    if isinstance(error, MethodNotAllowed):
        return f"This route takes {listing(sorted(set(error.valid_methods or ()) - {'HEAD', 'OPTIONS'}))}."
    if error.description == RequestEntityTooLarge.description:
        return "The body, or a form field in it, is too large. Send a table as a file, as `curl -F file=@` does."
    return error.description or error.name


def encodable(text: str) -> str:
    """Replaces any half of a surrogate pair, which Python's JSON parser lets through."""
    return text.encode(errors="replace").decode()
