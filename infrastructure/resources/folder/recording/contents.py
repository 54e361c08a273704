"""The contents of a snapshot's files, each kept once under its SHA-256."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_CHUNK = 2**20
_SYNCED_ONE_BY_ONE = 50


class Contents:
    def __init__(self, folder: Path) -> None:
        self._folder, self._unsynced = folder, list[Path]()

    def path_of(self, sha256: str) -> Path:
        return self._folder / sha256

    def add(self, file: BinaryIO, sha256: str, size: int) -> bool:
        """False if the file does not start with those contents any more. Call `sync` afterwards.

        A log may well have grown since it was hashed.
        """
        draft, digest = self._folder / "draft", hashlib.sha256()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        try:
            with draft.open("wb") as copy:
                while chunk := file.read(min(_CHUNK, size - copy.tell())):
                    digest.update(chunk)
                    copy.write(chunk)
            if digest.hexdigest() != sha256:
                return False
            self._unsynced.append(draft.replace(self.path_of(sha256)))
        finally:
            draft.unlink(missing_ok=True)
        return True

    def sync(self) -> None:
        """A first snapshot has thousands of files, for which one call is far quicker."""
        paths, self._unsynced = self._unsynced, []
        if len(paths) > _SYNCED_ONE_BY_ONE:
            os.sync()
        elif paths:
            for path in (*paths, self._folder):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def remove(self, hashes: Iterable[str]) -> None:
        for sha256 in hashes:
            with suppress(FileNotFoundError):
                self.path_of(sha256).unlink()
