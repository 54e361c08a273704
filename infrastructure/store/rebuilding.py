"""Drops every view, and makes it again from the events and the journal."""

import re

from ...application.audit.ports import Progress
from ...application.randomness import random_id
from .database import Database
from .followers.follower import Follower
from .followers.tree import Tree
from .layout import DERIVED
from .log import Log, folded
from .memory import Head, Known
from .recorder import REBUILT
from .store import SqlStore
from .views.every import project

EVENTS_AT_ONCE = 2_000

_NOTE = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"


def rebuild(store: SqlStore, on_progress: Progress) -> int:
    """Returns the number of events."""
    db, search = store.db, store.views.search
    # Decisions read these views, so nobody may see them half made. A crash leaves the old ones.
    with db.transaction():
        size = store.log.size()
        for ddl in DERIVED:
            for table in re.findall(r"CREATE TABLE (?:IF NOT EXISTS )?(\w+)", ddl):
                db.define(f"DROP TABLE IF EXISTS {table}")
            db.define(ddl)
        for after in range(0, size, EVENTS_AT_ONCE):
            _project(db, store.log, after)
            on_progress("Views", min(size, after + EVENTS_AT_ONCE), size)
        db.execute(_NOTE, (REBUILT, random_id()))
        db.after_bulk_load()

    def follow(stage: str, follower: Follower) -> None:
        follower.catch_up(lambda position: on_progress(stage, min(size, position), size))

    follow("Search index", search.index)
    follow("Item history", search.items)
    Tree(db).root(size)
    db.after_bulk_load()
    return size


def _project(db: Database, log: Log, after: int) -> None:
    """The aggregates whose first events are in the next stretch of the log."""
    begun = db.execute(
        "SELECT stream FROM events WHERE position > ? AND position <= ? AND version = 1",
        (after, after + EVENTS_AT_ONCE),
    )
    for history in log.histories([stream for (stream,) in begun]).values():
        aggregate, logged = folded(history), [(it.position, it.event) for it in history]
        project(db.writes(), Known(Head(after, b"", "")), aggregate, logged)
