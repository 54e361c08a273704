"""The erasure of one row, file or message from the journal.

An event seals its journal entries by their hashes, so none can be edited. Each entry that held the
item is deleted, and the erasure's own event seals the one that takes its place.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..aggregate import Aggregate, Event, Stamp

ONLY = "all"
"""There is one stream, so erasures take turns and a reader finds every replacement in it."""


class ItemErased(Event):
    """One for each run that held the item. It has nothing by which a key could be guessed."""

    TOPIC = "item_erasure.recorded"
    erasure_id: str
    resource: str
    collection: str
    run_id: str | None
    """None for entries that belong to no run, such as refused calls."""
    replaced: dict[str, str]
    """For each journal entry that was deleted, the one that stands in for it."""


@dataclass
class ItemErasures(Aggregate):
    TOPIC = "item_erasure"

    def record(
        self,
        stamp: Stamp,
        erasure_id: str,
        place: tuple[str, str],
        run_id: str | None,
        replaced: Mapping[str, str],
    ) -> None:
        """`place` is the resource and the collection."""
        self._record(
            ItemErased(
                **self._next(stamp),
                erasure_id=erasure_id,
                resource=place[0],
                collection=place[1],
                run_id=run_id,
                replaced=dict(replaced),
            )
        )

    def _fold(self, event: Event) -> None:
        """It has no state beyond its version."""
