"""The rows that a probe wrote, indexed so that an action's rows can be looked up among them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isclose

from .....domain.effect import Batch, Cell, Effect, Image
from .....domain.merge import State, same
from .effects import state_of


@dataclass(frozen=True, slots=True)
class Row:
    batch: Batch
    at: int
    by_trigger: bool

    @property
    def key(self) -> str:
        return self.batch.changes[self.at][0]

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


def alike(one: Cell, other: Cell) -> bool:
    """The same, but for the rounding that adding and subtracting a fraction leaves."""
    if same(one, other):
        return True
    if isinstance(one, str) and isinstance(other, str) and "." not in one + other:
        return False
    try:
        fractions = not (isinstance(one, int) and isinstance(other, int))
        return fractions and isclose(float(one), float(other), rel_tol=1e-14, abs_tol=1e-11)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False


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

    def left(self) -> list[Row]:
        return [row for rows in self._rows.values() for row in rows]

    def _name(self, table: str, state: State) -> tuple[object, ...]:
        return table, *(state.get(column) for column in self._identifying.get(table, ()))
