"""Drops every view, and makes it again from the events and the journal."""

from uuid import uuid4

from ...application.audit.ports import Progress
from ...domain.aggregate import folded
from ..database.base import Database
from ..database.schema import SET_META, table_definitions
from ..eventstore.head import REBUILT, Head
from ..eventstore.log import Log
from ..eventstore.read_cache import CacheContents
from .followers.follower import Follower
from .followers.search import Search
from .followers.tree import Tree
from .views.project import project

EVENTS_AT_ONCE = 2_000

VIEWS = (
    "actions", "alarms", "compensation_queue", "drills", "freezes", "maker_agenda", "maker_pauses",
    "outages", "principals", "queue", "refusal_ages", "resources", "run_ages", "runs", "tallies",
    "tokens",
    "bitmaps", "block_times", "event_times", "followers", "item_history", "totals", "tree_nodes",
)  # fmt: skip


def rebuild(db: Database, log: Log, search: Search, on_progress: Progress) -> int:
    """Returns the number of events."""
    # Decisions read these views, so nobody may see them half made. A crash leaves the old ones.
    with db.transaction():
        size = log.size()
        for table, definition in table_definitions(VIEWS).items():
            db.define(f"DROP TABLE IF EXISTS {table}; {definition}")
        for after in range(0, size, EVENTS_AT_ONCE):
            _project(db, log, after)
            on_progress("Views", min(size, after + EVENTS_AT_ONCE), size)
        db.execute(SET_META, (REBUILT, str(uuid4())))
        db.after_bulk_load()

    def follow(stage: str, follower: Follower) -> None:
        follower.catch_up(lambda position: on_progress(stage, min(size, position), size))

    follow("Search index", search.index)
    follow("Item history", search.items)
    Tree(db).root(size)
    db.after_bulk_load()
    return size


def _project(db: Database, log: Log, after: int) -> None:
    """Project each aggregate whose first event is in the next batch."""
    begun = "SELECT stream FROM events WHERE position > ? AND position <= ? AND version = 1"
    for history in log.histories(db.scalars(begun, after, after + EVENTS_AT_ONCE)).values():
        aggregate = folded(it.event for it in history)
        logged = [(it.position, it.event) for it in history]
        project(db.writes(), CacheContents(Head(after, b"", "")), aggregate, logged)
