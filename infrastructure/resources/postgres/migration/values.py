"""Checks and writes the data of a DDL step, with no trigger fired."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch, Image
from .....domain.merge import Conflict
from ...sql.keys import key_text
from ...sql.schema import quote
from ..session.records import fingerprint, fingerprint_sql
from ..session.scripts import text_literal
from .losses import checksum
from .objects import SchemaObject, Snapshot
from .owner import Owner

_MOST_LISTED = 100
_PLACE = "safety_ledger.row_place"


def require_only(
    owner: Owner, now: Snapshot, table: SchemaObject, batches: Iterable[Batch]
) -> None:
    """Before a table is dropped or emptied: it must hold the step's own rows, and no others."""
    source, first = f"ONLY {table.table}", next(rest := iter(batches), None)
    if first is None:
        reason = f"Someone has put rows in {table.name} since, which this would destroy."
        _refuse_any(owner, now, table, source, reason)
    elif checksum(owner, source, first.columns) != (
        first.layout["checksum"]
        or _added(_checksum_of(owner, now, table, it) for it in chain([first], rest))
    ):
        reason = f"The rows of {table.name} have changed since, and this would destroy them."
        raise UndoConflict([Conflict(table.place, None, reason)])


def load_rows(owner: Owner, now: Snapshot, table: SchemaObject, batches: Iterator[Batch]) -> None:
    if (first := next(batches, None)) is None:
        return
    source, names = f"ONLY {table.table}", ", ".join(map(quote, first.columns))
    if missing := set(first.columns) - {it.own_name for it in now.stored_in(table)}:
        reason = f"The column '{min(missing)}' of {table.name} was dropped or renamed since."
        raise UndoConflict([Conflict(table.place, None, reason)])
    sums = [checksum(owner, source, first.columns), first.layout["checksum"] or [0, 0]]
    for batch in chain([first], batches):
        owner.run(
            f"INSERT INTO {table.table} ({names}) OVERRIDING SYSTEM VALUE "
            + _from_json(now, table, first.columns, "$1"),
            json.dumps([before for _, before, _ in batch.changes]),
        )
        if not first.layout["checksum"]:
            sums.append(_checksum_of(owner, now, table, batch))
    if checksum(owner, source, first.columns) != _added(sums):
        reason = f"The rows of {table.name} did not read back as they were."
        raise UndoConflict([Conflict(table.place, None, reason)])


def _from_json(now: Snapshot, table: SchemaObject, columns: Sequence[str], rows: str) -> str:
    types = {it.own_name: it.bare_type for it in now.stored_in(table)}
    cells = (f"(r ->> {at})::{types[name]} AS {quote(name)}" for at, name in enumerate(columns))
    return f"SELECT {', '.join(cells)} FROM jsonb_array_elements({rows}::jsonb) r"


def _checksum_of(owner: Owner, now: Snapshot, table: SchemaObject, batch: Batch) -> list[int]:
    """For a table from whose kept rows one was erased, and its checksum with it."""
    rows = text_literal(json.dumps([before or after for _, before, after in batch.changes]))
    return checksum(owner, f"({_from_json(now, table, batch.columns, rows)}) kept", batch.columns)


def _added(sums: Iterable[Sequence[int]]) -> list[int]:
    return [sum(it) for it in zip(*sums, strict=True)]


