"""Extends uvicorn's HTTP connection with the limits that it leaves to a proxy: on heads, stalls and clients.

This extends a class that is not part of uvicorn's public interface, so pyproject.toml bounds uvicorn's version.
"""

import asyncio
import resource
from time import monotonic
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from fitline_models.io.tables.limits import MB
from fitline_service.problems import MEDIA_TYPE, HttpProblem
from fitline_service.settings import Settings

MAX_HEAD_BYTES = 32 * 1024
MAX_HEADERS = 100
MAX_PIPELINED = 100
MAX_CONNECTIONS = 2000
MAX_UNREAD_BYTES = 256 * MB  # Of answers. Past it, the clients that stopped reading theirs first are dropped.
DRAIN_SECONDS = 25  # For the requests that have begun when the server is told to stop.
MIN_BYTES_PER_SECOND = 1024  # A client that trickles fewer runs out of time.
LEFT = "fitline.left"  # In a request's state: a future that is done once its client has gone.

_QUIET_SECONDS = 0.5  # A client that was active this recently may well have more on its way.
_HEAD_TOO_LARGE = HttpProblem(
    431, f"A request may have {MAX_HEADERS} headers, of {MAX_HEAD_BYTES // 1024} KB with its URL."
)


class Clients:
    """Tracks one worker's connections."""

    def __init__(self, settings: Settings) -> None:
        self.timeout, self.keep_alive = settings.client_timeout, settings.keep_alive
        self._sweeping: asyncio.TimerHandle | None = None
        self.connections: set[Connection] = set()
        self._most = _room_for_connections()

    def admit(self, connection: "Connection") -> None:
        """Adds a connection. A full server drops its quietest client that is not waiting for the app."""
        self.connections.add(connection)
        self._sweeping = self._sweeping or connection.loop.call_later(1, self._sweep)
        if len(self.connections) > self._most:
            quietest = min((each for each in self.connections if not each.waiting), key=lambda each: each.active)
            quietest.drop(HttpProblem(503, "The server is full. Try again later."))

    def _sweep(self) -> None:
        """Drops the clients that are out of time or room, once a second."""
        self._sweeping = asyncio.get_running_loop().call_later(1, self._sweep)
        now, room = monotonic(), MAX_UNREAD_BYTES
        for connection in self.connections:
            connection.measure_unread(now)
        for connection in sorted(self.connections, key=lambda each: -each.active):
            room -= connection.unread
            if connection.is_overdue(now) or (room < 0 and connection.unread and connection.active < now):
                connection.drop(HttpProblem(408, "The request came too slowly."))


class _RefusalError(Exception):
    """Carries a `HttpProblem` out of the parser."""


