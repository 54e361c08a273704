"""Work that is done to see what comes of it, and is then thrown away."""

from collections.abc import Iterator
from contextlib import contextmanager

import apsw

from .connection import switched


@contextmanager
def thrown_away(db: apsw.Connection) -> Iterator[None]:
    db.execute("SAVEPOINT dry_run")
    try:
        with switched(db):
            yield
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK TO dry_run; RELEASE dry_run")
        else:  # OR ROLLBACK, or an interrupt, has ended it.
            db.execute("BEGIN IMMEDIATE")
