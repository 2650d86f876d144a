"""Stores objects in an S3 bucket."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain

from obstore.exceptions import AlreadyExistsError
from obstore.store import S3Store

from fitline_models.core.errors import StoreError
from fitline_models.core.s3 import RETRIES, NoAnswerError, S3Error, aws_variables, request
from fitline_models.registry.store.objects import CONCURRENT_READS, Item, Result

_LARGE_BYTES = 1 << 20  # A larger write may take longer, and is streamed in parts.
_RANGE_BYTES = 8 << 20


class S3Objects:
    billed = True

    def __init__(self, url: str) -> None:
        self._url = url
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._variables = aws_variables()  # An open store keeps its server and its identity.

    def create(self, key: str, content: bytes) -> bool:
        def put(client: S3Store) -> None:
            client.put(self._prefix + key, content, mode="create")

        # The client never repeats a conditional write that timed out, or that met a rival's unfinished one (409).
        for _ in range(RETRIES):
            try:
                self._request("written", put, large=len(content) > _LARGE_BYTES)
                return True
            except (AlreadyExistsError, StoreError) as error:
                if isinstance(error, StoreError) and not isinstance(error.__cause__, NoAnswerError):
                    raise
            if (found := self.get(key)) is not None:  # Perhaps from an earlier try, whose answer was lost.
                return found == content
            time.sleep(random.random())
        raise StoreError(f"The store {self._url} cannot be written: the write never took effect. Try again later.")

    def put(self, key: str, chunks: Iterable[bytes]) -> None:
        path, chunks, start = self._prefix + key, iter(chunks), bytearray()
        for chunk in chunks:
            start += chunk
            if len(start) > _LARGE_BYTES:
                whole = chain([bytes(start)], chunks)
                self._request("written", partial(S3Store.put, path=path, file=whole, max_concurrency=2), large=True)
                return
        self._request("written", lambda client: client.put(path, bytes(start)))

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._request("read", lambda client: bytes(client.get(self._prefix + key).bytes()))
        return None

    def stream(self, key: str) -> Iterator[bytes]:
        """Yields the object by ranges, so that a failed request repeats one of them and not the whole."""
        path = self._prefix + key
        try:
            size = self._request("read", lambda client: client.head(path))["size"]
            for start in range(0, size, _RANGE_BYTES):
                read = partial(S3Store.get_range, path=path, start=start, end=min(size, start + _RANGE_BYTES))
                yield bytes(self._request("read", read))
        except FileNotFoundError as error:
            raise StoreError(f"The store {self._url} cannot be read: {key} is missing.") from error

    def list(self, folder: str) -> Sequence[str]:
        folders, sizes = self._listing(folder)
        return sorted({*folders, *sizes})

    def sizes(self, folder: str) -> Mapping[str, int]:
        return dict(sorted(self._listing(folder)[1].items()))

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._request("deleted from", lambda client: client.delete(self._prefix + key))

    def delete_folder(self, folder: str) -> None:
        found = self._request("read", lambda client: client.list(self._prefix + folder).collect())
        self.map(self.delete, [each["path"].removeprefix(self._prefix) for each in found])

    def map(self, read: Callable[[Item], Result], items: Iterable[Item]) -> Sequence[Result]:
        with ThreadPoolExecutor(CONCURRENT_READS) as pool:
            return list(pool.map(read, items))

    def _listing(self, folder: str) -> tuple[Sequence[str], Mapping[str, int]]:
        path = self._prefix + folder
        found = self._request("read", lambda client: client.list_with_delimiter(path))
        return [each.rpartition("/")[2] for each in found["common_prefixes"]], {
            each["path"].rpartition("/")[2]: each["size"] for each in found["objects"] if each["path"] != path
        }

    def _request(self, verb: str, call: Callable[[S3Store], Result], large: bool = False) -> Result:
        try:
            return request(self._bucket, call, large=large, variables=self._variables)
        except S3Error as error:
            raise StoreError(f"The store {self._url} cannot be {verb}: {error}") from error
