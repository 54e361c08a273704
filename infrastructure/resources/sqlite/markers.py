"""The table, made on first use, in which each commit leaves its proof."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import apsw

from ....application.ports.resource import AlreadyExecuted
from ....application.ports.rewrite import Commit, Marker
from ....domain.errors import InvalidState, ResourceUnavailable
from ...migrations import sql_migrations
from ..sql.undo import history

TABLE = "_safety_ledger_markers"
SUCCESSORS = "_safety_ledger_successors"
"""See `undo/successors.py`."""
OWN_TABLES = (TABLE, SUCCESSORS)
MIGRATIONS = sql_migrations(Path(__file__).with_name("migrations"))
_OWN = "(attempt = ?1 OR action = ?2) AND receipt NOT NULL"


def exist(db: apsw.Connection) -> bool:
    """Unlike `table_exists`, it sees a table that was made after this connection was opened."""
    return bool(db.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (TABLE,)).get)


def migrate(db: apsw.Connection) -> None:
    """Create or upgrade the table, inside the caller's write transaction."""
    stored = f"SELECT receipt FROM {TABLE} WHERE sequence = 0"
    current = int(db.execute(stored).get) if exist(db) else 0
    for version, sql in MIGRATIONS.after(current, f"The table {TABLE}", ResourceUnavailable):
        db.execute(sql).fetchall()
        db.execute(f"UPDATE {TABLE} SET receipt = ? WHERE sequence = 0", (str(version),))


def require_unused(db: apsw.Connection, attempt: str | None) -> None:
    migrate(db)
    if db.execute(f"SELECT 1 FROM {TABLE} WHERE attempt = ?", (attempt,)).fetchall():
        raise InvalidState("This attempt has already been settled, so it cannot run.")


def require_not_executed(db: apsw.Connection, action_id: str | None) -> None:
    found = f"SELECT sequence, receipt FROM {TABLE} WHERE action = ?"
    for sequence, receipt in db.execute(found, (action_id,)).fetchall():
        raise AlreadyExecuted(Marker(cast(int, sequence), str(receipt)))


def write(db: apsw.Connection, attempt: str, receipt: str, action_id: str | None = None) -> Marker:
    row = attempt, receipt, action_id
    db.execute(f"INSERT INTO {TABLE} (attempt, receipt, action) VALUES (?, ?, ?)", row)
    return Marker(db.last_insert_rowid(), receipt)


def mark_undone(db: apsw.Connection, commit: Commit, attempt: str) -> history.Place:
    """Release 0.1.0 did not note an undo on the action's marker, so the undo's own counts too."""
    names = commit.attempt, commit.action_id
    own_marker = f"SELECT attempt FROM {TABLE} WHERE attempt = ?4 AND receipt NOT NULL"
    db.execute(
        f"UPDATE {TABLE} SET undone_by = ?3, rewritten_by = ?3 "
        f"WHERE {_OWN} AND coalesce(rewritten_by, ({own_marker})) IS ?4",
        (*names, attempt, commit.rewritten_in),
    )
    if db.changes():
        return "in step"
    own = f"SELECT undone_by, rewritten_by FROM {TABLE} WHERE {_OWN}"
    return history.place_of(db.execute(own, names).fetchall())


def mark_standing(db: apsw.Connection, commit: Commit) -> None:
    names = commit.attempt, commit.action_id
    db.execute(f"UPDATE {TABLE} SET undone_by = NULL WHERE {_OWN}", names)


def of(db: apsw.Connection, commits: Sequence[Commit]) -> Sequence[Sequence[Any]]:
    migrate(db)
    names = "(SELECT value FROM json_each(?1))"
    return db.execute(
        f"SELECT attempt, action, undone_by, rewritten_by FROM {TABLE} "
        f"WHERE (attempt IN {names} OR action IN {names}) AND receipt NOT NULL",
        (json.dumps(history.wanted_names(commits)),),
    ).fetchall()


def executed_after(db: apsw.Connection, sequence: int) -> set[str]:
    migrate(db)
    later = (
        f"SELECT action FROM {TABLE} WHERE sequence > ? AND action NOT NULL AND undone_by ISNULL"
    )
    return {str(action) for (action,) in db.execute(later, (sequence,))}


def read_or_void(db: apsw.Connection, attempt: str) -> Marker | None:
    """A marker with no receipt is void: it only keeps its attempt from committing."""
    migrate(db)
    db.execute(f"INSERT OR IGNORE INTO {TABLE} (attempt) VALUES (?)", (attempt,))
    [(sequence, receipt)] = db.execute(
        f"SELECT sequence, receipt FROM {TABLE} WHERE attempt = ?", (attempt,)
    )
    return None if receipt is None else Marker(sequence, receipt)
