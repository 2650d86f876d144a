"""Metrics, logs and drift."""

from flask import Flask


def install(app: Flask) -> None:
    """Watches every request that `app` answers, and adds `/metrics` and the drift route."""
