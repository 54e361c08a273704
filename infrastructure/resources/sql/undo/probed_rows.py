"""The rows that a probe wrote, indexed so that an action's rows can be looked up among them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from math import isclose

from .....domain.effect import Batch, Cell, Effect, Image
from .....domain.merge import State, same
from .....domain.moments import moment_of
from ...common.effects import first_batches, state_of
from ..schema import ForeignKey, Schema, Table


@dataclass(frozen=True, slots=True)
class Row:
    batch: Batch
    at: int
    by_trigger: bool

    @property
    def key(self) -> str:
        return self.batch.changes[self.at][0]

    @property
    def lasting_key(self) -> str | None:
        """None for a row that a probe inserted, since the next probe may draw another key."""
        return None if self.batch.changes[self.at][1] is None else self.key

    @property
    def before(self) -> State | None:
        return self._state(self.batch.changes[self.at][1])

    @property
    def after(self) -> State | None:
        return self._state(self.batch.changes[self.at][2])

    def _state(self, image: Image | None) -> State | None:
        return None if image is None else state_of(self.batch, image)


def rows_of(batch: Batch) -> Iterator[Row]:
    by_trigger = set(batch.by_trigger)
    return (Row(batch, at, at in by_trigger) for at in range(len(batch.changes)))


def all_rows(effect: Effect) -> Iterator[Row]:
    return (row for batch in effect.batches() for row in rows_of(batch))


def triggers_rows(effect: Effect, table: str) -> Iterator[Row]:
    return (Row(batch, at, True) for batch in effect.batches(table) for at in batch.by_trigger)


def alike(one: Cell, other: Cell) -> bool:
    """The same, but for the rounding that adding and subtracting a float leaves."""
    if same(one, other):
        return True
    if isinstance(one, str) and isinstance(other, str):
        if len(one.partition(".")[2]) == len(other.partition(".")[2]):
            return False  # Integers, or decimals of one scale, which are exact.
    elif not (isinstance(one, float) and isinstance(other, float)):
        return False
    try:
        return isclose(float(one), float(other), rel_tol=1e-12, abs_tol=1e-8)
    except ValueError:
        return False


def is_empty(cell: Cell) -> bool:
    """Whether it is what a count, a total or a list holds when nothing is in it."""
    return cell in (None, 0, "{}", "[]") or (isinstance(cell, str) and not cell.strip("0."))


def residuals(
    effect: Effect, probed: Effect, schema: Schema[Table], clocks: Mapping[str, list[str]]
) -> dict[str, int]:
    """For each table that triggers wrote, a sum of what the probe did not take back. 0 is nothing.

    Clocks do not count, and nor does a key that the database makes up for the triggers' rows, or
    a column that was added since the effect.
    """
    remade = {it.collection for it in effect.counts if it.inserted or it.deleted}
    recorded = {it.collection: it.columns for it in first_batches(effect)}
    sums: dict[str, int] = {}
    for batch in (it for source in (effect, probed) for it in source.batches() if it.by_trigger):
        table = schema.tables[batch.collection]
        ignored = set(clocks.get(table.name, ()))
        ignored.update(batch.columns[len(recorded.get(table.name, batch.columns)) :])
        if table.name in remade and table.makes_up_keys:
            ignored.update(table.key)
        places = [at for at, name in enumerate(batch.columns) if name not in ignored]
        for _, *images in (batch.changes[at] for at in batch.by_trigger):
            for sign, image in zip((-1, 1), images, strict=True):
                if image is not None:
                    digest = blake2b(ascii([image[at] for at in places]).encode(), digest_size=6)
                    sums[table.name] = sums.get(table.name, 0) + sign * int(digest.hexdigest(), 16)
    return sums


def cells_of(state: State, columns: Iterable[str]) -> tuple[Cell, ...]:
    return tuple(map(state.get, columns))


def identifying_columns(*effects: Effect) -> dict[str, list[str]]:
    """For each table its key, or else the columns that none of these effects updates."""
    found: dict[str, list[str]] = {}
    for batch in (batch for effect in effects for batch in effect.batches()):
        key = batch.layout["key"]
        columns = found.setdefault(batch.collection, list(key or batch.columns))
        if not key:
            updates = [(old, new) for _, old, new in batch.changes if old and new]
            columns[:] = [
                name
                for at, name in enumerate(batch.columns)
                if name in columns and all(same(old[at], new[at]) for old, new in updates)
            ]
    return found


class ProbedRows:
    def __init__(self, probed: Effect, identifying: Mapping[str, Sequence[str]]) -> None:
        self._identifying = identifying
        self._rows: dict[tuple[object, ...], list[Row]] = {}
        self._made: dict[str, Counter[str]] = {}
        for batch in probed.batches():
            for row in rows_of(batch):
                name = self._name(batch.collection, row.before or row.after or {})
                self._rows.setdefault(name, []).append(row)

    def find(self, table: str, state: State) -> Row | None:
        """The row that was in this state when the probe began, or that it inserted like this."""
        rows = self._rows.get(self._name(table, state))
        return rows[0] if rows else None

    def take(self, table: str, state: State) -> Row | None:
        """As `find`, and it is not found again."""
        rows = self._rows.get(self._name(table, state))
        return rows.pop(0) if rows else None

    def remakes(self, table: Table, state: State, clocks: Sequence[str]) -> bool:
        """Whether it wrote a row like this, but for clocks and a key that the database makes up.

        Each row answers once.
        """
        made_up = table.key if table.makes_up_keys else ()

        def cells(it: State) -> State:
            kept = ((column, cell) for column, cell in it.items() if column not in made_up)
            return {c: "a time" if c in clocks and moment_of(cell) else cell for c, cell in kept}

        wanted = cells(state)
        if (row := self.find(table.name, state)) and (made := cells(row.after or {})):
            wanted = made if all(alike(made[c], cell) for c, cell in wanted.items()) else wanted
        if table.name not in self._made:
            rows = (it.after for it in self.left() if it.batch.collection == table.name)
            self._made[table.name] = Counter(repr(cells(it)) for it in rows if it)
        unused = self._made[table.name]
        unused[repr(wanted)] -= 1
        return unused[repr(wanted)] >= 0

    def left(self) -> list[Row]:
        return [row for rows in self._rows.values() for row in rows]

    def _name(self, table: str, state: State) -> tuple[object, ...]:
        return table, *cells_of(state, self._identifying.get(table, ()))


class LostParents:
    """The rows that a probe deleted or gave another key.

    A foreign key then clears or moves the references to them. Where later work made such a
    reference, that must not pass for a value that triggers keep.
    """

    def __init__(self, probed: Effect, schema: Schema[Table]) -> None:
        self._probed, self._schema = probed, schema
        self._by_key: dict[ForeignKey, set[tuple[Cell, ...]]] = {}

    def include_that_of(self, row: Row, column: str) -> bool:
        """Whether this column referred to one of them when the probe began."""
        keys, before = self._schema.tables[row.batch.collection].foreign_keys, row.before or {}
        return any(
            tuple(map(before.get, key.columns)) in self._lost(key)
            for key in keys
            if column in key.columns
        )

    def _lost(self, key: ForeignKey) -> set[tuple[Cell, ...]]:
        if key not in self._by_key:
            rows = (row for batch in self._probed.batches(key.parent) for row in rows_of(batch))
            self._by_key[key] = {
                old
                for row in rows
                if (before := row.before)
                and (old := tuple(map(before.get, key.parent_columns)))
                != tuple(map((row.after or {}).get, key.parent_columns))
            }
        return self._by_key[key]
