"""File contents for undo, each kept once under its SHA-256."""

import gzip
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from ...domain.errors import ContentsUnavailable
from ..files import atomic_write, reporting_os_errors, sync_folder
from .archive import UNREADABLE, Archive


class FileVault:
    def __init__(self, folder: Path, archive: Archive | None = None) -> None:
        self.folder, self._archive = folder, archive

    def put(self, chunks: Iterable[bytes]) -> str:
        digest = hashlib.sha256()
        with reporting_os_errors(f"File contents could not be kept in {self.folder}"):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            # Replacing a copy that is already there also mends a damaged one.
            with atomic_write(self.folder, digest.hexdigest) as file:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
            sync_folder(self.folder)
        return digest.hexdigest()

    def adopt(self, files: Mapping[str, Path]) -> None:
        with reporting_os_errors(f"File contents could not be kept in {self.folder}"):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            for sha256, path in files.items():
                with suppress(FileExistsError):
                    os.link(path, self.folder / sha256)
                os.utime(self.folder / sha256)  # An old one that no run refers to yet is a stray.
            sync_folder(self.folder)

    def has(self, sha256: str) -> bool:
        return (self.folder / sha256).exists()

    def open(self, sha256: str) -> BinaryIO:
        """The first copy that matches its hash: the vault's, or else the archive's."""
        copies: list[Callable[[], Any]] = [partial((self.folder / sha256).open, "rb")]
        if self._archive:
            copies.append(partial(gzip.open, self._archive.path_of_file(sha256)))
        for open_copy in copies:
            with suppress(*UNREADABLE), ExitStack() as closing:
                file: BinaryIO = closing.enter_context(open_copy())
                if hashlib.file_digest(cast(Any, file), "sha256").hexdigest() == sha256:
                    file.seek(0)
                    closing.pop_all()
                    return file
        raise ContentsUnavailable(
            f"The file contents {sha256[:12]} are gone, or do not match their hash."
        )
