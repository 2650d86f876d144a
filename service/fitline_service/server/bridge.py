"""Runs the Flask app under uvicorn.

The app sees a request only once all of it has come, so a slow client holds a socket and never a thread. The request
then runs in the queue that is chosen for it: on the event loop itself, or on one of the pools of threads.

A request on the loop yields between decoding, predicting and sending. Those that came together then take each step in
a row, while its code is in the processor's cache (cohort scheduling), which serves about a sixth more of them.
"""

from __future__ import annotations  # Or an inner function's would be worked out for every request.

import asyncio
import io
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
from fitline_service.api.queues import LARGE_BODY_BYTES, THREADS, Queue
from fitline_service.server.connection import LEFT
from fitline_service.serving.inference import CLIENT_LEFT, ClientDisconnected

_LINGER_SECONDS = 30  # For reading the rest of a body that was refused.

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Answer = tuple[Message, bytes]  # The message that starts a response, and its body.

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
    """Serves a WSGI application over ASGI. `body_limit` says how much a request may send, from its head alone."""

    def __init__(
        self,
        app: WSGIApplication,
        body_limit: Callable[[WSGIEnvironment], int],
        queue_for: Callable[[WSGIEnvironment], Queue],
    ) -> None:
        self._app, self._body_limit, self._queue_for = app, body_limit, queue_for
        self._pools = {queue: ThreadPoolExecutor(count, queue.name.lower()) for queue, count in THREADS.items()}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        environ, left, whole = _environ(scope), scope["state"][LEFT], False
        try:
            _check_head(scope, environ)
            body, whole = await self._body(environ, receive)
            with body:
                environ["wsgi.input"] = body
                if pool := self._pools.get(self._queue_for(environ)):
                    start, content = await self._on_thread(pool, environ, left)
                else:
                    await asyncio.sleep(0)
                    start, content = _call(self._app, environ)
                    await asyncio.sleep(0)
        except (ClientDisconnected, asyncio.CancelledError):  # The client has left.
            return
        except Exception as error:
            start, content = _call(problem_response(error), environ)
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
        """Returns the body, and whether that is all of it. One past its limit is left for the app to refuse."""
        limit = self._body_limit(environ)
        if int(environ.get("CONTENT_LENGTH", 0)) > limit:
            return io.BytesIO(), False
        part, more = _part(await receive())
        body: IO[bytes] = io.BytesIO(part)
        size = len(part)
        if more:
            body = SpooledTemporaryFile(LARGE_BODY_BYTES)  # noqa: SIM115 - The caller closes it.
            try:
                body.write(part)
                while more and size <= limit:
                    part, more = _part(await receive())
                    size += body.write(part)
                body.seek(0)  # Which flushes it.
            except BaseException:
                with suppress(OSError):  # Closing flushes, which fails on a full disk.
                    body.close()
                raise
        environ["CONTENT_LENGTH"] = str(size)
        return body, not more

    async def _on_thread(
        self, pool: ThreadPoolExecutor, environ: WSGIEnvironment, left: asyncio.Future[None]
    ) -> Answer:
        """Runs the app. If the client leaves, the request is dropped from its queue, or else stops where it can."""

        def drop(_: object) -> None:
            job.cancel()

        environ[CLIENT_LEFT] = left.done
        job = pool.submit(_call, self._app, environ)
        left.add_done_callback(drop)
        try:
            return await asyncio.wrap_future(job)
        finally:
            left.remove_done_callback(drop)


def _call(app: WSGIApplication, environ: WSGIEnvironment) -> Answer:
    start: Message = {"type": "http.response.start"}
    parts: list[bytes] = []

    def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Callable[[bytes], None]:
        start["status"] = int(status[:3])
        start["headers"] = [
            (name.encode(), value.encode("latin-1")) for name, value in headers if name not in _SERVERS_HEADERS
        ]
        return parts.append

    response = app(environ, start_response)
    try:
        parts += response
    finally:
        if hasattr(response, "close"):
            response.close()
    return start, b"".join(parts)


async def _discard_the_rest(receive: Receive) -> None:
    """Reads on for a while, as closing with bytes unread would reset the connection and lose the 413."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass


def _part(message: Message) -> tuple[bytes, bool]:
    if message["type"] != "http.request":
        raise ClientDisconnected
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
    """Returns a header's key in the WSGI environment, or None if an underscore could let it pose as another."""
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
