"""Renders the web console, and the pages that `fitline report` and `fitline sweep` write."""

from urllib.parse import quote


def sign_in_link(address: str, token: str) -> str:
    """Returns a link that signs a browser in. The token is in the fragment, which browsers send to no server."""
    return f"{address.rstrip('/')}/#token={quote(token, safe='')}"
