"""Tables on S3. The endpoint and the credentials come from the usual AWS_* variables."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from obstore.exceptions import BaseError, PreconditionError
from obstore.store import S3Store

from fitline_models.errors import InputError
from fitline_models.tables.blobs import changed


@dataclass(frozen=True)
class S3Blob:
    bucket: str
    key: str
    size: int
    e_tag: str | None

    @property
    def name(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def read(self, start: int, stop: int) -> bytes:
        if start >= (stop := min(stop, self.size)):
            return b""
        with _explained(self.name):
            found = _client(self.bucket).get(self.key, options={"range": (start, stop), "if_match": self.e_tag})
            return bytes(found.bytes())


def find_object(url: str) -> S3Blob | None:
    bucket, key = _split(url)
    if not key or key.endswith("/"):
        return None
    with _explained(url):
        try:
            found = _client(bucket).head(key)
        except FileNotFoundError:
            return None
    # Some servers answer for a folder as if it were an empty object.
    return S3Blob(bucket, key, found["size"], found["e_tag"]) if found["size"] else None


def matching_objects(url: str) -> list[S3Blob]:
    """The objects that match a glob, as files would on disk. Only the folders that it can reach are listed."""
    bucket, pattern = _split(url)

    @cache
    def listing(folder: str) -> tuple[list[S3Blob], list[str]]:
        with _explained(url):
            found = _client(bucket).list_with_delimiter(folder or None)
        # A folder's own marker is listed without its slash, and so lies outside the folder.
        objects = (each for each in found["objects"] if each["path"].startswith(folder))
        blobs = [S3Blob(bucket, each["path"], each["size"], each["e_tag"]) for each in objects]
        return blobs, [f"{each}/" for each in found["common_prefixes"]]

    def walk(folder: str, parts: list[str]) -> Iterator[S3Blob]:
        part, *rest = parts
        if part == "**":
            yield from walk(folder, rest or ["*"])
            part, rest = "*", parts
        if not rest:
            yield from (blob for blob in listing(folder)[0] if _matches(blob.key[len(folder) :], part))
        elif glob.escape(part) == part:
            yield from walk(f"{folder}{part}/", rest)
        else:
            for inner in listing(folder)[1]:
                if _matches(inner[len(folder) : -1], part):
                    yield from walk(inner, rest)

    return list(walk("", pattern.split("/")))


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith("."))


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


def _client(bucket: str) -> S3Store:
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connect(bucket, settings, os.getpid())


@lru_cache(maxsize=8)
def _connect(bucket: str, settings: frozenset[tuple[str, str]], process: int) -> S3Store:
    """A client, kept for its connections for as long as the settings and the process stay the same."""
    plain = any(name.startswith("AWS_ENDPOINT") and value.startswith("http://") for name, value in settings)
    return S3Store(
        bucket,
        client_options={"allow_http": plain},
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=30)},
    )


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except PreconditionError:
        raise changed(url) from None
    except (BaseError, OSError, ValueError) as error:
        raise InputError(
            f"{url} cannot be read. Check the address, AWS_ENDPOINT_URL, AWS_REGION and the credentials. "
            f"S3 said: {str(error).splitlines()[0][:300]}"
        ) from None
