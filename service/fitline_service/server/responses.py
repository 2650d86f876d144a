"""A whole request goes through the WSGI app, and comes out as the bytes of its response."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any
from wsgiref.handlers import format_date_time
from wsgiref.types import WSGIApplication

from fitline_service.http.problems import MEDIA_TYPE, Problem, problem_of
from fitline_service.server.requests import Request


def respond(app: WSGIApplication, request: Request) -> bytes:
    """The app's responses all state their length, so none needs chunking."""
    parts = [b""]

    def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Callable[[bytes], None]:
        parts[0] = _head(status, headers, request.keep_alive)
        return parts.append

    request.body.seek(0)
    try:
        body = app({**request.environ, "wsgi.input": request.body}, start_response)
        try:
            parts += body
        finally:
            if hasattr(body, "close"):
                body.close()
    except Exception as error:
        request.keep_alive = False
        return refusal(problem_of(error))
    return b"".join(parts)


def refusal(problem: Problem) -> bytes:
    """A response that the app had no part in. The connection closes after it."""
    body = problem.body()
    headers = [("Content-Type", MEDIA_TYPE), ("Content-Length", str(len(body)))]
    return _head(f"{problem.status} {problem.title}", headers, keep_alive=False) + body


def _head(status: str, headers: Sequence[tuple[str, str]], keep_alive: bool) -> bytes:
    lines = "\r\n".join(map(": ".join, headers))
    return f"HTTP/1.1 {status}\r\n{lines}\r\n{_ending(int(time.time()), keep_alive)}".encode("latin-1")


@lru_cache(maxsize=2)
def _ending(second: int, keep_alive: bool) -> str:
    return (
        f"Date: {format_date_time(second)}\r\n"
        f"Connection: {'keep-alive' if keep_alive else 'close'}\r\n"
        "X-Content-Type-Options: nosniff\r\n\r\n"
    )
