"""Bytes from one client become whole requests. llhttp, through httptools, does the parsing."""

import io
import tempfile
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import IO
from urllib.parse import unquote, urlsplit
from wsgiref.types import WSGIEnvironment

import httptools

from fitline_service.http.problems import Problem

IN_MEMORY = 512 * 1024  # A larger body waits in a temporary file.
MAX_HEAD = 32 * 1024
MAX_HEADERS = 100

_HEAD_TOO_LARGE = Problem(431, f"A request may have {MAX_HEADERS} headers, of {MAX_HEAD // 1024} KB with its URL.")


@dataclass(slots=True)
class Request:
    environ: WSGIEnvironment
    body: IO[bytes]
    size: int = 0
    keep_alive: bool = False


class _Stop(Exception):
    """Ends parsing for good."""


class RequestParser:
    """Fills `ready` with requests. Nothing follows a `Problem`, or a body past its limit."""

    def __init__(self, environ: WSGIEnvironment, body_limit: Callable[[WSGIEnvironment], int]) -> None:
        self.ready: deque[Request | Problem] = deque()
        self.midway = False  # Part of a request has come.
        self.expects_continue = False
        self._environ = environ
        self._body_limit = body_limit
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._request: Request | None = None
        self._limit = 0
        self._unused = 0  # Bytes since the last that belonged to a body.

    def feed(self, data: bytes) -> None:
        self._unused += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError as error:
                self._fail(error)
                return
        if self._unused > MAX_HEAD:
            self.ready.append(_HEAD_TOO_LARGE)

    def close(self) -> None:
        """Frees the bodies that will never be answered."""
        for request in (self._request, *self.ready):
            if isinstance(request, Request):
                discard(request)
        self.ready.clear()
        del self._parser  # It refers back to this object.

    def on_message_begin(self) -> None:
        self.midway, self._url, self._headers = True, b"", []

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser.should_upgrade() and parser.get_method() != b"CONNECT":
            return
        environ = self._read_head()
        self._request = request = Request(environ, io.BytesIO(), 0, parser.should_keep_alive())
        self._limit = self._body_limit(environ)
        self._unused = 0
        if (length := int(environ.get("CONTENT_LENGTH", 0))) > self._limit:
            self._leave_unread(request, length)
        self.expects_continue = "HTTP_EXPECT" in environ and parser.get_http_version() == "1.1"

    def on_body(self, part: bytes) -> None:
        request = self._request
        assert request
        self._unused = 0
        request.size += len(part)
        if request.size > self._limit:
            self._leave_unread(request, request.size)
        if request.size > IN_MEMORY and isinstance(request.body, io.BytesIO):
            earlier, request.body = request.body.getvalue(), tempfile.TemporaryFile()  # noqa: SIM115
            request.body.write(earlier)
        request.body.write(part)

    def on_message_complete(self) -> None:
        if request := self._request:
            request.body.flush()
            request.environ["CONTENT_LENGTH"] = str(request.size)
            self.ready.append(request)
            self._request, self.midway, self.expects_continue = None, False, False

    def _read_head(self) -> WSGIEnvironment:
        environ, size = self._environ.copy(), len(self._url)
        if len(self._headers) > MAX_HEADERS:
            raise _Stop(_HEAD_TOO_LARGE)
        for name, raw in self._headers:
            size += len(name) + len(raw)
            if key := _key(name[:100]):
                value = raw.decode("latin-1").strip()
                environ[key] = f"{environ[key]},{value}" if key in environ else value
        if size > MAX_HEAD:
            raise _Stop(_HEAD_TOO_LARGE)
        if environ.pop("HTTP_TRANSFER_ENCODING", "chunked").lower() != "chunked":
            raise _Stop(Problem(400, "The only Transfer-Encoding is chunked."))
        path, _, environ["QUERY_STRING"] = self._url.decode("latin-1").partition("?")
        environ["REQUEST_METHOD"] = method = self._parser.get_method().decode()
        if method == "CONNECT":
            raise _Stop(Problem(400, "This is not a proxy."))
        if path[:1] != "/":
            _, environ["HTTP_HOST"], path, _, _ = urlsplit(path)
        environ["PATH_INFO"] = unquote(path, "latin-1") if "%" in path else path
        return environ

    def _leave_unread(self, request: Request, length: int) -> None:
        discard(request)
        request.environ["CONTENT_LENGTH"] = str(length)
        raise _Stop(Request(request.environ, io.BytesIO()))  # The app refuses it by its length.

    def _without_upgrade(self) -> bytes:
        """The head as plain HTTP/1.1. Java's client offers h2c unasked, and llhttp then drops the body."""
        start = b"%s %s HTTP/1.1\r\n" % (self._parser.get_method(), self._url)
        headers = [b"%s: %s\r\n" % each for each in self._headers if each[0].lower() != b"upgrade"]
        self._parser = httptools.HttpRequestParser(self)
        return b"".join([start, *headers, b"\r\n"])

    def _fail(self, error: httptools.HttpParserError) -> None:
        match error.__context__:
            case _Stop(args=(Request() | Problem() as last,)):
                self.ready.append(last)
            case OSError(strerror=cause):
                self.ready.append(Problem(503, f"The server cannot hold this body now: {cause}."))
            case _:
                self.ready.append(Problem(400, f"The request is not valid HTTP/1.1: {error}."))


def discard(request: Request) -> None:
    try:  # noqa: SIM105 - On every request's path, and `suppress` is slower.
        request.body.close()
    except OSError:  # Closing flushes, which fails on a full disk.
        pass


@lru_cache(maxsize=256)
def _key(name: bytes) -> str | None:
    """A header's key in the WSGI environment. One with an underscore could pose as another, so has none."""
    if b"_" in name:
        return None
    key = name.decode("latin-1").upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
