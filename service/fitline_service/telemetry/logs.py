"""Writes logs as JSON, one object a line, on standard error. They hold no header, query or body."""

import logging
import sys
import threading
from datetime import UTC, datetime
from select import PIPE_BUF
from wsgiref.types import WSGIEnvironment

from flask import has_request_context, request

from fitline_models.core.documents import json_bytes
from fitline_service.telemetry.ledger import RequestLabels

REQUEST_ID = "fitline.request_id"  # Its key in the WSGI environment.
_MAX_PATH_LENGTH = 200
_writing = threading.Lock()


class JsonFormatter(logging.Formatter):
    """Formats all but the access log. A message logged during a request carries that request's id."""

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
        return json_bytes(entry).decode()


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class AccessLines:
    """Holds lines of the access log until they are written."""

    def __init__(self) -> None:
        # A pipe keeps a write of up to PIPE_BUF bytes whole, so workers' lines never interleave.
        self._chunks = [bytearray()]

    def add(self, environ: WSGIEnvironment, labels: RequestLabels, rows: int, seconds: float) -> None:
        route, _, status, model, version, _ = labels
        entry = {
            "time": datetime.now(UTC),
            "level": "info" if status < 500 else "error",
            "logger": "fitline.access",
            "request_id": environ[REQUEST_ID],
            "method": environ["REQUEST_METHOD"],
            "path": environ.get("PATH_INFO", "")[:_MAX_PATH_LENGTH],
            "route": route,
            "status": status,
            "duration_ms": int(seconds * 1e6) / 1e3,
            "model": model,
            "version": version,
            "rows": rows,
        }
        line = json_bytes(entry) + b"\n"
        if len(self._chunks[-1]) + len(line) > PIPE_BUF:
            self._chunks.append(bytearray())
        self._chunks[-1] += line

    def write(self) -> None:
        """Writes the lines. If nothing is reading the log, they are dropped rather than piled up in memory."""
        if not _writing.acquire(timeout=1):
            return
        try:
            for chunk in filter(None, self._chunks):
                sys.stderr.write(chunk.decode())
                sys.stderr.flush()
        finally:
            _writing.release()
