"""Checkpoints outside the store: one file for each, named so that they sort by size."""

import os
from pathlib import Path

from ...domain.errors import StoreUnavailable
from ..journal.archive import durably
from ..settings.text_files import decode

SUFFIX = ".checkpoint"


class CheckpointFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, size: int, key_id: bytes, note: str) -> None:
        """It never rewrites a file, so the folder can be on storage that allows only one write."""
        path = self._folder / f"{size:012d}-{key_id.hex()}{SUFFIX}"
        if not os.path.exists(path):
            with durably(path) as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(note.encode())

    def paths(self) -> list[Path]:
        try:
            names = os.listdir(self._folder)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise StoreUnavailable(f"{self._folder} cannot be read: {error.strerror}.") from error
        return [self._folder / n for n in sorted(names) if n.endswith(SUFFIX) and n[0] != "."]

    def read(self, path: Path) -> str:
        try:
            return decode(path.read_bytes())
        except OSError as error:
            raise StoreUnavailable(f"{path} cannot be read: {error.strerror}.") from error
        except ValueError:
            return ""  # Which is no checkpoint, and is reported as that.
