"""Checkpoints outside the store: one file for each, named so that they sort by size."""

import os
from contextlib import suppress
from pathlib import Path

from ..files import durably, reporting_os_errors
from ..settings.text_files import decode

SUFFIX = ".checkpoint"


class CheckpointFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, size: int, key_id: bytes, note: str) -> None:
        """Never rewrites a file, so the folder can be on write-once storage."""
        path = self._folder / f"{size:012d}-{key_id.hex()}{SUFFIX}"
        if not os.path.exists(path):
            with durably(path) as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(note.encode())

    def paths(self) -> list[Path]:
        names = []
        with reporting_os_errors(f"{self._folder} cannot be read"), suppress(FileNotFoundError):
            names = os.listdir(self._folder)
        return [self._folder / n for n in sorted(names) if n.endswith(SUFFIX) and n[0] != "."]

    def read(self, path: Path) -> str:
        """Empty for a file that is not text, which is then reported as an invalid checkpoint."""
        with reporting_os_errors(f"{path} cannot be read"), suppress(ValueError):
            return decode(path.read_bytes())
        return ""
