"""Makes a new store's tables, and checks an existing store's format version."""

from ...domain.errors import StoreUnavailable
from ..journal import entries
from ..notifications import positions
from ..resources.tools import call_log
from ..review import sessions
from . import checkpoints, recorder, requests
from .database import Database
from .followers import bitmaps, follower, items, times, totals, tree
from .views import every

FORMAT_VERSION = 1

_META = "CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);"

KEPT = (
    _META,
    recorder.DDL,
    checkpoints.DDL,
    entries.DDL,
    requests.DDL,
    call_log.DDL,
    sessions.DDL,
    positions.DDL,
)
"""Tables that nothing else could give back."""

DERIVED = (
    *every.DDL,
    *(follows.DDL for follows in (follower, bitmaps, times, totals, items, tree)),
)
"""Tables that a rebuild drops."""

APPEND_ONLY = {"events": ("position", "stream, version"), "checkpoints": ("size, origin",)}


def prepare(db: Database) -> None:
    if not db.has_table("meta"):
        with db.transaction():
            if not db.has_table("meta"):  # Another process may have won the lock first.
                _create(db)
    [(version,)] = db.execute("SELECT value FROM meta WHERE name = 'format_version'")
    if version != str(FORMAT_VERSION):
        raise StoreUnavailable(
            f"This ledger has format {version}, and this version reads format {FORMAT_VERSION}. "
            "Upgrade Safety Ledger."
        )


def _create(db: Database) -> None:
    for ddl in (*KEPT, *DERIVED):
        db.define(ddl)
    for table, keys in APPEND_ONLY.items():
        db.make_append_only(table, *keys)
    db.execute("INSERT INTO meta VALUES ('format_version', ?)", (str(FORMAT_VERSION),))
