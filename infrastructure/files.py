"""Writes the ledger's own files so that they survive a crash."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..domain.errors import StoreUnavailable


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
    with adding_to(path.parent), atomic_write(path.parent, lambda: path.name) as file:
        yield file


@contextmanager
def adding_to(folder: Path) -> Iterator[None]:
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
