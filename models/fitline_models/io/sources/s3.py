"""Reads tables on S3. The endpoint and the credentials come from the usual AWS_* variables."""

import glob
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from obstore.exceptions import PreconditionError
from obstore.store import S3Store

from fitline_models.core import s3
from fitline_models.core.errors import InputError
from fitline_models.io.tables.blobs import changed

if TYPE_CHECKING:
    from obstore import GetOptions

_Answer = TypeVar("_Answer")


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
        wanted: GetOptions = {"range": (start, stop), "if_match": self.e_tag}
        try:
            return bytes(_request(self.name, lambda client: client.get(self.key, options=wanted).bytes()))
        except FileNotFoundError:
            raise changed(self.name) from None


def find_object(url: str) -> S3Blob | None:
    bucket, key = _split(url)
    if not key or key.endswith("/"):
        return None
    try:
        found = _request(url, lambda client: client.head(key))
    except FileNotFoundError:
        return None
    # Some servers answer for a folder as if it were an empty object.
    return S3Blob(bucket, key, found["size"], found["e_tag"]) if found["size"] else None


def matching_objects(url: str) -> list[S3Blob]:
    """Returns the objects that match a glob, as files would on disk. Only the folders that it can reach are listed."""
    bucket, pattern = _split(url)

    @cache
    def listing(folder: str) -> tuple[list[S3Blob], list[str]]:
        try:
            found = _request(url, lambda client: client.list_with_delimiter(folder or None))
        except FileNotFoundError:
            return [], []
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


def _request(url: str, call: Callable[[S3Store], _Answer]) -> _Answer:
    try:
        return s3.request(_split(url)[0], call, large=True)
    except PreconditionError:
        raise changed(url) from None
    except s3.S3Error as error:
        raise InputError(f"{url} cannot be read: {error}") from None
