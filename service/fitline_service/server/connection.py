"""One client's socket: reads requests, and writes their responses in order, without ever waiting."""

import selectors
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from selectors import EVENT_READ, EVENT_WRITE

from fitline_service.http.problems import Problem
from fitline_service.server.requests import Request, RequestParser, discard
from fitline_service.server.responses import refusal

IDLE_SECONDS = 75.0  # Longer than proxies keep theirs, so that they never reuse one as it closes.
SLOWEST = 1024  # Bytes a second. A client that trickles fewer runs out of time.
_READ_BYTES = 120 * 1024  # malloc maps fresh pages for a larger buffer, on every read.
_TURNS = 16  # Of pipelined requests, before other clients get theirs.


@dataclass(frozen=True)
class Loop:
    """What a connection needs of its worker."""

    selector: selectors.BaseSelector
    answer: Callable[["Connection", Request], bytes | None]  # None: `Connection.answered` will follow.
    forget: Callable[["Connection"], None]
    patience: float


class Connection:
    def __init__(self, loop: Loop, client: socket.socket, parser: RequestParser) -> None:
        self._loop, self._socket, self._parser = loop, client, parser
        self._events = 0
        self._unsent = memoryview(b"")
        self._last = False  # The response being sent is the last.
        self._draining = False
        self.busy = False  # The app has its request, on a thread.
        self.active = time.monotonic()
        self.deadline = self.active + loop.patience
        self._watch(EVENT_READ)

    @property
    def idle(self) -> bool:
        """Closing it now would lose nothing."""
        waiting = self.busy or self._unsent or self._parser.ready or self._parser.midway
        return self._draining or not waiting

    @property
    def unread(self) -> int:
        """Bytes of its answer that wait in our memory."""
        return len(self._unsent)

    def on_ready(self) -> None:
        try:
            if self._events == EVENT_READ:
                self._read()
            elif self._events == EVENT_WRITE:
                self._advance()
        except BlockingIOError:
            pass
        except OSError:
            self.close()

    def answered(self, request: Request, response: bytes) -> None:
        self.busy = False
        self._queue(request, response)
        self._watch(EVENT_WRITE)

    def expire(self) -> None:
        if self._parser.midway and not self._unsent and not self._last:
            with suppress(OSError):
                self._socket.send(refusal(Problem(408, "The request came too slowly.")))
        self.close()

    def close(self) -> None:
        self._watch(0)
        self._socket.close()
        self._parser.close()
        self._loop.forget(self)

    def _read(self) -> None:
        if not (data := self._socket.recv(_READ_BYTES)):
            self.close()
        elif not self._draining:
            parser, self.active = self._parser, time.monotonic()
            latest = self.active + self._loop.patience
            self.deadline = min(latest, self.deadline + len(data) / SLOWEST) if parser.midway else latest
            parser.feed(data)
            self._advance()

    def _advance(self) -> None:
        """Nothing more is read until what came before has been answered and sent."""
        parser = self._parser
        for _ in range(_TURNS):
            if self._unsent and not self._send():
                break
            if self._last:
                return self._drain()
            if parser.ready:
                request = parser.ready.popleft()
                if isinstance(request, Problem):
                    self._unsent, self._last = memoryview(refusal(request)), True
                elif (response := self._loop.answer(self, request)) is not None:
                    self._queue(request, response)
                else:
                    self.busy = True
                    return self._watch(0)
            elif parser.expects_continue:
                self._unsent, parser.expects_continue = memoryview(b"HTTP/1.1 100 Continue\r\n\r\n"), False
            else:
                if not parser.midway:
                    self.deadline = self.active + IDLE_SECONDS
                return self._watch(EVENT_READ)
        return self._watch(EVENT_WRITE)

    def _queue(self, request: Request, response: bytes) -> None:
        discard(request)
        self._unsent, self._last = memoryview(response), not request.keep_alive
        self.active = time.monotonic()
        self.deadline = self.active + self._loop.patience

    def _send(self) -> bool:
        """Whether all has gone."""
        try:
            sent = self._socket.send(self._unsent)
        except BlockingIOError:
            return False
        if sent == len(self._unsent):
            self._unsent = memoryview(b"")  # An empty slice would keep the whole response alive.
            return True
        self._unsent, self.active = self._unsent[sent:], time.monotonic()
        self.deadline = self.active + self._loop.patience
        return False

    def _drain(self) -> None:
        """Closing with bytes unread resets the connection, and a client still sending would miss its 413."""
        self._draining = True
        self._socket.shutdown(socket.SHUT_WR)
        self.deadline = time.monotonic() + self._loop.patience
        self._watch(EVENT_READ)

    def _watch(self, events: int) -> None:
        if events == self._events:
            return
        if self._events:
            self._loop.selector.unregister(self._socket)
        if events:
            self._loop.selector.register(self._socket, events, self.on_ready)
        self._events = events
