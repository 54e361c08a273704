"""Connections to the guarded file, and what its faults mean."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from ....application.ports.resource import InDoubt, ResourceConfig
from ....domain.errors import ResourceUnavailable, TooLarge
from ...database.sqlite import wait_for_locks
from ..sql.resource import too_slow
from .clock import vfs_name
from .extensions import extend

MAX_VALUE_BYTES = 128 * 2**20
_PAGES_IN_MEMORY = 16_384

SWITCHES = {
    "foreign_keys": apsw.SQLITE_DBCONFIG_ENABLE_FKEY,
    "triggers": apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER,
    "legacy_alter_table": apsw.SQLITE_DBCONFIG_LEGACY_ALTER_TABLE,
    # A double-quoted name that names no column is taken for a string, unless these are off.
    "quoted_strings": apsw.SQLITE_DBCONFIG_DQS_DML,
    "quoted_strings_in_ddl": apsw.SQLITE_DBCONFIG_DQS_DDL,
}

FAULTS = (
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.FullError,
    apsw.IOError,
    apsw.NotADBError,
    apsw.PermissionsError,
    apsw.ProtocolError,
    apsw.ReadOnlyError,
)


@contextmanager
def connect(
    path: Path,
    config: ResourceConfig,
    *,
    read_only: bool = False,
    clock: bool = False,
    lock: bool = True,
) -> Iterator[apsw.Connection]:
    """A connection of its own, whose transaction is rolled back unless it was committed.

    Only with `clock` can its clock be held. That slows each read of the file, and a read-only
    connection could not close an idle WAL file under it. Without `lock`, one that can write takes
    no write lock.
    """
    flags = apsw.SQLITE_OPEN_READONLY if read_only else apsw.SQLITE_OPEN_READWRITE
    vfs = vfs_name() if clock else None
    try:
        db = apsw.Connection(os.path.realpath(path), flags=flags, vfs=vfs)
        try:
            wait_for_locks(db, config.limits.lock_wait_seconds)
            extend(db, config)  # Before the settings below, which it must not change.
            db.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
            db.config(apsw.SQLITE_DBCONFIG_ENABLE_FKEY, 1)
            db.limit(apsw.SQLITE_LIMIT_ATTACHED, 0)
            db.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            if read_only or not lock:
                db.execute("BEGIN")
            else:
                db.execute("PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE")
            yield db
        finally:
            db.close(force=True)
    except (apsw.BusyError, apsw.LockedError):
        raise locked(config) from None
    except apsw.TooBigError:
        raise TooLarge(f"A value or row is over {MAX_VALUE_BYTES // 2**20} MB.") from None
    except FAULTS as error:
        cause = str(error) if path.exists() else "the file is missing"
        raise ResourceUnavailable(
            f"The database '{config.name}' at {path} cannot be used: {cause}.", retry_after=30
        ) from error


def locked(config: ResourceConfig) -> ResourceUnavailable:
    return ResourceUnavailable(
        f"The database '{config.name}' is locked by another writer, and stayed so for "
        f"{config.limits.lock_wait_seconds:g} seconds. Try again.",
        retry_after=5,
    )


def compile_with(
    db: apsw.Connection, authorizer: Callable[..., int], text: str, bindings: Any = None
) -> None:
    """Compile the statement without running it. `authorizer` is told of all that it would touch."""
    db.authorizer = authorizer
    try:
        db.execute(text, bindings, explain=1, can_cache=False).close(force=True)
    finally:
        db.authorizer = None


def keep_pages_in_memory(db: apsw.Connection) -> None:
    """Without a write-ahead log, the first page that goes to the file shuts readers out."""
    db.execute(f"PRAGMA cache_spill = {_PAGES_IN_MEMORY}")


def commit(db: apsw.Connection) -> None:
    try:
        db.execute("COMMIT")
    except FAULTS as error:
        raise InDoubt(f"The commit reported: {error}.") from error


@contextmanager
def switched(db: apsw.Connection, **wanted: bool) -> Iterator[None]:
    """Afterwards each of `SWITCHES` is as it was. Unlike a pragma, it works in a transaction."""
    earlier = {option: db.config(option, -1) for option in SWITCHES.values()}
    for name, is_on in wanted.items():
        db.config(SWITCHES[name], int(is_on))
    try:
        yield
    finally:
        for option, value in earlier.items():
            db.config(option, value)


@contextmanager
def time_limit(db: apsw.Connection, config: ResourceConfig) -> Iterator[None]:
    deadline = time.monotonic() + config.limits.statement_seconds
    db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    try:
        yield
    except apsw.InterruptError:
        raise too_slow(config) from None
    finally:
        db.set_progress_handler(None)