@dataclass(frozen=True)
class Values:
    """A column's recorded values, in a temporary table. A row is found by what the step left."""

    owner: Owner
    column: SchemaObject
    table: str
    row: str
    """SQL for the fingerprint of a row's identity and its value."""
    count: int
    is_keyed: bool
    blank_twins: int = 0
    """How many rows that had no value looked like a recorded one."""
    key: str | None = None
    """SQL for the fingerprint of a row's key alone, if those were staged."""

    @property
    def is_recorded(self) -> str:
        """In USING, IS NOT NULL makes PostgreSQL fail on a table that has children."""
        return f"{self.table}_of({self.row}) IS DISTINCT FROM NULL" if self.count else "false"

    def earlier_or(self, type: SchemaObject, otherwise: str) -> str:
        """For USING, which can call a function but hold no subquery."""
        if not self.count:
            return otherwise
        earlier = f"({self.table}_of({self.row}))[1]::{type.type}"
        return f"CASE WHEN {self.is_recorded} THEN {earlier} ELSE {otherwise} END"

    def found(self, side: str) -> int:
        """How many of the recorded rows are now as they were `before` the step, or `after` it."""
        if not self.count:
            return 0
        return int(
            self.owner.one(
                f"SELECT count(*)::text FROM {self.table} "
                f"WHERE {side} IN (SELECT {self.row} FROM {self.column.table})"
            )
            or 0
        )

    def has_twins(self) -> bool:
        """Whether more rows look like a recorded one than were recorded.

        A key does not rule that out: it may have been dropped, and no table inherits one.
        """
        return bool(self.count) and bool(
            self.owner.one(
                f"SELECT 'x' FROM (SELECT {self.row} FROM {self.column.table} EXCEPT ALL "
                f"SELECT after FROM {self.table}) more (after) "
                f"WHERE after IN (SELECT after FROM {self.table}) LIMIT 1"
            )
        )

    def has_every_key(self) -> bool:
        """Whether all the recorded rows are still there, whatever they now hold in the column."""
        return self.key is not None and not self.owner.one(
            f"SELECT 'x' FROM (SELECT key FROM {self.table} EXCEPT "
            f"SELECT {self.key} FROM {self.column.table}) gone LIMIT 1"
        )

    def has_lookalikes(self) -> bool:
        """Whether any rows cannot be told apart, as when a part of their key was dropped."""
        repeated = f"SELECT 'x' FROM {self.table} GROUP BY after HAVING count(*) > 1 LIMIT 1"
        return not self.is_keyed and bool(self.owner.one(repeated) or self.has_twins())

    def has_same_twins(self) -> bool:
        """If one of them has come or gone, nobody can say which rows had the values."""
        alike = self.owner.one(
            f"SELECT count(*)::text FROM {self.column.table} "
            f"WHERE {self.row} IN (SELECT after FROM {self.table})"
        )
        return int(alike or 0) == self.count + self.blank_twins

    def deal_out(self, otherwise: str, convert: Callable[[str], None]) -> int | None:
        """Gives each value to one row, which a rewrite meets in the order of their places.

        Returns how many found a row, or None if they did not read back.
        """
        dealt, column = f"{self.table}_dealt", self.column
        self.owner.run(
            f"CREATE TABLE {dealt} AS SELECT place, before, value FROM (SELECT *, row_number() "
            "OVER (PARTITION BY after ORDER BY place) twin FROM (SELECT row_number() OVER "
            f"(ORDER BY tableoid, ctid) place, {self.row} AS after FROM {column.table}) a) b JOIN "
            "(SELECT *, row_number() OVER (PARTITION BY after ORDER BY ctid) twin "
            f"FROM {self.table}) c USING (after, twin); CREATE INDEX ON {dealt} (place); "
            f"SELECT set_config('{_PLACE}', '0', true); "
            # Or the rewrite of a large table could start where another scan of it has got to.
            "SELECT set_config('synchronize_seqscans', 'off', true); "
            f"CREATE FUNCTION {dealt}() RETURNS text[] LANGUAGE plpgsql AS $$ DECLARE n int8 := "
            f"set_config('{_PLACE}', (current_setting('{_PLACE}')::int8 + 1)::text, true); "
            f"BEGIN RETURN (SELECT ARRAY[value] FROM {dealt} WHERE place = n); END $$"
        )
        convert(f"(coalesce({dealt}(), ARRAY[({otherwise})::text]))[1]::{column.type}")
        count = self.owner.one(
            f"SELECT count(*)::text FROM {dealt} HAVING NOT EXISTS (SELECT before FROM {dealt} "
            f"EXCEPT ALL SELECT {self.row} FROM {column.table})"
        )
        self.owner.run(f"DROP FUNCTION {dealt}; DROP TABLE {dealt}")
        return None if count is None else int(count)

    def require_others(self, now: Snapshot, condition: str, reason: str) -> None:
        """Every row that was not recorded must meet the condition."""
        # Unlike AND, CASE keeps a cast in the condition away from the recorded values.
        is_met = f"CASE WHEN {self.is_recorded} THEN true ELSE {condition} END"
        rest = f"{self.column.table} WHERE NOT {is_met}"
        _refuse_any(self.owner, now, now.table_of(self.column), rest, reason, self.column.own_name)


@contextmanager
def staged(
    owner: Owner, column: SchemaObject, batches: Iterator[Batch], *, with_keys: bool = False
) -> Iterator[Values]:
    """After an error, the caller's savepoint takes the temporary table away."""
    if (first := next(batches, None)) is None:
        yield Values(owner, column, "", "", 0, True)
        return
    table = f"pg_temp.safety_ledger_{secrets.token_hex(8)}"
    with_keys = with_keys and first.layout["is_keyed"] and len(first.columns) > 1
    owner.run(f"CREATE TABLE {table} (after text, before text, value text, key text)")
    for batch in chain([first], batches):
        rows = [_staged(old, new, with_keys) for _, old, new in batch.changes if old and new]
        owner.run(
            f"INSERT INTO {table} SELECT r ->> 0, r ->> 1, r ->> 2, r ->> 3 "
            "FROM jsonb_array_elements($1::jsonb) r",
            json.dumps(rows),
        )
    owner.run(
        f"CREATE INDEX ON {table} (after); ANALYZE {table}; "
        f"CREATE FUNCTION {table}_of(text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$ BEGIN "
        f"RETURN (SELECT ARRAY[value] FROM {table} WHERE after = $1 LIMIT 1); END $$"
    )
    count = int(owner.one(f"SELECT count(*)::text FROM {table}") or 0)
    yield Values(
        owner,
        column,
        table,
        _fingerprint_of(first.columns),
        count,
        first.layout["is_keyed"],
        first.layout.get("blank_twins", 0),
        _fingerprint_of(first.columns[:-1]) if with_keys else None,
    )
    owner.run(f"DROP FUNCTION {table}_of; DROP TABLE {table}")


def spelt_alike(one: str, other: str) -> str:
    """Not every type has an equality, and 1.0 is not 1.00."""
    return f"concat(ROW({one})) = concat(ROW({other}))"


def literal(value: str | None, column: SchemaObject) -> str:
    return f"{'NULL' if value is None else text_literal(value)}::{column.type}"


def _fingerprint_of(columns: Iterable[str]) -> str:
    return fingerprint_sql(f"concat(ROW({', '.join(map(quote, columns))}))")


def _staged(before: Image, after: Image, with_key: bool) -> list[object]:
    key = fingerprint(after[:-1]) if with_key else None
    return [fingerprint(after), fingerprint(before), before[-1], key]


def _refuse_any(
    owner: Owner,
    now: Snapshot,
    table: SchemaObject,
    rest: str,
    reason: str,
    column: str | None = None,
) -> None:
    key = [quote(it.own_name) for it in now.key_of(table)]
    rows = list(owner.rows(key or ["1"], f"{rest} LIMIT {_MOST_LISTED if key else 1}"))
    if rows:
        keys = (key_text(row) if key else None for row in rows)
        raise UndoConflict([Conflict(table.place, it, reason, column) for it in keys])
