"""The digest that an approval names: the operation, the touched tables' shape and the changes.

An update counts by its key and changed columns, so that a busy table's other columns don't make it
stale. A delete counts by its whole row. Values that differ on each run are masked: see `Mask`.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from pydantic import BaseModel, Field

from .....domain.effect import Batch, Cell, Image
from .....domain.merge import same
from .....domain.moments import moment_of
from .....domain.operation import Operation
from ..schema import Schema, Table
from .volatility import reads_now

_ANY_ZONE = timedelta(hours=39, minutes=7)
"""More than a date can be from now in any time zone, and not an offset that anyone writes."""


class Mask(BaseModel):
    """What an approval leaves open, as columns by table. A preview's pins hold it."""

    clocks: dict[str, list[str]] = Field(default_factory=dict)
    generated: dict[str, list[str]] = Field(default_factory=dict)
    """Keys that the database makes up, and references to them."""
    unpinned: dict[str, list[str]] = Field(default_factory=dict)
    """Any other value that differs between runs. The reviewer is told."""
    counted: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Columns that hold another table's (or their own) next integer keys, with that table."""

    def hidden(self, table: str) -> set[str]:
        return {
            c for kind in (self.clocks, self.generated, self.unpinned) for c in kind.get(table, ())
        }

    def unpinned_names(self) -> list[str]:
        return [f"{table}.{c}" for table, columns in self.unpinned.items() for c in columns]


def digest_of(
    operation: Operation,
    batches: Iterable[Batch],
    schema: Schema[Table],
    mask: Mask,
    salt: bytes,
    *,
    ticking: Sequence[str] = (),
    next_keys: Mapping[str, range] | None = None,
    now: datetime | None = None,
) -> str:
    """The order of the changes doesn't matter.

    `next_keys` has, for each table in `mask.counted`, the keys that this run drew. Those count by
    their place in the range, so that someone else's insert leaves the digest as it was.
    """
    total, touched = 0, set()
    keyed = hashlib.blake2b(key=salt, digest_size=32)
    for batch in batches:
        touched.add(batch.collection)
        for entry in _entries(batch, mask, ticking, next_keys or {}, now or datetime.now(UTC)):
            item = keyed.copy()
            item.update(ascii(entry).encode())
            total += int.from_bytes(item.digest())
    shapes = [
        (name, table.key, [(column.name, column.type) for column in table.columns])
        for name in sorted(touched)
        if (table := schema.tables.get(name))
    ]
    whole = json.dumps([operation.name, operation.params, shapes, hex(total)], sort_keys=True)
    keyed.update(whole.encode())
    return keyed.hexdigest()


def _entries(
    batch: Batch, mask: Mask, ticking: Sequence[str], next_keys: Mapping[str, range], now: datetime
) -> Iterator[tuple[Any, ...]]:
    table, columns = batch.collection, list(enumerate(batch.columns))
    hidden = mask.hidden(table)
    written = [at for at, name in columns if name not in hidden]
    clocks = [at for at, name in columns if name in mask.clocks.get(table, ())]
    steady = [
        at
        for at, name in columns
        if not (ticking and any(fnmatchcase(f"{table}.{name}".lower(), g.lower()) for g in ticking))
    ]
    drawn = {
        batch.columns.index(name): next_keys.get(source, range(0))
        for name, source in mask.counted.get(table, {}).items()
        if name in batch.columns
    }

    def value(after: Image, at: int) -> Cell | tuple[int]:
        cell = after[at]
        if at in drawn and type(cell) is int and cell in drawn[at]:
            return (cell - drawn[at].start,)
        return cell

    for key, before, after in batch.changes:
        if after is None:
            assert before is not None
            yield table, "deleted", [before[at] for at in steady]
        elif before is None:
            times = [_roughly(after[at], now) for at in clocks]
            yield table, "inserted", [value(after, at) for at in written], times
        else:
            changed = [
                (at, before[at], value(after, at))
                for at in written
                if not same(before[at], after[at])
            ]
            ticks = [_tick(before[at], after[at], now) for at in clocks] if clocks else []
            yield table, "updated", key, changed, ticks


def _tick(before: Cell, after: Cell, now: datetime) -> tuple[Cell, str] | None:
    """What an approval fixes about a clock cell: whether it is set, over what, and to when."""
    if same(before, after) and not reads_now(after, now):
        return None
    # Another tick of an earlier time is harmless. An empty cell or a deadline is somebody's data.
    kept = before is None or _roughly(before, now) == "future"
    return before if kept else "earlier", _roughly(after, now)


def _roughly(cell: Cell, now: datetime) -> str:
    moment = moment_of(cell)
    if moment is None:
        return "null" if cell is None else "other"
    return "now" if abs(moment - now) < _ANY_ZONE else "future" if moment > now else "past"
