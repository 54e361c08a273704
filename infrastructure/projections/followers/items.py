"""Which items each action changed or, if it has not executed, would change.

Keys and paths are contents, so these rows go when their run's contents do.
"""

import logging
from collections.abc import Sequence
from hashlib import sha256

from ....application.ports.store import LoggedEvent
from ....domain.action import Action
from ....domain.action_events import Executed, Validated
from ....domain.aggregate import folded
from ....domain.errors import ContentsUnavailable
from ....domain.run import ContentsRemoved
from ...database.base import Database, Parameters
from ...eventstore.log import Log
from ...journal.entries import SqlJournal
from ...journal.packing import unpack
from .follower import Follower, Place
from .tags import short

log = logging.getLogger(__name__)


EVENTS_A_STEP = 1_000
ITEMS_A_STEP = 10_000

_TOPICS = (Validated.TOPIC, Executed.TOPIC, ContentsRemoved.TOPIC)


def item(key: str) -> bytes:
    spelt = key.encode(errors="surrogatepass")
    return spelt if len(spelt) <= 64 else spelt[:64] + sha256(spelt).digest()


def condition_for(key: str, resource: str | None, collection: str | None) -> tuple[str, Parameters]:
    """The condition for an item's rows, and its parameters."""
    given = {
        "item": item(key),
        "resource": resource,
        "collection": collection and short(collection),
    }
    wanted = {column: value for column, value in given.items() if value is not None}
    return " AND ".join(f"{column} = ?" for column in wanted), list(wanted.values())


def forget_items_of_run(db: Database, run_id: str) -> None:
    """Call it in the transaction that removes the run's contents from the journal."""
    of_run = "SELECT position FROM events WHERE run_id = ?"
    db.execute(f"DELETE FROM item_history WHERE position IN ({of_run})", (run_id,))


def forget_item_of_action(db: Database, action_id: str, collection: str, key: str) -> None:
    """Call it in the transaction that erases the item from the action's effects."""
    condition, values = condition_for(key, None, collection)
    of_action = "SELECT position FROM events WHERE action_id = ?"
    db.execute(
        f"DELETE FROM item_history WHERE {condition} AND position IN ({of_action})",
        (*values, action_id),
    )


class ItemHistory(Follower):
    NAME = "items"

    def __init__(self, db: Database, log: Log, journal: SqlJournal) -> None:
        super().__init__(db, log)
        self._journal = journal

    def _step(self, place: Place, goal: int) -> Place:
        rows: list[Parameters] = []
        place = self._gather(place, min(goal, place[0] + EVENTS_A_STEP), rows)
        self._write(rows)
        return place

    def _gather(self, place: Place, last: int, rows: list[Parameters]) -> Place:
        (after, part), wanted = place, self._log.events_between(place[0], last, _TOPICS)
        histories = self._log.histories({it.event.originator_id for it in wanted if it.action_id})
        for record in wanted:
            if isinstance(record.event, ContentsRemoved):
                self._write(rows)
                forget_items_of_run(self._db, record.run_id or "")
                continue
            history = histories[record.event.originator_id]
            *older, latest = [it for it in history if it.event.TOPIC in _TOPICS]
            if latest.position == record.position:
                # Rows are written only for an event that was its action's latest at the time.
                for logged in older:
                    if logged.position <= after + 1:
                        self._db.execute(
                            "DELETE FROM item_history WHERE position = ?", (logged.position,)
                        )
                if (stopped := self._add_rows(history, latest, part, rows)) is not None:
                    return record.position - 1, stopped
            part = 0
        return last, 0

    def _add_rows(
        self,
        history: Sequence[LoggedEvent],
        logged: LoggedEvent,
        start: int,
        rows: list[Parameters],
    ) -> int | None:
        """Add the effect's rows from one part on. Returns the part at which the step was full."""
        action = folded(it.event for it in history)
        executed = int(isinstance(logged.event, Executed))
        if not isinstance(action, Action) or not (source := action.executed or action.preview):
            return None
        resource, first = action.proposed.resource, 0
        try:
            for number, part in enumerate(self._journal.read_effect(source.effect).parts):
                if number >= start:
                    if len(rows) >= ITEMS_A_STEP:
                        return number
                    collection = short(part.collection)
                    changes = zip(part.places, unpack(part.load()).changes, strict=True)
                    rows += (
                        (item(key), logged.position, first + at, resource, collection, executed)
                        for at, (key, _, _) in changes
                    )
                first += part.size
        except ContentsUnavailable:
            # Usually they have expired. `audit verify` reports any that are damaged.
            log.debug("Action %s has no contents to index.", action.id)
        return None

    def _write(self, rows: list[Parameters]) -> None:
        self._db.execute_many("INSERT INTO item_history VALUES (?, ?, ?, ?, ?, ?)", rows)
        rows.clear()
