"""The table, made on first use, in which each commit leaves its proof."""

from pathlib import Path

import apsw

from ....application.ports.resource import Marker
from ....domain.errors import InvalidState, ResourceUnavailable
from ...migrations import sql_migrations

TABLE = "_safety_ledger_markers"
MIGRATIONS = sql_migrations(Path(__file__).with_name("migrations"))


def migrate(db: apsw.Connection) -> None:
    """Create or upgrade the table, inside the caller's write transaction."""
    stored = f"SELECT receipt FROM {TABLE} WHERE sequence = 0"
    current = int(db.execute(stored).get) if db.table_exists("main", TABLE) else 0
    for version, sql in MIGRATIONS.after(current, f"The table {TABLE}", ResourceUnavailable):
        db.execute(sql).fetchall()
        db.execute(f"UPDATE {TABLE} SET receipt = ? WHERE sequence = 0", (str(version),))


def require_unused(db: apsw.Connection, attempt: str) -> None:
    migrate(db)
    if db.execute(f"SELECT 1 FROM {TABLE} WHERE attempt = ?", (attempt,)).fetchall():
        raise InvalidState("This attempt has already been settled, so it cannot run.")


def write(db: apsw.Connection, attempt: str, receipt: str) -> Marker:
    db.execute(f"INSERT INTO {TABLE} (attempt, receipt) VALUES (?, ?)", (attempt, receipt))
    return Marker(db.last_insert_rowid(), receipt)


def read_or_void(db: apsw.Connection, attempt: str) -> Marker | None:
    """A marker with no receipt is void: it only keeps its attempt from committing."""
    migrate(db)
    db.execute(f"INSERT OR IGNORE INTO {TABLE} (attempt) VALUES (?)", (attempt,))
    [(sequence, receipt)] = db.execute(
        f"SELECT sequence, receipt FROM {TABLE} WHERE attempt = ?", (attempt,)
    )
    return None if receipt is None else Marker(sequence, receipt)
