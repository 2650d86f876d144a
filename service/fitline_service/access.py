"""Decides who may do what. A view that says nothing needs read access for GET, and the admin token otherwise."""

import hmac
import ipaddress
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, TypeVar
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import Forbidden, HTTPException, Unauthorized

from fitline_models.core.errors import InputError
from fitline_service.settings import Settings
from fitline_service.tokens import checked

Level = Literal["public", "reader", "admin"]
View = TypeVar("View", bound=Callable[..., Any])

_MAX_REFUSED_BYTES = 4096  # The most that a request which will be refused may send.
_PROXY_HEADERS = frozenset(
    f"HTTP_{name}"
    for name in (
        "FORWARDED", "VIA", "X_FORWARDED_FOR", "X_FORWARDED_HOST", "X_FORWARDED_PORT", "X_FORWARDED_PROTO",
        "X_FORWARDED_SERVER", "X_REAL_IP", "CF_CONNECTING_IP", "TRUE_CLIENT_IP",
    )
)  # fmt: skip
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")
_SEND_IT = "Send it as `Authorization: Bearer TOKEN`; `fitline token` prints the admin token."


def _needs(level: Level) -> Callable[[View], View]:
    def mark(view: View) -> View:
        vars(view)["access"] = level
        return view

    return mark


public, reader = _needs("public"), _needs("reader")


def level_of(view: object, method: str) -> Level:
    default: Level = "reader" if method in ("GET", "HEAD", "OPTIONS") else "admin"
    return getattr(view, "access", default)


class Access:
    """Checks a request's token, and for an anonymous read its host and origin."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._admin = _secret("FITLINE_TOKEN", settings.token)
        self._reader = _secret("FITLINE_READ_TOKEN", settings.read_token)
        if self._reader and self._reader == self._admin:
            raise InputError("FITLINE_READ_TOKEN is the admin token, so it would allow writes. Use another.")
        self.reads_are_open = not self._reader and (settings.open_reads or is_loopback(settings.host))
        self._is_ours = lru_cache(maxsize=64)(self._names_this_server)

    def check(self, environ: WSGIEnvironment, level: Level) -> None:
        """Raises 401 or 403 unless the request may do what `level` guards."""
        if level != "public" and (refusal := self._refusal(environ, level)):
            raise refusal

    def is_admin(self, environ: WSGIEnvironment) -> bool:
        return _matches(_bearer(environ), self._admin)

    def body_limit(self, environ: WSGIEnvironment) -> int:
        """Returns the most that a request may send: a file for the admin, and next to nothing for a stranger."""
        if environ.get("CONTENT_TYPE", "").lower().startswith("multipart/") and self.is_admin(environ):
            return self._settings.max_upload
        limit = self._settings.max_body
        return min(_MAX_REFUSED_BYTES, limit) if self._refusal(environ, "reader") else limit

    def _refusal(self, environ: WSGIEnvironment, level: Level) -> HTTPException | None:
        if (token := _bearer(environ)) is not None:
            if _matches(token, self._admin):
                return None
            if not _matches(token, self._reader):
                return Unauthorized("The token is wrong. `fitline token` prints the admin token.")
            return None if level == "reader" else Forbidden("The read token cannot do this. Use the admin token.")
        if level == "admin":
            if not self._admin:
                return Unauthorized("This server has no admin token. Start it with FITLINE_TOKEN set.")
            return Unauthorized(f"This needs the admin token. {_SEND_IT}")
        if not self.reads_are_open:
            return Unauthorized(f"This needs a token. {_SEND_IT}")
        # A page on another site can make a browser call this server, or point its own name at it.
        host = environ.get("HTTP_HOST", "localhost")
        if not self._is_ours(host[:300]):
            return Forbidden("This Host needs a token. Send one, or add the name to FITLINE_ALLOWED_HOSTS.")
        if (origin := environ.get("HTTP_ORIGIN")) is not None and origin.lower() != f"http://{host.lower()}":
            return Forbidden(f"A request from another origin needs a token. {_SEND_IT}")
        if not _PROXY_HEADERS.isdisjoint(environ):
            return Forbidden(f"A request through a proxy needs a token. {_SEND_IT}")
        return None

    def _names_this_server(self, host: str) -> bool:
        if not (match := _HOST.fullmatch(host.lower())):
            return False
        name = match[1] or match[2]
        if is_loopback(name) or name in self._settings.allowed_hosts:
            return True
        # No other site can point a bare address here, and a wider bind is reached by its address.
        return _address(name) is not None and not is_loopback(self._settings.host)


def is_loopback(host: str | None) -> bool:
    address = _address(host or "")
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _secret(variable: str, token: str | None) -> bytes | None:
    return None if token is None else checked(variable, token).encode()


def _bearer(environ: WSGIEnvironment) -> str | None:
    if (header := environ.get("HTTP_AUTHORIZATION")) is None:
        return None
    scheme, _, token = header.partition(" ")
    return str(token).strip() if scheme.lower() == "bearer" else None


def _matches(token: str | None, secret: bytes | None) -> bool:
    return bool(token and secret and hmac.compare_digest(token.encode(errors="replace"), secret))
