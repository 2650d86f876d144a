"""Serves models over HTTP, as with `gunicorn "fitline_service:create_app()"`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fitline_service.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> object:
    """Imports Flask only when the app is wanted, as a report does without it."""
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fitline_service.app import create_app

    return create_app
