"""Temporary storage for more rows than should sit in memory."""

import marshal
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice
from typing import IO, Generic, TypeVar

from ..files import reporting_os_errors

T = TypeVar("T")


class Spool:
    """Byte strings kept in memory while they are few, and then in a file that has no name."""

    _IN_MEMORY = 4 * 2**20

    def __init__(self) -> None:
        self._held = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def add(self, data: bytes) -> Callable[[], bytes]:
        """Keep the bytes, and return a function that reads them back."""
        with self._lock:
            if self._held + len(data) <= self._IN_MEMORY:
                self._held += len(data)
                return lambda: data
            with reporting_os_errors("The changes could not be written to the temporary folder"):
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                start = self._file.seek(0, 2)
                self._file.write(data)
                self._file.flush()
            return partial(self._read, self._file, start, len(data))

    def _read(self, file: IO[bytes], start: int, size: int) -> bytes:
        with self._lock:
            file.seek(start)
            return file.read(size)


class Backlog(Generic[T]):
    """A list of plain values that is only appended to and read in order. It spills to a spool."""

    _IN_MEMORY = 500

    def __init__(self) -> None:
        self._spool: Spool | None = None
        self._spilled: list[Callable[[], bytes]] = []
        self._tail: list[T] = []
        self._length = 0

    def append(self, value: T) -> int:
        """Returns the value's index."""
        self._tail.append(value)
        if len(self._tail) == self._IN_MEMORY:
            self._spool = self._spool or Spool()
            self._spilled.append(self._spool.add(marshal.dumps(self._tail)))
            self._tail = []
        self._length += 1
        return self._length - 1

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        for load in self._spilled:
            yield from marshal.loads(load())
        yield from self._tail

    def grouped(self, key: Callable[[T], str]) -> Iterator[tuple[str, list[T]]]:
        """Neighbours that share a key, in lists of bounded length."""
        for name, values in groupby(self, key):
            while group := list(islice(values, self._IN_MEMORY)):
                yield name, group
