"""The end of the log, by which a process tells whether anyone else has written to the store."""

from typing import NamedTuple

from ...domain.errors import StoreUnavailable
from ..database.base import Database
from ..database.schema import FORMAT

MOVED_TO = "moved_to"
"""The row of `meta` that `store copy` sets when it retires this store."""
REBUILT = "rebuilt"
"""A row of `meta`, with a random value that each rebuild of the views replaces."""

_META = "coalesce((SELECT value FROM meta WHERE name = '{}'), '')".format
_HEAD = f"""
SELECT coalesce(position, 0), hash, {_META(REBUILT)}, {_META(MOVED_TO)}, {_META(FORMAT)}
FROM (SELECT 1) AS one LEFT JOIN events ON position = (SELECT max(position) FROM events)
"""


class Head(NamedTuple):
    position: int
    hash: bytes | None
    """A store that was restored from a backup can reach the same position by other events."""
    rebuilt: str
    """A rebuild can correct a view without adding an event."""


def read_head(db: Database) -> Head:
    return Head(*db.execute(_HEAD)[0][:3])


def writable_head(db: Database, own_format: int) -> Head:
    [(*head, moved_to, stored_format)] = db.execute(_HEAD)
    if moved_to:
        raise StoreUnavailable(
            f"This ledger has moved to {moved_to}. Set SAFETY_LEDGER_STORE to use it there, or "
            "run `safety-ledger store reopen` to go on with this copy."
        )
    if stored_format != str(own_format):
        raise StoreUnavailable(
            f"This ledger has had format {stored_format} since another release opened it, and this "
            f"process writes format {own_format}. Upgrade it."
        )
    return Head(*head)
