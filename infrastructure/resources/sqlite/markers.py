"""The table, made on first use, in which each commit leaves its proof."""

import apsw

from ....application.resource_port import Marker
from ....domain.errors import InvalidState, ResourceUnavailable

TABLE = "_safety_ledger_markers"
VERSION = 1
"""Of the table's shape. Its row 0 holds this, in the place of a receipt."""


def prepare(db: apsw.Connection) -> None:
    db.execute(
        f"CREATE TABLE IF NOT EXISTS {TABLE} "
        "(sequence INTEGER PRIMARY KEY, attempt TEXT NOT NULL UNIQUE, receipt TEXT); "
        f"INSERT OR IGNORE INTO {TABLE} VALUES (0, 'version', {VERSION})"
    )
    [(version,)] = db.execute(f"SELECT receipt FROM {TABLE} WHERE sequence = 0")
    if version != str(VERSION):
        raise ResourceUnavailable(
            f"The table {TABLE} is version {version}, and this release of Safety Ledger works "
            f"with version {VERSION}. Upgrade."
        )


def require_unused(db: apsw.Connection, attempt: str) -> None:
    prepare(db)
    if db.execute(f"SELECT 1 FROM {TABLE} WHERE attempt = ?", (attempt,)).fetchall():
        raise InvalidState("This attempt has already been settled, so it cannot run.")


def write(db: apsw.Connection, attempt: str, receipt: str) -> Marker:
    db.execute(f"INSERT INTO {TABLE} (attempt, receipt) VALUES (?, ?)", (attempt, receipt))
    return Marker(db.last_insert_rowid(), receipt)


def read_or_void(db: apsw.Connection, attempt: str) -> Marker | None:
    """A marker with no receipt is void: it only keeps its attempt from committing."""
    prepare(db)
    db.execute(f"INSERT OR IGNORE INTO {TABLE} (attempt) VALUES (?)", (attempt,))
    [(sequence, receipt)] = db.execute(
        f"SELECT sequence, receipt FROM {TABLE} WHERE attempt = ?", (attempt,)
    )
    return None if receipt is None else Marker(sequence, receipt)
