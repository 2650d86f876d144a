"""Runs the Flask app under uvicorn.

The app sees a request only once all of it has come, so a slow client holds a socket and never a thread. Small
predictions run on the event loop itself. Whatever `pace` sends back, and every other route, runs on threads.
"""

from __future__ import annotations  # Or an inner function's would be worked out for every request.

import asyncio
import io
import re
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote
from wsgiref.types import WSGIApplication, WSGIEnvironment

from werkzeug.exceptions import BadRequest

from fitline_service.api.answers import problem_response
from fitline_service.server.connection import LEFT
from fitline_service.serving import pace
from fitline_service.serving.pace import Lane

IN_MEMORY = 512 * 1024  # A larger body waits in a temporary file, and is heavy work.
_HARMLESS = 4096  # Bytes that anyone may send. The app checks the limit again.
_LINGER_SECONDS = 30

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Answer = tuple[Message, bytes]  # The message that starts a response, and its body.

_is_predicting = re.compile(
    r"/(predict|score|invocations|health|healthz|readyz|ping|v2/health/\w+|v2/models/.*/infer)"
).fullmatch
_SERVERS_HEADERS = frozenset({"Date", "X-Content-Type-Options"})
_ENVIRON = {
    "SCRIPT_NAME": "",
    "SERVER_PROTOCOL": "HTTP/1.1",
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "http",
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}


class Bridge:
    """An ASGI application. `body_limit` says how much a request may send, from its head alone."""

    def __init__(self, app: WSGIApplication, body_limit: Callable[[WSGIEnvironment], int]) -> None:
        self._app, self._body_limit = app, body_limit
        # Apart, so that neither large requests nor those that wait on a silent store hold up small predictions.
        self._lanes = {Lane.LIGHT: ThreadPoolExecutor(4, "light"), Lane.HEAVY: ThreadPoolExecutor(2, "heavy")}
        self._managing = ThreadPoolExecutor(8, "managing")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        environ, left, whole = _environ(scope), scope["state"][LEFT], False
        try:
            _check_head(scope, environ)
            body, whole = await self._body(environ, receive)
            with body:
                start, content = await self._answer(environ, body, left)
        except pace.Abandoned:
            return
        except Exception as error:
            start, content = _call(problem_response(error), environ, io.BytesIO())
        if left.done():
            return
        if not whole:
            start["headers"].append((b"connection", b"close"))
        await send(start)
        await send({"type": "http.response.body", "body": content, "more_body": not whole})
        if not whole:
            await _discard_the_rest(receive)
            await send({"type": "http.response.body"})

    async def _body(self, environ: WSGIEnvironment, receive: Receive) -> tuple[IO[bytes], bool]:
        """The body, and whether that is all of it. One past its limit is left for the app to refuse by its length."""
        declared = int(environ.get("CONTENT_LENGTH", 0))
        limit = declared if 0 < declared <= _HARMLESS else self._body_limit(environ)
        if declared > limit:
            return io.BytesIO(), False
        part, more = _part(await receive())
        body: IO[bytes] = io.BytesIO(part)
        size = len(part)
        if more:
            body = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 - The caller closes it.
            try:
                body.write(part)
                while more and size <= limit:
                    part, more = _part(await receive())
                    size += body.write(part)
                body.flush()
            except BaseException:
                with suppress(OSError):  # Closing flushes, which fails on a full disk.
                    body.close()
                raise
        environ["CONTENT_LENGTH"] = str(size)
        return body, not more

    async def _answer(self, environ: WSGIEnvironment, body: IO[bytes], left: asyncio.Future[None]) -> Answer:
        if not _is_predicting(environ["PATH_INFO"]):
            return await self._on_thread(self._managing, Lane.HEAVY, environ, body, left)
        lane = Lane.LOOP if int(environ["CONTENT_LENGTH"]) <= IN_MEMORY else Lane.HEAVY
        while True:
            try:
                if lane is Lane.LOOP:
                    return _call(self._app, environ, body)
                return await self._on_thread(self._lanes[lane], lane, environ, body, left)
            except pace.Slow as slow:
                lane = slow.lane

    async def _on_thread(
        self,
        threads: ThreadPoolExecutor,
        lane: Lane,
        environ: WSGIEnvironment,
        body: IO[bytes],
        left: asyncio.Future[None],
    ) -> Answer:
        """A request whose client has left is dropped if it is still waiting, and otherwise stops where it can."""

        def work() -> Answer:
            pace.this_thread.lane, pace.this_thread.client_left = lane, left.done
            return _call(self._app, environ, body)

        def drop(_: object) -> None:
            job.cancel()

        job = threads.submit(work)
        left.add_done_callback(drop)
        try:
            return await asyncio.wrap_future(job)
        except asyncio.CancelledError:
            raise pace.Abandoned from None
        finally:
            left.remove_done_callback(drop)


def _call(app: WSGIApplication, environ: WSGIEnvironment, body: IO[bytes]) -> Answer:
    start: Message = {"type": "http.response.start"}
    parts: list[bytes] = []

    def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Callable[[bytes], None]:
        start["status"] = int(status[:3])
        start["headers"] = [
            (name.encode(), value.encode("latin-1")) for name, value in headers if name not in _SERVERS_HEADERS
        ]
        return parts.append

    body.seek(0)
    response = app({**environ, "wsgi.input": body}, start_response)
    try:
        parts += response
    finally:
        if hasattr(response, "close"):
            response.close()
    return start, b"".join(parts)


async def _discard_the_rest(receive: Receive) -> None:
    """Closing with bytes unread resets the connection, and a client that is still sending would miss its 413."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass


def _part(message: Message) -> tuple[bytes, bool]:
    if message["type"] != "http.request":
        raise pace.Abandoned
    return message["body"], message["more_body"]


def _environ(scope: Message) -> WSGIEnvironment:
    environ: WSGIEnvironment = _ENVIRON.copy()
    for name, raw in scope["headers"]:
        if key := _key(name[:100]):
            value = raw.decode("latin-1")
            environ[key] = f"{environ[key]},{value}" if key in environ else value
    environ["REQUEST_METHOD"] = scope["method"]
    environ["PATH_INFO"] = unquote(scope["raw_path"].decode(), "latin-1")
    environ["QUERY_STRING"] = scope["query_string"].decode("latin-1")
    environ["SERVER_NAME"], environ["SERVER_PORT"] = map(str, scope["server"] or ("", 0))
    return environ


@lru_cache(maxsize=256)
def _key(name: bytes) -> str | None:
    """A header's key in the WSGI environment. One with an underscore could pose as another, so has none."""
    if b"_" in name:
        return None
    key = name.decode("latin-1").upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


def _check_head(scope: Message, environ: WSGIEnvironment) -> None:
    host = environ.get("HTTP_HOST")
    if "," in (host or "") or (host is None and scope["http_version"] == "1.1"):
        raise BadRequest("Send exactly one Host header.")
    if environ.pop("HTTP_TRANSFER_ENCODING", "chunked").lower() != "chunked":
        raise BadRequest("The only Transfer-Encoding is chunked.")
