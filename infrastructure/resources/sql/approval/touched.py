"""The rows that a statement touched: those that it changed, and those that ended as they began."""

from collections.abc import Iterator

from .....domain.effect import Batch, Effect, Image
from ....journal.spool import Backlog
from ..schema import Schema, Table
from .digest import Mask

Idle = Backlog[tuple[str, str, Image]]
"""The table, key and image of each row that was touched and ended as it began."""


def touched(
    effect: Effect, idle: Idle, schema: Schema[Table], mask: Mask | None = None
) -> Iterator[Batch]:
    """With a mask, only the rows that a digest counts.

    Whether a touched row shows a change can depend on the second, or on a random draw. So in
    tables with a masked column, every touched row counts.
    """
    yield from effect.batches()
    for table, rows in idle.grouped(lambda row: row[0]):
        if mask is None or mask.hidden(table):
            changes = [(key, image, image) for _, key, image in rows]
            yield Batch(table, schema.tables[table].stored, changes)
