"""Finds the positions that match a filter, a page at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from ....application.ports.store import EventFilter, Window
from ...database.base import Database, Parameters
from ...eventstore.log import Log
from ...journal.entries import SqlJournal
from . import bitmaps, items
from .bitmaps import BLOCK, Blocks
from .indexer import Indexer
from .tags import OVERRIDDEN, tag
from .times import Period

Source = Callable[[int, int], Blocks]
"""The positions that meet one condition, from a first block to a last."""


class Search:
    def __init__(self, db: Database, log: Log, journal: SqlJournal) -> None:
        self._db = db
        self.index, self.items = Indexer(db, log), items.ItemHistory(db, log, journal)

    def positions(self, where: EventFilter, window: Window) -> list[int]:
        def find() -> list[int]:
            return self.index.read(partial(self._positions, where, window))

        return find() if where.key is None else self.items.read(lambda _: find())

    def _positions(self, where: EventFilter, window: Window, high: int) -> list[int]:
        low = 1
        if window.after is not None and window.newest_first:
            high = min(high, window.after - 1)
        elif window.after is not None:
            low = window.after + 1
        period = Period(self._db, where.since, where.until) if where.since or where.until else None
        blocks = range(low // BLOCK, high // BLOCK + 1)
        candidates = [block for block in blocks if period is None or block in period.blocks]
        found = (
            position
            for block, bits in _intersection(self._sources(where), candidates, window.newest_first)
            for position in bitmaps.positions_in(
                block,
                period.within(block, bits) if period else bits,
                descending=window.newest_first,
            )
            if low <= position <= high
        )
        return list(islice(found, window.limit))

    def _sources(self, where: EventFilter) -> list[Source]:
        """Most selective first, since each is queried only for the blocks that still match."""
        sources: list[Source] = []
        for column, id in (("action_id", where.action_id), ("run_id", where.run_id)):
            if id is not None:
                sources.append(partial(self._rows, f"events WHERE {column} = ?", [id]))
        if where.key is not None:
            condition, values = items.condition_for(where.key, where.resource, where.collection)
            sources.append(partial(self._rows, f"item_history WHERE {condition}", values))
        if where.overridden:
            sources.append(partial(bitmaps.bearing_any, self._db, [OVERRIDDEN]))
        facets: dict[str, str | Sequence[str] | None] = {
            "code": where.code,
            "approver": where.approver,
            "category": where.categories,
            "collection": where.collection,
            "status": where.statuses,
            "level": where.levels,
            "actor": where.actor,
            "principal": where.principal,
            "owner": where.owner,
            "resource": where.resource,
            "type": where.types,
        }
        for facet, wanted in facets.items():
            if values := [wanted] if isinstance(wanted, str) else wanted or ():
                tags = [tag(facet, value) for value in set(values)]
                sources.append(partial(bitmaps.bearing_any, self._db, tags))
        return sources

    def _rows(self, rows: str, parameters: Parameters, first: int, last: int) -> Blocks:
        found = self._db.execute(
            f"SELECT position FROM {rows} AND position >= ? AND position < ?",
            (*parameters, first * BLOCK, (last + 1) * BLOCK),
        )
        return bitmaps.blocks_of(position for (position,) in found)


def _intersection(
    sources: Sequence[Source], candidates: list[int], descending: bool
) -> Iterator[tuple[int, int]]:
    """Each block with the positions that all the sources have, read in growing batches."""
    ahead, reach = iter(sorted(candidates, reverse=descending)), 2
    while alive := dict.fromkeys(islice(ahead, reach), (1 << BLOCK) - 1):
        for source in sources:
            if alive:
                has = source(min(alive), max(alive))
                alive = {b: both for b, bits in alive.items() if (both := bits & has.get(b, 0))}
        yield from alive.items()
        reach *= 6
