"""Logs are JSON, one object a line, on standard error. They hold no header, query or body."""

import logging
import sys
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from select import PIPE_BUF

import orjson
from flask import has_request_context, request

from fitline_service.monitoring.served import REQUEST_ID, Answer

_OPTIONS = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z
_LONGEST_PATH = 200
_writing = threading.Lock()


class JsonFormatter(logging.Formatter):
    """For everything but the access log. A message logged during a request carries that request's id."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _encodable(record.getMessage()),
        }
        if has_request_context():
            entry["request_id"] = request.environ.get(REQUEST_ID)
        if record.exc_info:
            entry["exception"] = _encodable(self.formatException(record.exc_info))
        return orjson.dumps(entry, option=orjson.OPT_UTC_Z).decode()


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def log_answers(answers: Iterable[Answer]) -> None:
    """The access log. If nothing is reading it, lines are dropped rather than piled up in memory."""
    if not _writing.acquire(timeout=1):
        return
    try:
        # A pipe keeps a write of up to PIPE_BUF bytes whole, so workers' lines never interleave.
        chunk = bytearray()
        for line in map(_line, answers):
            if len(chunk) + len(line) > PIPE_BUF:
                _write(chunk)
            chunk += line
        _write(chunk)
    finally:
        _writing.release()


def _write(chunk: bytearray) -> None:
    sys.stderr.write(chunk.decode())
    sys.stderr.flush()
    chunk.clear()


def _line(answer: Answer) -> bytes:
    route, method, status, model, version, rows, seconds, at, request_id, path = answer
    entry = {
        "time": datetime.fromtimestamp(at, UTC),
        "level": "info" if status < 500 else "error",
        "logger": "fitline.access",
        "request_id": request_id,
        "method": method,
        "path": path[:_LONGEST_PATH],
        "route": route,
        "status": status,
        "duration_ms": int(seconds * 1e6) / 1e3,
        "model": model,
        "version": version,
        "rows": rows,
    }
    return orjson.dumps(entry, option=_OPTIONS)
