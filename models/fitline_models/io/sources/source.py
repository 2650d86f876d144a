"""Defines what a table can be read from, and finds the files that each source names."""

import glob
import os
import re
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from email.message import Message
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, TypeAlias

from fitline_models.core.errors import InputError
from fitline_models.core.text import nearest, without_secrets
from fitline_models.io.tables import limits
from fitline_models.io.tables.blobs import Blob, FileBlob, MemoryBlob, spool, unopened

if TYPE_CHECKING:
    import polars as pl

Batches = Generator[tuple[Sequence[str], Sequence["pl.Series"]], None, None]  # Names and columns. At least one batch.

_SCHEME = re.compile(r"(sqlite|postgres)(?:ql|3)?(?:\+\w+)?://", re.IGNORECASE)  # As SQLAlchemy writes them, too.


@dataclass(frozen=True)
class Query:
    """Holds a database's address, and the SQL that selects the rows."""

    url: str = field(repr=False)
    sql: str

    @property
    def name(self) -> str:
        return without_secrets(self.url)

    @property
    def place(self) -> str:
        """Returns the address after its scheme."""
        return self.url.partition("://")[2]

    def failed(self, reason: object) -> InputError:
        return InputError(f"{self.name}: {' '.join(str(reason).split()).rstrip('.?')}. Check the address and --query.")


def is_database(source: object) -> bool:
    return isinstance(source, str) and _SCHEME.match(source) is not None


_Finder = Callable[[str], Sequence[Blob]]  # It returns the files that match a glob.

_TABLE_SUFFIXES = {
    *(".csv", ".tsv", ".tab", ".psv", ".json", ".jsonl", ".ndjson"),
    *(".parquet", ".pq", ".arrow", ".arrows", ".feather", ".xlsx", ".xlsm", ".xls", ".ods"),
}


@dataclass(frozen=True)
class Upload:
    """Holds a request body or a job's file. Its name is only shown: it is never opened, globbed or fetched."""

    name: str
    content: bytes | Path
    media_type: str | None = None

    @property
    def charset(self) -> str | None:
        if not self.media_type or ";" not in self.media_type:
            return None
        header = Message()
        header["Content-Type"] = self.media_type
        return header.get_content_charset()


class Frame(Protocol):
    """Stands for a pandas or Polars frame."""

    @property
    def columns(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | Frame | Upload | Query


def with_query(sources: Sequence[Source], query: str | None) -> list[Source]:
    """Returns each database's address paired with the query."""
    if query is None:
        return list(sources)
    if not (isinstance(query, str) and query.strip() and any(map(is_database, sources))):
        raise InputError(
            "--query takes SQL, and is for an address such as sqlite:///file.db or postgresql://host/name."
        )
    return [Query(str(each), query) if is_database(each) else each for each in sources]


def blobs_of(source: str | os.PathLike[str] | Upload, cleanup: ExitStack) -> Sequence[Blob]:
    """Returns the files that a source names, in order."""
    if isinstance(source, Upload):
        if isinstance(source.content, Path):
            return [_file(source.name, source.content, cleanup, private=True)]
        return [MemoryBlob(source.name, source.content)]
    name = os.fspath(source)
    if name == "-":
        return [_stream("standard input", sys.stdin.buffer, cleanup)]
    if name.startswith("s3://"):
        return _on_s3(name)
    if is_database(name):
        raise InputError(f"{without_secrets(name)} is a database. Say which rows with --query 'SELECT * FROM homes'.")
    if re.match(r"[\w+:]+://", name):
        raise InputError(
            f"{without_secrets(name)} is not a file, nor an s3://, sqlite:// or postgresql:// address. "
            "Download it first."
        )
    return _on_disk(os.path.expanduser(name), cleanup)  # noqa: PTH111


def _on_disk(name: str, cleanup: ExitStack) -> list[Blob]:
    def find(pattern: str) -> list[Blob]:
        paths = filter(os.path.isfile, glob.glob(pattern, recursive=True))  # noqa: PTH207
        return [_file(path, Path(path), cleanup) for path in paths]

    if os.path.isdir(name):  # noqa: PTH112 - Unlike Path's, these checks never raise.
        if tables := _in_folder(name, find):
            return tables
        raise InputError(f"{name} holds no tables. To look in its subfolders, give a glob such as **/*.csv.")
    if os.path.exists(name):  # noqa: PTH110
        return [_file(name, Path(name), cleanup)]
    if matches := _matching(name, find):
        return matches
    folder = PurePath(name).parent
    guess = nearest(PurePath(name).name, glob.glob("*", root_dir=folder))  # noqa: PTH207
    advice = f"Did you mean {folder / guess}?" if guess else "Check the path."
    raise InputError(f"There is no file {without_secrets(name)}. {advice}")


def _on_s3(url: str) -> Sequence[Blob]:
    from fitline_models.io.sources import s3

    if single := s3.find_object(url):
        return [single]
    find = s3.matching_objects
    if tables := (_matching(url, find) if glob.escape(url) != url else []) or _in_folder(url, find):
        return tables
    raise InputError(f"There is no table at {url}. Check the address, or give a glob such as **/*.csv.")


def _matching(pattern: str, find: _Finder) -> list[Blob]:
    """Leaves out the empty markers, such as _SUCCESS, that `*` catches."""
    return _in_order(blob for blob in find(pattern) if blob.size or _suffix(blob.name))


def _in_folder(folder: str, find: _Finder) -> list[Blob]:
    """Returns a folder's own tables, or else those in its partitions, such as year=2026/month=1/."""
    folder = folder.rstrip("/")
    if (own := _tables_among(find(f"{glob.escape(folder)}/*"))) and _suffix(own[0].name) in _TABLE_SUFFIXES:
        return own
    below = find(f"{glob.escape(folder)}/*=*/**/*")
    parts = (blob for blob in below if all("=" in part for part in blob.name[len(folder) :].split("/")[1:-1]))
    return _tables_among(parts) or own


def _tables_among(blobs: Iterable[Blob]) -> list[Blob]:
    """Leaves out markers such as _SUCCESS, Excel's lock files, and notes that lie beside the tables."""
    shown = [blob for blob in blobs if not PurePath(blob.name).name.startswith((".", "_", "~$"))]
    shown = [blob for blob in shown if not blob.name.endswith("_$folder$")]  # How Hadoop marks a folder on S3.
    for suffixes in (_TABLE_SUFFIXES, {".txt", ".dat", ""}):
        if tables := _in_order(blob for blob in shown if _suffix(blob.name) in suffixes):
            return tables
    return []


def _suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def _in_order(blobs: Iterable[Blob]) -> list[Blob]:
    """Returns each file once, in natural order: part-2 comes before part-10."""
    keyed = {(re.sub(r"\d+", lambda digits: digits[0].zfill(20), blob.name), blob.name): blob for blob in blobs}
    return [keyed[key] for key in sorted(keyed)]


def _file(name: str, path: Path, cleanup: ExitStack, private: bool = False) -> Blob:
    try:
        if path.is_file():
            return FileBlob(name, path.absolute(), path.stat().st_size, private)
        with path.open("rb") as pipe:
            return _stream(name, pipe, cleanup)
    except OSError as error:
        raise unopened(name, error) from None


def _stream(name: str, stream: BinaryIO, cleanup: ExitStack) -> Blob:
    return spool(name, iter(partial(stream.read, limits.MB), b""), cleanup)
