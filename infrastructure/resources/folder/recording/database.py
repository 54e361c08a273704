"""The SQLite file that holds a folder's snapshot. Its write lock is also the snapshot's."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from .....domain.errors import ResourceUnavailable
from .schema import MIGRATIONS

FOLDER = "snapshots"
FILE = "snapshot.db"
_WAIT_SECONDS = 240


class SnapshotDatabase:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def exists(self) -> bool:
        return (self.folder / FILE).exists()

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[apsw.Connection]:
        try:
            for folder in (self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            db = apsw.Connection(os.fspath(self.folder / FILE))
            try:
                db.set_busy_timeout(_WAIT_SECONDS * 1000)
                db.execute("PRAGMA secure_delete = ON").fetchall()
                is_current = db.pragma("user_version") == len(MIGRATIONS)
                db.execute("BEGIN" if is_current and not writes else "BEGIN IMMEDIATE")
                if not is_current:
                    self._migrate(db)
                yield db
                db.execute("COMMIT")
            finally:
                db.close(force=True)
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise ResourceUnavailable(
                f"The snapshot is damaged. Delete {self.folder}, and the next call takes a new "
                "one. What is already recorded can still be undone."
            ) from error
        except (OSError, apsw.Error) as error:
            raise ResourceUnavailable(f"The snapshot in {self.folder} failed: {error}.") from error

    def _migrate(self, db: apsw.Connection) -> None:
        version = db.pragma("user_version")
        if version > len(MIGRATIONS):
            raise ResourceUnavailable(f"A later release made the snapshot in {self.folder}.")
        for sql in MIGRATIONS[version:]:
            db.execute(sql)
        db.pragma("user_version", len(MIGRATIONS))


def read_state(db: apsw.Connection, name: str) -> Any:
    return json.loads(db.execute("SELECT value FROM state WHERE name = ?", (name,)).get or "null")


def write_state(db: apsw.Connection, name: str, value: Any) -> None:
    db.execute("REPLACE INTO state VALUES (?, ?)", (name, json.dumps(value)))
