"""The archive folder: zip files of journal entries, and gzipped file contents.

A zip file has one member for each entry, named by its reference, holding the salt and the body.
"""

import gzip
import hashlib
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, BinaryIO

from ...domain.aggregate import Ref
from ...domain.errors import StoreUnavailable

SALT_BYTES = 16
UNREADABLE = (OSError, KeyError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reporting_os_errors(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreUnavailable(f"{failure}: {error.strerror}.") from error


@contextmanager
def atomic_write(folder: Path, name: Callable[[], str]) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all. `name` is called once it has been written."""
    with tempfile.NamedTemporaryFile(dir=folder, prefix="new-", delete=False) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, folder / name())
        finally:
            Path(file.name).unlink(missing_ok=True)


@contextmanager
def durably(path: Path) -> Iterator[IO[bytes]]:
    """An atomic write that also creates and syncs the file's folder."""
    with _adding_to(path.parent), atomic_write(path.parent, lambda: path.name) as file:
        yield file


@contextmanager
def _adding_to(folder: Path) -> Iterator[None]:
    with reporting_os_errors(f"{folder} cannot be written"):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield
        sync_folder(folder)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@lru_cache(maxsize=2)
def _cached_zip(path: Path, version: tuple[int, int, int]) -> zipfile.ZipFile:
    """A long run has many entries, and opening a zip file reads the list of them all."""
    return zipfile.ZipFile(path)


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add_entries(self, name: str, entries: Iterable[tuple[Ref, bytes, bytes]]) -> list[Ref]:
        """Written under its final name, so that a purge can find even a half-written file."""
        private = partial(os.open, mode=0o600)
        with _adding_to(self.folder), open(self.folder / name, "xb", opener=private) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
                for ref, salt, body in entries:
                    zipped.writestr(ref, salt + body)
            file.flush()
            os.fsync(file.fileno())
        return zipped.namelist()

    def entry(self, name: str, ref: Ref) -> tuple[bytes, bytes] | None:
        """The salt and the body, unverified. None if the file is missing or damaged."""
        try:
            stat = (path := self.folder / name).stat()
            data = _cached_zip(path, (stat.st_ino, stat.st_size, stat.st_ctime_ns)).read(ref)
        except UNREADABLE:
            return None
        return data[:SALT_BYTES], data[SALT_BYTES:]

    def add_file(self, sha256: str, contents: BinaryIO) -> None:
        with durably(self.path_of_file(sha256)) as file, gzip.GzipFile("", "wb", 3, file) as zipped:
            shutil.copyfileobj(contents, zipped)

    def has_file(self, sha256: str) -> bool:
        """Whether it has an intact copy."""
        with suppress(*UNREADABLE), gzip.open(self.path_of_file(sha256)) as contents:
            return hashlib.file_digest(contents, "sha256").hexdigest() == sha256
        return False

    def path_of_file(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.gz"

    def remove(self, name: str) -> None:
        _cached_zip.cache_clear()
        (self.folder / name).unlink(missing_ok=True)
