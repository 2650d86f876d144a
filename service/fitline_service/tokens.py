"""Finds the admin token: FITLINE_TOKEN, or else one generated once and kept where only its owner can read it."""

import hashlib
import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fitline_models.core.errors import InputError
from fitline_models.registry.store import Store

SHORTEST = 16
_VALID = re.compile(rf"[!-~]{{{SHORTEST},}}")


def checked(variable: str, token: str) -> str:
    if not _VALID.fullmatch(token):
        raise InputError(
            f"{variable} must be at least {SHORTEST} ASCII characters, with no spaces. "
            "Unset it, or make one with `openssl rand -hex 24`."
        )
    return token


def admin_token(store: Store) -> str | None:
    """Returns the admin token, and makes one if need be. Returns None if there is nowhere to keep one."""
    if (token := os.environ.get("FITLINE_TOKEN")) is not None:
        return checked("FITLINE_TOKEN", token)
    places = list(_places(store.location, store.folder))
    for find in (_read, _create):
        for place in places:
            with suppress(OSError):
                if token := find(place):
                    return token
    return None


def _places(location: str, folder: Path | None) -> Iterator[Path]:
    """Yields where the token may be kept: the store's folder, which containers share, and then the user's own."""
    if folder:
        yield folder / ".admin-token"
    name = hashlib.sha256(os.fsencode(folder.resolve() if folder else location)).hexdigest()[:16]
    with suppress(RuntimeError):  # No home folder.
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        yield Path(state, "fitline", f"token-{name}")
    with suppress(FileNotFoundError):  # No temporary folder.
        yield Path(tempfile.gettempdir(), f"fitline-token-{os.geteuid()}-{name}")


def _read(place: Path) -> str | None:
    """Reads a token, unless others could read the file or could have planted it."""
    with os.fdopen(os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not _is_private(status) or status.st_uid not in (os.geteuid(), place.parent.stat().st_uid):
            return None
        token = file.read(1024).decode("latin-1").strip()
    return token if _VALID.fullmatch(token) else None


def _create(place: Path) -> str | None:
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=place.parent, prefix=".token-") as draft:
        if not _is_private(os.fstat(draft.fileno())):  # Some mounts have no permissions.
            return None
        draft.write(secrets.token_hex(24) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # Of two that start at once, the first wins.
            os.link(draft.name, place)
    return _read(place)


def _is_private(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and not status.st_mode & 0o077
