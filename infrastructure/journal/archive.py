"""The archive folder: zip files of journal entries, and gzipped file contents.

A zip file has one member for each entry, named by its reference, holding the salt and the body.
"""

import gzip
import hashlib
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from math import inf
from pathlib import Path
from typing import BinaryIO

from ...domain.aggregate import Ref
from ..files import adding_to, durably

SALT_BYTES = 16
UNREADABLE = (OSError, KeyError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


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
        with adding_to(self.folder), open(self.folder / name, "xb", opener=private) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
                for ref, salt, body in entries:
                    zipped.writestr(ref, salt + body)
            file.flush()
            os.fsync(file.fileno())
        return zipped.namelist()

    def entry(self, name: str, ref: Ref, most: float = inf) -> tuple[bytes, bytes] | None:
        """The salt and the body, unverified. None if missing, damaged or over `most` bytes."""
        try:
            stat = (path := self.folder / name).stat()
            zipped = _cached_zip(path, (stat.st_ino, stat.st_size, stat.st_ctime_ns))
            if zipped.getinfo(ref).file_size > most:
                return None
            data = zipped.read(ref)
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
