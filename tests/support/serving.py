"""A real `fitline serve` on loopback."""

import json as jsonlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from typing import Any

from fitline_models.registry.store import Store

TOKEN = "an-admin-token-for-tests"
PATIENCE = 90.0


@dataclass(frozen=True)
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return jsonlib.loads(self.body)


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    token: str | None
    log_file: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def pid(self) -> int:
        return self.process.pid

    def log(self) -> str:
        return self.log_file.read_text()

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        body: Any = None,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """On a connection of its own, so any worker may answer."""
        sent = {"Authorization": f"Bearer {token}"} if token else {}
        if json is not None:
            body, sent["Content-Type"] = jsonlib.dumps(json).encode(), "application/json"
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, {**sent, **(headers or {})})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())


def eventually(look: Callable[[], Any], seconds: float = PATIENCE) -> Any:
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return found


@contextmanager
def serving(
    store: Store | str | Path,
    *options: str,
    env: Mapping[str, str | None] | None = None,
    trainer: bool = False,
    wrapper: Sequence[str] = (),
) -> Iterator[Server]:
    """One worker, unless `options` say otherwise. A None in `env` unsets that variable."""
    location = store.location if isinstance(store, Store) else str(store)
    command = [*wrapper, sys.executable, "-m", "fitline", "serve", "--store", location, "--port", "0"]
    command += ["--workers", "1", *options, *([] if trainer else ["--no-trainer"])]
    variables = {**os.environ, "FITLINE_TOKEN": TOKEN, **(env or {})}
    variables = {name: value for name, value in variables.items() if value is not None}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, env=variables, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        log_file = Path(log.name)

        def announced() -> re.Match[str] | None:
            assert process.poll() is None, log_file.read_text()
            return re.search(r" at http://\S+:(\d+)\n", log_file.read_text())

        try:
            server = Server(process, int(eventually(announced)[1]), variables.get("FITLINE_TOKEN"), log_file)
            eventually(lambda: server.request("GET", "/readyz").status == 200)
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # The group that this server alone is in.
