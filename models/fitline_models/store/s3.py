"""Objects in an S3 bucket. The endpoint and credentials come from the usual AWS_* variables."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain

from obstore.exceptions import AlreadyExistsError, BaseError, GenericError
from obstore.store import S3Store

from fitline_models.errors import StoreError
from fitline_models.store.objects import Item, Result

_CONNECT_SECONDS = 2
_SILENCE_SECONDS = 5  # A small request is given up when the server says nothing for this long.
_TRANSFER_SECONDS = 60  # The same for a large one, whose sending counts as silence.
_LARGE_BYTES = 1 << 20
_READS_AT_ONCE = 16
_CREATE_TRIES = 5


class S3Objects:
    def __init__(self, url: str) -> None:
        self._url = url
        self._clients: dict[tuple[int, bool], S3Store] = {}

    def create(self, key: str, content: bytes) -> bool:
        with self._trying("written"):
            for tries_left in reversed(range(_CREATE_TRIES)):
                try:
                    self._client(len(content) > _LARGE_BYTES).put(key, content, mode="create")
                    break
                except (AlreadyExistsError, GenericError) as error:
                    # An answer can be lost or wait behind rivals, and S3 may refuse a write because
                    # of a rival that then fails. What is there now settles all three.
                    if (found := self.get(key)) is not None:
                        return found == content
                    if not (tries_left and isinstance(error, AlreadyExistsError)):
                        raise
        return True

    def put(self, key: str, chunks: Iterable[bytes]) -> None:
        chunks, start = iter(chunks), bytearray()
        with self._trying("written"):
            for chunk in chunks:
                start += chunk
                if len(start) > _LARGE_BYTES:
                    self._client(large=True).put(key, chain([bytes(start)], chunks), max_concurrency=2)
                    return
            self._client().put(key, bytes(start))

    def get(self, key: str) -> bytes | None:
        with self._trying("read"), suppress(FileNotFoundError):
            return bytes(self._client().get(key).bytes())
        return None

    def stream(self, key: str) -> Iterator[bytes]:
        with self._trying("read"):
            yield from map(bytes, self._client().get(key).stream(_LARGE_BYTES))

    def list(self, folder: str) -> Sequence[str]:
        with self._trying("read"):
            found = self._client().list_with_delimiter(folder)
        keys = [*found["common_prefixes"], *(each["path"] for each in found["objects"])]
        return sorted(key.rpartition("/")[2] for key in keys if key != folder)

    def delete(self, key: str) -> None:
        with self._trying("written"), suppress(FileNotFoundError):
            self._client().delete(key)

    def map(self, read: Callable[[Item], Result], items: Iterable[Item]) -> Sequence[Result]:
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            return list(pool.map(read, items))

    def _client(self, large: bool = False) -> S3Store:
        which = os.getpid(), large  # Connections do not survive a fork.
        if which not in self._clients:
            endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
            self._clients[which] = S3Store.from_url(
                self._url,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": timedelta(seconds=_CONNECT_SECONDS),
                    "read_timeout": timedelta(seconds=_TRANSFER_SECONDS if large else _SILENCE_SECONDS),
                    "timeout": timedelta(hours=1),
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=_CONNECT_SECONDS)},
            )
        return self._clients[which]

    @contextmanager
    def _trying(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise StoreError(
                f"The store {self._url} cannot be {verb}: {_cause(error)}. "
                "Check the bucket, AWS_ENDPOINT_URL, AWS_REGION and the credentials."
            ) from error


def _cause(error: Exception) -> str:
    """The same words each time, without the addresses, timings and request ids of the client's message."""
    if code := re.search(r"<Code>(\w+)</Code>", str(error)):
        return f"the server answered {code[1]}"
    if status := re.search(r"status code: (\d+)", str(error)):
        return f"the server answered {status[1]}"
    return "the server did not answer"
