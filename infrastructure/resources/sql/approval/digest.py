"""The digest that an approval names: the operation, the touched tables' shape and the changes.

An update counts by its key and changed columns, so that a busy table's other columns don't make it
stale. A delete counts by its whole row. Values that differ on each run are masked: see `Mask`.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field

from .....domain.effect import Batch, Cell, Image
from .....domain.merge import same
from .....domain.moments import moment_of
from .....domain.operation import Operation
from ..facts.naming import is_named_by
from ..schema import Schema, Table
from .clocks import ANY_ZONE, ClockColumn, ClockPin, Place, RunTime, earliest_times
from .counters import difference
from .volatility import reads_now


class Mask(BaseModel):
    """What an approval leaves open, as columns by table. A preview's pins hold it."""

    clocks: dict[str, list[str]] = Field(default_factory=dict)
    generated: dict[str, list[str]] = Field(default_factory=dict)
    """Keys that the database makes up, and references to them."""
    unpinned: dict[str, list[str]] = Field(default_factory=dict)
    """Any other value that differs between runs. The reviewer is told."""
    counted: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Columns that hold another table's (or their own) next integer keys, with that table."""
    differences: dict[str, dict[str, int | None]] = Field(default_factory=dict)
    """Numbers that triggers update, with the decimal places to compare, or None for all."""
    times: dict[str, dict[str, ClockPin]] = Field(default_factory=dict)
    """The clocks, and other columns that may hold one. A preview by release 0.1.0 has none."""
    previewed_at: str | None = None
    """When the run that `times` describes began, in the database's zone."""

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
    began: datetime | None = None,
) -> str:
    """The order of the changes doesn't matter.

    `next_keys` has, for each table in `mask.counted`, the keys that this run drew. Those count by
    their place in the range, so that someone else's insert leaves the digest as it was.

    The run lasted from `began`, which is in the database's zone, until `now`. With `mask.times`,
    `batches` is read twice.
    """
    now = now or datetime.now(UTC)
    times = _time_columns(batches, mask, RunTime(began or now, now))
    total, touched = 0, set()
    keyed = hashlib.blake2b(key=salt, digest_size=32)
    for batch in batches:
        touched.add(batch.collection)
        for entry in _entries(batch, mask, ticking, next_keys or {}, times, now):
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


def _time_columns(batches: Iterable[Batch], mask: Mask, now: RunTime) -> dict[Place, ClockColumn]:
    if mask.previewed_at is None:
        return {}
    began = datetime.fromisoformat(mask.previewed_at)
    then = RunTime(began, began)
    columns = {
        (table, name): ClockColumn(pin, then, now, stamps=name in mask.clocks.get(table, ()))
        for table, pins in mask.times.items()
        for name, pin in pins.items()
    }
    if now.began != began:
        for place, earliest in earliest_times(batches, columns).items():
            columns[place].measure_from(earliest)
    return columns


def _entries(
    batch: Batch,
    mask: Mask,
    ticking: Sequence[str],
    next_keys: Mapping[str, range],
    times: Mapping[Place, ClockColumn],
    now: datetime,
) -> Iterator[tuple[Any, ...]]:
    table, columns = batch.collection, list(enumerate(batch.columns))
    hidden = mask.hidden(table)
    written = [at for at, name in columns if name not in hidden]
    pinned_clocks = set(mask.clocks.get(table, ())) - set(mask.unpinned.get(table, ()))
    clocks = [at for at, name in columns if name in pinned_clocks]
    timed = {at: times[table, name] for at, name in columns if (table, name) in times}
    places = mask.differences.get(table, {})
    counters = {at: places[name] for at, name in columns if name in places}
    by_trigger = {batch.changes[at][0] for at in batch.by_trigger} if timed else set()
    steady = [at for at, name in columns if not is_ticking(table, name, ticking)]
    drawn = {
        batch.columns.index(name): next_keys.get(source, range(0))
        for name, source in mask.counted.get(table, {}).items()
        if name in batch.columns
    }

    special = {*drawn, *timed, *counters}

    def value(key: str | None, after: Image, at: int) -> object:
        cell = after[at]
        if at in drawn and type(cell) is int and cell in drawn[at]:
            return (cell - drawn[at].start,)
        return timed[at].value(key, cell) if at in timed else cell

    def change(key: str, before: Image, after: Image, at: int) -> tuple[object, ...]:
        if at in counters and (by := difference(before[at], after[at], counters[at])) is not None:
            return at, by
        return at, before[at], value(key, after, at)

    def tick(key: str, before: Cell, after: Cell, at: int) -> object:
        if at in timed:
            return timed[at].update(key, before, after, by_trigger=key in by_trigger)
        return _tick(before, after, now)

    for key, before, after in batch.changes:
        if after is None:
            assert before is not None
            yield table, "deleted", [before[at] for at in steady]
        elif before is None:
            stamps = [
                value(None, after, at) if at in timed else _roughly(after[at], now) for at in clocks
            ]
            cells = [value(None, after, at) if at in special else after[at] for at in written]
            yield table, "inserted", cells, stamps
        else:
            changed = [
                change(key, before, after, at) if at in special else (at, before[at], after[at])
                for at in written
                if not same(before[at], after[at])
            ]
            ticks = [tick(key, before[at], after[at], at) for at in clocks] if clocks else []
            yield table, "updated", key, changed, ticks


def _tick(before: Cell, after: Cell, now: datetime) -> tuple[Cell, str] | None:
    """What a preview by release 0.1.0 fixed about a clock cell. Its digest must stay the same."""
    if same(before, after) and not reads_now(after, now):
        return None
    # Another tick of an earlier time is harmless. An empty cell or a deadline is somebody's data.
    kept = before is None or _roughly(before, now) == "future"
    return before if kept else "earlier", _roughly(after, now)


def _roughly(cell: Cell, now: datetime) -> str:
    moment = moment_of(cell)
    if moment is None:
        return "null" if cell is None else "other"
    return "now" if abs(moment - now) < ANY_ZONE else "future" if moment > now else "past"


def is_ticking(table: str, column: str, ticking: Sequence[str]) -> bool:
    """Whether the hint `ticking_columns` names it."""
    return bool(ticking) and is_named_by(ticking, f"{table}.{column}")


def hash_sum(entries: Iterable[object]) -> int:
    """The same in whatever order they come."""
    return sum(int.from_bytes(hashlib.sha256(ascii(it).encode()).digest()) for it in entries)
