"""Reaches a store through a `Client`. The local and the remote one have the same methods, and raise the same errors."""

import os
import re
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from fitline.client.local import LocalClient
    from fitline.client.remote import RemoteClient

Client: TypeAlias = "LocalClient | RemoteClient"
Location = str | os.PathLike[str] | None


def connect(location: Location = None) -> Client:
    """Opens a folder, a bucket or a running service; by default FITLINE_STORE, or else ./models/artifacts."""
    where = os.fspath(location or os.environ.get("FITLINE_STORE", ""))
    if re.match("(?i)https?://", where):
        from fitline.client.remote import RemoteClient  # Each is slow to import.

        return RemoteClient(where)
    from fitline.client.local import LocalClient

    return LocalClient(where)
