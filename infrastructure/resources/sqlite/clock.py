"""Holds SQLite's clock still for one run, so that a second run can show which values read it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import apsw

_VFS_NAME = "safety-ledger-clock"
_UNIX_EPOCH_IN_JULIAN_MS = 210_866_760_000_000
_HOT_JOURNAL_CHECK = apsw.SQLITE_OPEN_MAIN_JOURNAL | apsw.SQLITE_OPEN_READONLY
_this_thread = threading.local()


@dataclass
class HeldClock:
    at: datetime
    was_read: bool = False


class _PresumedHotJournal:
    """Stands for a journal that SQLite saw, and then could not open to read its first byte.

    Usually its writer has just removed it. SQLite's own answer is to presume that it is hot, and
    look again under an exclusive lock. apsw would raise the VFS's error all the same, so this gives
    a first byte that leads SQLite the same way. A journal that is really unreadable fails then.
    """

    def xRead(self, amount: int, offset: int) -> bytes:  # noqa: N802
        return b"\xff" * amount

    def xClose(self) -> None:  # noqa: N802
        pass


class _ClockVfs(apsw.VFS):
    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> Any:  # noqa: N802
        is_check = flags[0] & _HOT_JOURNAL_CHECK == _HOT_JOURNAL_CHECK
        try:
            return super().xOpen(name, flags)
        except apsw.CantOpenError:
            if is_check:
                return _PresumedHotJournal()
            raise

    def xCurrentTimeInt64(self) -> int:  # noqa: N802
        held = getattr(_this_thread, "clock", None) or HeldClock(datetime.now(UTC))
        held.was_read = True
        return int(held.at.timestamp() * 1000) + _UNIX_EPOCH_IN_JULIAN_MS


_registering = threading.Lock()


@cache
def _vfs() -> _ClockVfs:
    return _ClockVfs(_VFS_NAME, base="")


def vfs_name() -> str:
    with _registering:
        _vfs()
    return _VFS_NAME


@contextmanager
def held_at(moment: datetime) -> Iterator[HeldClock]:
    _this_thread.clock = HeldClock(moment)
    try:
        yield _this_thread.clock
    finally:
        _this_thread.clock = None
