"""The rows that a statement touched: those that it changed, and those that ended as they began."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .....domain.effect import Batch, Change, Effect, Image
from .....domain.merge import same
from ....journal.packing import chunked
from ....journal.spool import Backlog
from ..schema import Schema, Table
from .digest import Mask

Idle = Backlog[tuple[str, str, Image]]
"""The table, key and image of each row that was touched and ended as it began."""


def changed_in_chunks(
    table: str, rows: Iterable[tuple[Change, bool]], idle: Idle | None
) -> Iterator[tuple[list[Change], list[int]]]:
    """Batches' `changes` and `by_trigger`, from rows that each say whether a trigger wrote them.

    Rows that ended as they began go to `idle` instead, if there is one.
    """
    flags: list[bool] = []

    def changed() -> Iterator[Change]:
        for change, by_trigger in rows:
            key, before, after = change
            if (
                idle is not None
                and before is not None
                and before == after
                and all(map(same, before, after or ()))
            ):
                idle.append((table, key, before))
            else:
                flags.append(by_trigger)
                yield change

    for chunk in chunked(changed()):
        yield chunk, [at for at, flag in enumerate(flags) if flag]
        flags.clear()


def touched(
    effect: Effect, idle: Idle, schema: Schema[Table], mask: Mask | None = None
) -> Iterable[Batch]:
    """With a mask, only the rows that a digest counts. They can be read more than once.

    Whether a touched row shows a change can depend on the second, or on a random draw. So in
    tables with a masked column, every touched row counts.
    """
    return _Touched(effect, idle, schema, mask)


@dataclass(frozen=True)
class _Touched:
    effect: Effect
    idle: Idle
    schema: Schema[Table]
    mask: Mask | None

    def __iter__(self) -> Iterator[Batch]:
        yield from self.effect.batches()
        for table, rows in self.idle.grouped(lambda row: row[0]):
            if self.mask is None or self.mask.hidden(table):
                changes = [(key, image, image) for _, key, image in rows]
                yield Batch(table, self.schema.tables[table].stored, changes)
