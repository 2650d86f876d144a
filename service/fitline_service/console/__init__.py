"""Renders the web console, and the pages that `fitline report` and `fitline sweep` write."""

from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from flask import Flask


def install(app: "Flask") -> None:
    """Adds the console's routes. Templates and pictures load on first use."""
    from fitline_service.console.routes import blueprint  # A report needs no Flask.

    app.register_blueprint(blueprint)


def sign_in_link(address: str, token: str) -> str:
    """Returns a link that signs a browser in. The token is in the fragment, which browsers send to no server."""
    return f"{address.rstrip('/')}/#token={quote(token, safe='')}"
