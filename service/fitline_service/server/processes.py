"""Runs the service's processes: gunicorn's master, uvicorn in each web worker, and the trainer beside them."""

import ctypes
import errno
import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from uvicorn_worker import UvicornWorker

from fitline_models.core.errors import InputError
from fitline_models.core.text import quote
from fitline_service.app import create_app
from fitline_service.server.bridge import Bridge
from fitline_service.server.connection import DRAIN_SECONDS, Clients, Connection
from fitline_service.serving.model_cache import CATCH_UP_SECONDS
from fitline_service.serving.service import service_of
from fitline_service.settings import Settings
from fitline_service.telemetry.flusher import LAST_FLUSH_SECONDS
from fitline_service.telemetry.ledger import MEMORY_FOLDER

_RECORDING_SECONDS = round(2 * CATCH_UP_SECONDS + LAST_FLUSH_SECONDS + 1)  # For a worker to write what it has recorded.
_TRAINER_STOP_SECONDS = 3.0
_MIN_RESTART_SECONDS, _MAX_RESTART_SECONDS = 0.5, 30.0  # The trainer's pause doubles each time that it ends early.
_PR_SET_PDEATHSIG = 1
_TOKEN_VARIABLES = ("FITLINE_TOKEN", "FITLINE_READ_TOKEN")
_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)  # Linux's number, for a Python built on old headers.

log = logging.getLogger(__name__)


class Trainer:
    """Runs the trainer worker, and restarts it. As a separate program, it shares no memory with the service."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._pause = _MIN_RESTART_SECONDS
        self._next_start = time.monotonic() + self._pause  # The web workers get the processor first.

    def supervise(self) -> None:
        now = time.monotonic()
        if self._process and self._process.poll() is not None:
            early = now - self._next_start <= _MAX_RESTART_SECONDS
            self._pause = min(2 * self._pause, _MAX_RESTART_SECONDS) if early else _MIN_RESTART_SECONDS
            self._process, self._next_start = None, now + self._pause
            log.error("The trainer worker ended. It starts again in %g s.", self._pause)
        if not self._process and now >= self._next_start:
            environment = {name: value for name, value in os.environ.items() if name not in _TOKEN_VARIABLES}
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=environment, preexec_fn=_follow_parent
            )
            log.info("The trainer worker has pid %d.", self._process.pid)

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGTERM)

    def wait(self) -> None:
        """Waits briefly, and then kills it. A job that is cut short is picked up again once its lease expires."""
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_TRAINER_STOP_SECONDS)
            self._process.kill()
            self._process.wait()


def _follow_parent() -> None:
    """Leaves a closed terminal to the master, and ends with it even if it is killed outright."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Worker(UvicornWorker):  # type: ignore[misc]
    """Sets up uvicorn's gunicorn worker for the service."""

    wsgi: Any

    CONFIG_KWARGS = {  # noqa: RUF012 - uvicorn's convention.
        "loop": "uvloop",
        "ws": "none",
        "lifespan": "off",
        "interface": "asgi3",
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "headers": [("x-content-type-options", "nosniff")],
        "timeout_graceful_shutdown": DRAIN_SECONDS + 2,  # By then, every connection has been dropped.
        "timeout_notify": 0,  # As often as uvicorn will: once a second.
    }

    def init_signals(self) -> None:
        super().init_signals()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A closed terminal signals every process. The master decides.

    def run(self) -> None:
        logging.getLogger("uvicorn.error").propagate = True  # To the handler that writes JSON.
        service = service_of(self.wsgi)
        self.wsgi = Bridge(self.wsgi, service.access.body_limit, self.wsgi.extensions["dispatcher"].queue_for)
        self.config.http = partial(Connection, Clients(service.settings))
        sys.setswitchinterval(0.001)  # The loop waits this long for a busy thread after each system call.
        gc.set_threshold(20_000)  # A batch's rows are freed without the collector, so should not set it off.
        # uvicorn drains on these, and then raises them again.
        signal.signal(signal.SIGTERM, self.handle_exit)
        signal.signal(signal.SIGINT, self.handle_exit)
        service.start()
        try:
            super().run()
        finally:
            service.stop()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        sys.exit(0)

    async def callback_notify(self) -> None:
        self.notify()
        if self.ppid != os.getppid():  # The master was killed outright.
            signal.raise_signal(signal.SIGTERM)


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: Flask, options: dict[str, object]) -> None:
        self._app, self._options = app, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        return self._app


class _Master(Arbiter):  # type: ignore[misc]
    """Extends gunicorn's master to mind the trainer as well as the web workers."""

    def __init__(self, application: _Application, trainer: Trainer | None) -> None:
        super().__init__(application)
        self._trainer = trainer
        if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # As under nohup.
            self.SIGNALS = [each for each in Arbiter.SIGNALS if each != signal.SIGHUP]
        gunicorn_log = logging.getLogger("gunicorn.error")
        gunicorn_log.handlers.clear()
        gunicorn_log.propagate = True

    def manage_workers(self) -> None:
        super().manage_workers()
        if self._trainer:
            self._trainer.supervise()

    def stop(self, graceful: bool = True) -> None:
        trainer, self._trainer = self._trainer, None
        if trainer:
            trainer.ask_to_stop()
        super().stop(graceful)
        if trainer:
            trainer.wait()

    def handle_hup(self) -> None:
        """Stops gracefully, where gunicorn would reload. A closed terminal then ends the service as it should."""
        self.handle_term()

    def handle_usr2(self) -> None:
        """Does nothing. gunicorn would run the command line again, which would find its port taken."""


def run(settings: Settings, port: int, workers: int, trainer: Trainer | None, on_ready: Callable[[str], None]) -> None:
    """Serves until a signal stops it. `on_ready` gets the address once connections are being taken."""
    master = os.getpid()
    try:
        app = create_app(settings)
        assert settings.host is not None
        listener = _listen(settings.host, port)
        # The kernel would take megabytes of an answer at once, and a steady reader would then seem to stall.
        with suppress(OSError):  # Some sandboxes lack the option.
            listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, 128 * 1024)
        address = _address(listener)
        options = {
            "bind": f"fd://{listener.detach()}",
            "workers": workers,
            "worker_class": Worker,
            "worker_tmp_dir": MEMORY_FOLDER,  # The workers' heartbeats stall on a slow disk.
            "preload_app": True,
            "graceful_timeout": DRAIN_SECONDS + _RECORDING_SECONDS,
            "control_socket_disable": True,
            "loglevel": "warning",
            "proc_name": "fitline",
            "when_ready": lambda _: on_ready(address),
        }
        arbiter = _Master(_Application(app, options), trainer)
        gc.freeze()  # The collector then leaves alone the pages that the workers share.
        arbiter.run()
    except SystemExit as end:
        if os.getpid() != master:
            # A forked worker must not return into its parent's code, nor wait for a stuck thread.
            os._exit(end.code if isinstance(end.code, int) else 1)
        if end.code:
            raise


def _listen(host: str, port: int) -> socket.socket:
    """Binds the socket. gunicorn would retry a busy port for five seconds, and then not say what to do."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Stop what is using it, or pass another --port.") from None
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"Cannot listen on {quote(host)}, port {port}: {cause}. Check --host and --port.") from None


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