class _OnePacket:
    """Writes an answer's head and body together. Apart, as uvicorn has them, a small one takes a fifth longer."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.writelines((self._head, data))
            self._head = b""

    def close(self) -> None:
        self._transport.close()


class Connection(HttpToolsProtocol):
    """Speaks HTTP/1.1 to one client, and tracks how long it has stalled and how much it has left unread."""

    def __init__(self, clients: Clients, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._clients = clients
        self.active = monotonic()
        self.unread = 0  # Bytes of its answers that wait in our memory.
        self._due = self.active + clients.timeout
        self._sending = True  # The next move is the client's: it has sent nothing, or part of a request.
        self._unanswered = 0  # Whole requests.
        self._head_bytes = 0  # Since the last byte that ended a head or belonged to a body.
        self._refusal: HttpProblem | None = None  # It ends the connection, once earlier requests are answered.
        self._running: RequestResponseCycle | None = None

    @property
    def waiting(self) -> bool:
        """Tells whether the client is waiting for the app."""
        return self._unanswered > 0 and not self.unread

    def measure_unread(self, now: float) -> None:
        unread, self.unread = self.unread, self.transport.get_write_buffer_size()
        if unread != self.unread or self.waiting:
            self.active, self._due = now, now + self._clients.timeout

    def is_overdue(self, now: float) -> bool:
        is_idle = not (self._sending or self.unread or self._refusal)
        return now > (self.active + self._clients.keep_alive if is_idle else self._due)

    def drop(self, why: HttpProblem) -> None:
        self._clients.connections.discard(self)
        if self._sending and not (self.unread or self._refusal):
            self._refuse(why)
        self.transport.close()
        self.loop.call_later(_QUIET_SECONDS, self.transport.abort)  # Closing waits for the client to read.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {LEFT: self.loop.create_future()}
        self._clients.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._clients.connections.discard(self)
        self._abandon()

    def shutdown(self) -> None:
        self.retire(within=0)
        self.loop.call_later(_QUIET_SECONDS, super().shutdown)
        self.loop.call_later(DRAIN_SECONDS, self.drop, HttpProblem(503, "The server is stopping. Try again."))

    def data_received(self, data: bytes) -> None:
        if self._refusal:
            return None
        self.active = monotonic()
        latest = self.active + self._clients.timeout
        self._due = min(latest, self._due + len(data) / MIN_BYTES_PER_SECOND) if self._sending else latest
        self._sending = True
        self._head_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError as error:
                if isinstance(refused := error.__context__, _RefusalError):
                    return self._refuse(refused.args[0])
                return self._refuse(HttpProblem(400, f"The request is not valid HTTP/1.1: {error}."))
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(_HEAD_TOO_LARGE)
        return None

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._sending = True

    def on_headers_complete(self) -> None:
        if len(self.headers) > MAX_HEADERS or (
            self._head_bytes > MAX_HEAD_BYTES and self._head_size() > MAX_HEAD_BYTES
        ):
            raise _RefusalError(_HEAD_TOO_LARGE)
        if len(self.pipeline) >= MAX_PIPELINED:
            raise _RefusalError(
                HttpProblem(429, f"A connection may have {MAX_PIPELINED} requests waiting for answers.")
            )
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self._head_bytes, self.headers = 0, []  # A chunked body's trailers must not pose as headers.
        elif self.parser.get_method() == b"CONNECT":
            raise _RefusalError(HttpProblem(400, "This is not a proxy."))

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._head_bytes = 0

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
            self._sending = False
            self._unanswered += 1
            if not self.pipeline:
                self.flow.resume_reading()  # Only reading shows that the client has left.

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():  # The sweep finds idle clients, more cheaply than uvicorn's timers.
            self.flow.resume_reading()
        if self._refusal:
            self._refuse(self._refusal)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        if cycle.scope["method"] == "POST" and not cycle.waiting_for_100_continue:
            cycle.transport = _OnePacket(self.transport)  # type: ignore[assignment]
        super()._start_asgi_task(cycle, app)

    def _abandon(self) -> None:
        """Tells the running request that its client has gone. uvicorn tells only the latest of a pipeline."""
        self.pipeline.clear()
        self.app_state[LEFT].cancel()
        if self._running:
            self._running.disconnected = True
            self._running.message_event.set()

    def _head_size(self) -> int:
        return len(self.url) + sum(len(name) + len(value) for name, value in self.headers)

    def _without_upgrade(self) -> bytes:
        """Returns the head as plain HTTP/1.1. Java's client offers h2c unasked, and the parser then drops the body."""
        start = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        headers = [b"%s: %s\r\n" % each for each in self.headers if each[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return b"".join([start, *headers, b"\r\n"])

    def _refuse(self, problem: HttpProblem) -> None:
        """Answers with a problem. It goes on reading, as closing with bytes unread would lose that answer."""
        self._refusal = problem
        if self._unanswered > 0 or self.transport.is_closing():
            return
        answering = self._running and self._running.response_started and not self._running.response_complete
        self._abandon()
        body = problem.body()
        head = (
            f"HTTP/1.1 {problem.status} {problem.title}\r\n"
            f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        if not answering:
            self.transport.write(head.encode() + body)
        self.transport.write_eof()
        self.flow.resume_reading()


def _room_for_connections() -> int:
    """Raises the limit on open files, and returns how many connections fit. Each may need two: socket and body."""
    spare = 128
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS + spare
    if 0 <= soft < wanted:
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return max(16, (wanted - spare) // 2)
