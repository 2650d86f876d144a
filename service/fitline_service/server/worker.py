"""A gunicorn worker that is one event loop.

The app sees a request only once all of it has come, so a slow client holds a socket and never a thread.
Small predictions run on the loop itself. Everything else, and whatever `pace` sends back, runs on threads.
"""

import gc
import os
import re
import resource
import selectors
import shutil
import socket
import sys
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from gunicorn.workers.base import Worker

from fitline_service.http import pace
from fitline_service.http.problems import Problem
from fitline_service.server.connection import Connection, Loop
from fitline_service.server.requests import IN_MEMORY, Request, RequestParser
from fitline_service.server.responses import refusal, respond
from fitline_service.serving.service import service_of
from fitline_service.settings import MB

MAX_CONNECTIONS = 2000
MAX_UNREAD = 256 * MB  # Of answers. Past it, the clients that stopped reading theirs first are dropped.
DRAIN_SECONDS = 25
_QUIET_SECONDS = 0.5  # A client that was active this recently may well have more on its way.
_PREDICTING = re.compile(r"/(predict|invocations|healthz|readyz|ping|v2/health/\w+|v2/models/.*/infer)")


class LoopWorker(Worker):  # type: ignore[misc]
    def run(self) -> None:
        self._service = service = service_of(self.wsgi)
        self._selector = selectors.DefaultSelector()
        self._connections: set[Connection] = set()
        self._loop = Loop(self._selector, self._answer, self._connections.discard, service.settings.client_timeout)
        self._finished: deque[tuple[Connection, Request, Future[bytes]]] = deque()
        # Apart, so that requests that wait on a silent store leave threads for predictions.
        self._predicting = ThreadPoolExecutor(4, "predicting")
        self._managing = ThreadPoolExecutor(8, "managing")
        self._most_connections = _room_for_connections()
        self._selector.register(self.PIPE[0], selectors.EVENT_READ, self._collect)
        for listener in self.sockets:
            listener.setblocking(False)
            self._selector.register(listener, selectors.EVENT_READ, partial(self._accept, listener))
        sys.setswitchinterval(0.001)  # The loop waits this long for a busy thread after each system call.
        gc.set_threshold(20_000)  # A batch's rows are freed without the collector, so should not set it off.
        for start in service.on_start:
            start()
        pace.this_thread.is_the_loop = True
        try:
            while self.alive and self.ppid == os.getppid():
                self._turn(0.5)
            self._finish()
        finally:
            pace.this_thread.is_the_loop = False
            for stop in service.on_stop:
                stop()
            sys.stderr.flush()
            if self.ppid != os.getppid() and service.settings.scratch:  # The master was killed outright.
                shutil.rmtree(service.settings.scratch, ignore_errors=True)

    def _turn(self, seconds: float) -> None:
        """Serves for a while, then tells gunicorn that it lives and drops clients that are out of time."""
        alive, end = self.alive, time.monotonic() + seconds
        while self.alive == alive and (now := time.monotonic()) < end:
            for key, _ in self._selector.select(end - now):
                key.data()
        self.notify()
        now = time.monotonic()
        room = MAX_UNREAD
        for connection in sorted(self._connections, key=lambda each: -each.active):
            room -= connection.unread
            hoards = room < 0 and connection.unread and connection.active < now - _QUIET_SECONDS
            if hoards or (connection.deadline < now and not connection.busy):
                connection.expire()

    def _finish(self) -> None:
        """Takes no more clients, and answers every request that has begun."""
        self.alive, end = False, time.monotonic() + DRAIN_SECONDS
        for listener in self.sockets:
            while time.monotonic() < end and self._accept(listener):
                pass
            self._selector.unregister(listener)
            listener.close()
        while self._connections and (now := time.monotonic()) < end:
            self._turn(0.05)
            for connection in list(self._connections):
                if connection.idle and connection.active < now - _QUIET_SECONDS:
                    connection.close()

    def _accept(self, listener: socket.socket) -> bool:
        try:
            client, address = listener.accept()
        except OSError:  # Another worker took it, or the client has gone.
            return False
        if len(self._connections) >= self._most_connections:
            if not (waiting := [each for each in self._connections if not each.busy]):
                with client, suppress(OSError):
                    client.send(refusal(Problem(503, "The server is full. Try again later.")))
                return True
            min(waiting, key=lambda each: each.active).expire()
        client.setblocking(False)
        with suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        environ = {
            "REMOTE_ADDR": address[0],
            "SERVER_NAME": host,
            "SERVER_PORT": str(port),
            "SERVER_PROTOCOL": "HTTP/1.1",
            "SCRIPT_NAME": "",
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": "http",
            "wsgi.errors": sys.stderr,
            "wsgi.multithread": True,
            "wsgi.multiprocess": True,
            "wsgi.run_once": False,
        }
        parser = RequestParser(environ, self._service.access.body_limit)
        self._connections.add(Connection(self._loop, client, parser))
        return True

    def _answer(self, connection: Connection, request: Request) -> bytes | None:
        request.keep_alive &= self.alive
        path = request.environ["PATH_INFO"]
        predicting = path == "/predict" or _PREDICTING.fullmatch(path)
        if predicting and request.size <= IN_MEMORY:
            try:
                return respond(self.wsgi, request)
            except pace.Slow:
                pass
        threads = self._predicting if predicting or path == "/score" else self._managing
        response = threads.submit(respond, self.wsgi, request)
        response.add_done_callback(partial(self._hand_back, connection, request))
        return None

    def _hand_back(self, connection: Connection, request: Request, response: Future[bytes]) -> None:
        self._finished.append((connection, request, response))
        with suppress(BlockingIOError):  # A full pipe wakes the loop just as well.
            os.write(self.PIPE[1], b".")

    def _collect(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.PIPE[0], 4096)
        while self._finished:
            connection, request, response = self._finished.popleft()
            if failure := response.exception():  # Such as a panic in a Rust library.
                self.log.error("A request ended in %s.", type(failure).__name__)
                request.keep_alive = False
                connection.answered(request, refusal(Problem(500, "Fitline has a bug.")))
            else:
                connection.answered(request, response.result())


def _room_for_connections() -> int:
    """Each may need two files: its socket and its body."""
    spare = 128
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS + spare
    if 0 <= soft < wanted:
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return max(16, (wanted - spare) // 2)
