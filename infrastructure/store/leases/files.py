"""Tells whether an attempt's worker is alive, by a file lock that dies with its process."""

import fcntl
import os
import threading
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from uuid import uuid4

from ...files import reporting_os_errors
from .attempts import OwnAttempts, worker_of


class FileLeases:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._worker = uuid4().hex
        self._own = OwnAttempts()
        self._lock: int | None = None
        self._starting = threading.Lock()

    def attempt(self) -> AbstractContextManager[str]:
        with self._starting:
            if self._lock is None:
                self._lock = self._create_lock_file()
        return self._own.new(self._worker)

    def is_live(self, attempt: str) -> bool:
        worker = worker_of(attempt)
        return attempt in self._own.live if worker == self._worker else self._is_held(worker)

    def close(self) -> None:
        with self._starting:
            if self._lock is not None:
                (self._folder / self._worker).unlink(missing_ok=True)
                os.close(self._lock)
                self._lock = None

    def _create_lock_file(self) -> int:
        with reporting_os_errors(f"{self._folder} cannot be written"):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            for other in self._folder.glob("[!.]*"):
                self._is_held(other.name)  # Clears away the files of dead workers.
            # The file gets its name once it is locked, so nobody takes it for a dead worker's.
            unnamed = self._folder / f".{self._worker}"
            lock = os.open(unnamed, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX)
            unnamed.rename(self._folder / self._worker)
        return lock

    def _is_held(self, worker: str) -> bool:
        path = self._folder / worker
        with suppress(FileNotFoundError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            path.unlink()
        return False
