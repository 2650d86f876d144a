"""Start a server on loopback, wait until it answers, and stop it. Standard library only."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.request import ProxyHandler, Request, build_opener

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]
FITLINE = Path(sys.executable).with_name("fitline")
_DIRECT = build_opener(ProxyHandler({}))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def plain_environment(**settings: str) -> dict[str, str]:
    """This process's environment, without the Fitline settings that its user may have exported."""
    return {name: value for name, value in os.environ.items() if not name.startswith("FITLINE_")} | settings


def fetch(url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> bytes:
    """GET, or POST when there is a body. Any status but 2xx raises an OSError."""
    with _DIRECT.open(Request(url, body, dict(headers or {})), timeout=60) as response:
        return response.read()


def fetch_json(url: str, document: object = None) -> Any:
    body = None if document is None else json.dumps(document).encode()
    return json.loads(fetch(url, body, {"Content-Type": "application/json"}))


def first_answer(process: subprocess.Popen[bytes], ask: Callable[[], T], seconds: float = 180) -> T:
    """Ask until the starting server answers."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return ask()
        except OSError as error:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"No answer from {process.args}") from error
            time.sleep(0.005)


@contextmanager
def running(command: Sequence[object], log: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command with its output in `log`. Nothing that it starts outlives the block."""
    options.setdefault("env", plain_environment())
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(part) for part in command], stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    except Exception as error:
        error.add_note(f"{log} ends:\n{log.read_text(errors='replace')[-1500:]}")
        raise
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(40)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
