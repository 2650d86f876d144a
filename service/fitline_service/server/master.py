"""Runs gunicorn inside this process."""

import errno
import gc
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter

from fitline_models.core.errors import InputError
from fitline_models.core.text import quote
from fitline_service.app import create_app
from fitline_service.server.connection import DRAIN_SECONDS
from fitline_service.server.trainer import Trainer
from fitline_service.server.worker import Worker
from fitline_service.settings import Settings

_MEMORY = "/dev/shm"  # The workers' heartbeats stall on a slow disk.
_STOP_SECONDS = 12  # For a worker to write out what it has recorded.
_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)  # Linux's number, for a Python built on old headers.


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
            "worker_tmp_dir": _MEMORY if os.access(_MEMORY, os.W_OK) else None,
            "preload_app": True,
            "graceful_timeout": DRAIN_SECONDS + _STOP_SECONDS,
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
