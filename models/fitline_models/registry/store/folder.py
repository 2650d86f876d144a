"""Stores objects as files. Each is written to a draft, flushed to the disk, and only then given its name."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG

from fitline_models.core.errors import StoreError
from fitline_models.io.tables.limits import MB
from fitline_models.registry.store.objects import DiskFullError, ForbiddenError, Item, Result, is_abandoned, unique_id

_DRAFTS = ".drafts"
_ERRORS = {
    errno.EACCES: ForbiddenError,
    errno.EPERM: ForbiddenError,
    errno.ENOSPC: DiskFullError,
    errno.EDQUOT: DiskFullError,
    errno.EFBIG: DiskFullError,
}


class FolderObjects:
    billed = False

    def __init__(self, root: Path) -> None:
        self._root = root

    def create(self, key: str, content: bytes) -> bool:
        if not content:
            return self._create_empty(self._root / key)
        with self._draft(key, [content]) as draft:
            try:
                os.link(draft, self._root / key)  # Unlike a rename, a link never replaces a file.
            except FileExistsError:
                return False
        return True

    def put(self, key: str, chunks: Iterable[bytes]) -> None:
        with self._draft(key, chunks) as draft:
            draft.replace(self._root / key)

    def get(self, key: str) -> bytes | None:
        with self._trying("read"), suppress(FileNotFoundError):
            return (self._root / key).read_bytes()
        return None

    def stream(self, key: str) -> Iterator[bytes]:
        with self._trying("read"), (self._root / key).open("rb") as file:
            while chunk := file.read(MB):
                yield chunk

    def list(self, folder: str) -> Sequence[str]:
        with self._trying("read"):
            try:
                names = os.listdir(self._root / folder)  # noqa: PTH208 - Making a Path of each is far slower.
            except (FileNotFoundError, NotADirectoryError):
                if self._root.is_file():
                    raise
                return []
        return sorted(name for name in names if not name.startswith("."))

    def sizes(self, folder: str) -> Mapping[str, int]:
        sizes = {}
        for name in self.list(folder):
            with self._trying("read"), suppress(FileNotFoundError):
                if S_ISREG((status := Path(self._root, folder, name).stat()).st_mode):
                    sizes[name] = status.st_size
        return sizes

    def delete_folder(self, folder: str) -> None:
        with self._trying("written"):
            while (self._root / folder).exists():
                with suppress(FileNotFoundError):  # Another process is deleting too.
                    shutil.rmtree(self._root / folder)

    def delete(self, key: str) -> None:
        with self._trying("written"):
            (self._root / key).unlink(missing_ok=True)

    def map(self, read: Callable[[Item], Result], items: Iterable[Item]) -> Sequence[Result]:
        return [read(item) for item in items]

    def _create_empty(self, path: Path) -> bool:
        """Creates an empty file, which needs no draft and so no free space."""
        with self._trying("written"):
            _make_folder(path.parent)
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                return False
            _flush_folder(path.parent)
        return True

    @contextmanager
    def _draft(self, key: str, chunks: Iterable[bytes]) -> Iterator[Path]:
        """Yields a flushed file for the caller to name `key`, and then flushes that name too."""
        drafts, folder = self._root / _DRAFTS, (self._root / key).parent
        draft = drafts / unique_id()
        with self._trying("written"):
            _make_folder(drafts)
            for left in drafts.iterdir():
                if is_abandoned(left.name):
                    left.unlink(missing_ok=True)
            try:
                with draft.open("xb") as file:
                    file.writelines(chunks)
                    file.flush()
                    os.fsync(file.fileno())
                _make_folder(folder)
                yield draft
                _flush_folder(folder)
            finally:
                draft.unlink(missing_ok=True)

    @contextmanager
    def _trying(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise _ERRORS.get(error.errno or 0, StoreError)(
                f"The store {self._root} cannot be {verb}: {error.strerror or error}. "
                "Check that it is a folder, and its permissions and free space."
            ) from error


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _flush_folder(folder.parent)


def _flush_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
