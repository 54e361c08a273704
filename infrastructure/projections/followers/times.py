"""When each event happened. Servers' clocks differ, so times are not in the order of the log."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from ....application.ports.store import LoggedEvent
from ...database.base import Database, micros
from .bitmaps import BLOCK, blocks_of


def write(db: Database, batch: Sequence[LoggedEvent]) -> None:
    rows = [(logged.position, micros(logged.event.timestamp)) for logged in batch]
    db.execute_many("INSERT INTO event_times VALUES (?, ?)", rows)
    for block, group in groupby(rows, lambda row: row[0] // BLOCK):
        kept = db.execute("SELECT earliest, latest FROM block_times WHERE block = ?", (block,))
        times = [*(at for _, at in group), *(kept[0] if kept else ())]
        db.execute(
            "INSERT INTO block_times VALUES (?, ?, ?) ON CONFLICT (block) "
            "DO UPDATE SET earliest = excluded.earliest, latest = excluded.latest",
            (block, min(times), max(times)),
        )


class Period:
    """From `since`, up to but not including `until`."""

    def __init__(self, db: Database, since: datetime | None, until: datetime | None) -> None:
        self._db = db
        self._bounds = micros(since) if since else -(2**62), micros(until) if until else 2**62
        rows = db.execute(
            "SELECT block, earliest, latest FROM block_times WHERE latest >= ? AND earliest < ?",
            self._bounds,
        )
        self.blocks = {block: (earliest, latest) for block, earliest, latest in rows}
        """Those that may have events in the period."""

    def within(self, block: int, bits: int) -> int:
        (since, until), (earliest, latest) = self._bounds, self.blocks[block]
        if since <= earliest and latest < until:
            return bits
        rows = self._db.execute(
            "SELECT position FROM event_times WHERE position >= ? AND position < ? "
            "AND at >= ? AND at < ?",
            (block * BLOCK, (block + 1) * BLOCK, since, until),
        )
        return bits & blocks_of(position for (position,) in rows).get(block, 0)
