"""Reads the rows and the values that a DDL statement would lose, change or make."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import psycopg

from .....application.ports.resource import NotPreviewable
from .....domain.effect import HOLDS, Batch, Change, Effect
from ....journal.packing import PackedEffect, chunked
from ...sql.keys import key_text
from ...sql.schema import quote
from ..session.errors import is_passing
from ..session.records import fingerprint
from ..session.scripts import text_literal
from ..session.transactions import savepoint
from ..statements.schema_changes import Ddl
from .objects import Pair, SchemaObject, Snapshot
from .owner import Owner

_CASTS = ("", "::text")
_CONSTANT = re.compile(r"true|false|[\d.]+|'(?:[^']|'')*'::[\w .\"\[\]]+")


def checksum(owner: Owner, table: str, columns: Iterable[str]) -> list[int]:
    """Of rows in any order: their count, and a sum of hashes. Those of two sets of rows add up."""
    return _checksum(owner, table, ", ".join(map(quote, columns)))


def checksum_of_values(owner: Owner, column: SchemaObject, cast: str = "") -> list[int]:
    """Of those that are not NULL."""
    name = quote(column.own_name)
    return _checksum(owner, f"{column.table} WHERE {name} IS DISTINCT FROM NULL", name + cast)


def _checksum(owner: Owner, table: str, cells: str) -> list[int]:
    hashed = f"hashtextextended(concat(ROW({cells})), 0)::numeric"
    sums = owner.one(
        f"SELECT json_build_array(count(*), coalesce(sum({hashed}), 0))::text FROM {table}"
    )
    return list(json.loads(sums or ""))


def position_of(owner: Owner, sequence: SchemaObject) -> list[Any]:
    query = f"SELECT json_build_array(last_value, is_called)::text FROM {sequence.table}"
    return list(json.loads(owner.one(query) or ""))


def is_within_other_values(owner: Owner, column: SchemaObject) -> bool:
    """Whether its table's row type is used by another table or type, whose values then hold it."""
    return bool(
        owner.one(
            "SELECT 'x' FROM pg_type y JOIN pg_depend d ON d.refobjid IN (y.oid, y.typarray) "
            f"WHERE y.typrelid = {column.oid} AND d.refclassid = 'pg_type'::regclass "
            "AND d.deptype = 'n' AND (d.classid = 'pg_type'::regclass "
            "OR d.classid = 'pg_class'::regclass AND d.objsubid > 0 "
            "AND d.objid IN (SELECT oid FROM pg_class WHERE relkind <> 'v')) LIMIT 1"
        )
    )


def positioning(sequence: SchemaObject, position: Sequence[Any]) -> str:
    """After RESTART, setval is part of the transaction too."""
    name, (value, is_called) = text_literal(sequence.table), position
    return f"ALTER {sequence.path} RESTART; SELECT setval({name}, {value}, {is_called})"


@dataclass
class Losses:
    """Made from a trial of the statement. Call `read_before`, run that, and call `read_after`."""

    owner: Owner
    before: Snapshot
    tried: Snapshot
    pairs: Sequence[Pair]
    ddl: Ddl
    parts: list[Effect] = field(default_factory=list)
    given: dict[str, str | None] = field(default_factory=dict)
    casts: dict[str, str] = field(default_factory=dict)
    converted: dict[str, list[list[int]]] = field(default_factory=dict)
    _earlier: dict[str, Effect] = field(default_factory=dict)
    _sums: dict[str, tuple[list[int], list[int] | None]] = field(default_factory=dict)
    """Of a column's earlier values, and of what a plain cast would make of them."""
    _is_keyed: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tables = [it for it in self.before.by_id.values() if it.holds_rows]
        later = self.tried.by_id
        moved = [it for it in tables if it.id in later and later[it.id].storage != it.storage]
        self._rewritten = {it.id for table in moved for it in self.before.with_ancestors(table)}
        self.emptied = moved if self.ddl.verb == "truncate" else []
        self.gone = [it for it in tables if it.id not in later]
        columns = [
            (old, new)
            for old, new in self.pairs
            if (it := old or new) and it.kind == "column" and it.is_stored and it.drop
            if it.parent in later and it.parent in self.before.by_id
        ]
        self._dropped = [old for old, new in columns if old and not new]
        self._added = [new for old, new in columns if new and not old]
        self._retyped = [
            (old, new)
            for old, new in columns
            if old and new and (old.type != new.type or old.own_name in self.ddl.converted)
        ]

    @property
    def tables(self) -> list[SchemaObject]:
        """Those whose contents are at stake, as they were before."""
        columns = [*self._dropped, *(old for old, _ in self._retyped)]
        columns += [it for it in self._added if it.parent in self._rewritten]
        parents = {it.parent: self.before.by_id[it.parent] for it in columns if it.parent}
        return [*self.gone, *self.emptied, *parents.values()]

    def read_before(self) -> None:
        for table in (*self.gone, *self.emptied):
            if table.kind == "table":
                self.parts.append(PackedEffect.of(self._rows(table)))
        for column in self._dropped:
            if is_within_other_values(self.owner, column):
                raise NotPreviewable(
                    "uncapturable",
                    f"The table of {column.name} is also the type of other values, which would "
                    "lose that field. Undo cannot keep it.",
                )
            self.parts.append(PackedEffect.of(self._values(column, is_lost=True)))
        for column, new in self._retyped:
            if column.parent in self._rewritten:
                sums = checksum_of_values(self.owner, column), self._sum_if_cast(column, new)
                self._sums[column.path] = sums
                rows = self.owner.rows(self._cells(column), column.table)
                changes: Iterator[Change] = (("", row, None) for row in rows)
                self._earlier[column.path] = PackedEffect.of(self._batches(column, changes))

    def read_after(self) -> None:
        for old, new in self._retyped:
            self.casts[new.path] = ""
            if old.path in self._earlier:
                (was, if_cast), now = self._sums[old.path], checksum_of_values(self.owner, new)
                if now != if_cast:
                    self.converted[new.path] = [was, now]
                self.parts.append(self._converted(old, new))
        for column in self._added:
            if column.parent in self._rewritten:
                self.parts.append(PackedEffect.of(self._values(column, is_lost=False)))
                if column.default and _CONSTANT.fullmatch(column.default):  # Later rows get it too.
                    [[value]] = self.owner.rows(
                        [f"({column.default})::{column.type}"], "(SELECT) one"
                    )
                    self.given[column.path] = value
            else:
                self.given[column.path] = self._given(column)

    def _sum_if_cast(self, old: SchemaObject, new: SchemaObject) -> list[int] | None:
        """Even with no USING the result can differ, as a time does in the session's zone."""
        for cast in () if old.own_name in self.ddl.computed else _CASTS:
            try:
                with savepoint(self.owner.db):
                    return checksum_of_values(self.owner, old, f"{cast}::{new.type}")
            except psycopg.Error as error:
                if is_passing(error):
                    raise
        return None

    def _rows(self, table: SchemaObject) -> Iterator[Batch]:
        columns = [it.own_name for it in self.before.stored_in(table)]
        key = [columns.index(it.own_name) for it in self.before.key_of(table)]
        source, numbers = f"ONLY {table.table}", count(1)
        sums = checksum(self.owner, source, columns)
        self._require_few(sums[0], table)
        layout = {HOLDS: table.path, "checksum": sums}
        changes: Iterator[Change] = (
            (key_text([row[at] for at in key]) if key else f"#{next(numbers)}", row, None)
            for row in self.owner.rows(map(quote, columns), source)
        )
        return (Batch(table.place, columns, chunk, layout) for chunk in chunked(changes))

    def _values(self, column: SchemaObject, *, is_lost: bool) -> Iterator[Batch]:
        twins = {"blank_twins": self._blank_twins(column)}
        filled = f"{column.table} WHERE {quote(column.own_name)} IS DISTINCT FROM NULL"
        rows = self.owner.rows(self._cells(column), filled)
        pairs = ((row, [*row[:-1], None]) for row in rows)
        changes = (self._change(column, *(it if is_lost else it[::-1])) for it in pairs)
        batches = self._batches(column, changes, destructive=is_lost)
        return (replace(it, layout={**it.layout, **twins}) for it in batches)

    def _blank_twins(self, column: SchemaObject) -> int:
        """How many rows have no value, and without the column look like one that has."""
        others, is_keyed = self._identity(column)
        if is_keyed:
            return 0
        has_value = f"{quote(column.own_name)} IS DISTINCT FROM NULL"
        count = self.owner.one(
            f"SELECT sum(blank)::text FROM (SELECT count(*) FILTER (WHERE NOT {has_value}) blank "
            f"FROM {column.table} GROUP BY concat(ROW({', '.join(map(quote, others))})) "
            f"HAVING bool_or({has_value})) groups"
        )
        return int(count or 0)

    def _converted(self, old: SchemaObject, new: SchemaObject) -> Effect:
        """The values that casts do not take back and forth. A rewrite keeps the rows' order."""
        name = quote(new.own_name)
        for cast in (*_CASTS, None):
            back = "NULL" if cast is None else f"{name}{cast}::{old.type}"
            cells = [*self._cells(old), back, f"{back}{cast or ''}::{new.type}"]
            earlier = (it for batch in self._earlier[old.path].batches() for it in batch.changes)
            changes = (
                self._change(old, [*now[:-3], was[-1]], now[:-2])
                for (_, was, _), now in zip(earlier, self.owner.rows(cells, new.table), strict=True)
                if was and (was[-1], now[-3]) != (now[-2], now[-1])
            )
            try:
                with savepoint(self.owner.db):
                    self.casts[new.path] = "::text" if cast is None else cast
                    return PackedEffect.of(self._batches(old, changes, destructive=True))
            except psycopg.Error as error:
                if is_passing(error) or cast is None:
                    raise
        raise AssertionError("The last try has no cast that could fail.")

    def _given(self, column: SchemaObject) -> str | None:
        for row in list(self.owner.rows([quote(column.own_name)], f"{column.table} LIMIT 1")):
            return row[0]
        return self.owner.one(
            "SELECT (attmissingval::text::text[])[1] FROM pg_attribute "
            f"WHERE (attrelid, attnum) = ({column.oid}, {column.number})"
        )

    def _identity(self, column: SchemaObject) -> tuple[list[str], bool]:
        """The other columns by which its rows are known, and whether those are of a key."""
        table = self.before.by_id[column.parent or ""]
        key, dropped = self.before.key_of(table), {it.id for it in self._dropped}
        if key and dropped.isdisjoint(it.id for it in key):
            return [it.own_name for it in key if it.id != column.id], True
        touched = dropped | {old.id for old, _ in self._retyped}
        return [it.own_name for it in self.before.stored_in(table) if it.id not in touched], False

    def _cells(self, column: SchemaObject) -> list[str]:
        return [quote(it) for it in (*self._identity(column)[0], column.own_name)]

    def _change(self, column: SchemaObject, before: Sequence[Any], after: Sequence[Any]) -> Change:
        if column.path not in self._is_keyed:
            self._is_keyed[column.path] = self._identity(column)[1]
        if self._is_keyed[column.path]:
            return key_text(before[:-1] or before), before, after
        return f"#{fingerprint(before)[:12]}", before, after

    def _batches(
        self, column: SchemaObject, changes: Iterable[Change], *, destructive: bool = False
    ) -> Iterator[Batch]:
        others, is_keyed = self._identity(column)
        layout, seen = {HOLDS: column.path, "is_keyed": is_keyed}, 0
        for chunk in chunked(changes):
            self._require_few(seen := seen + len(chunk), column)
            columns = [*others, column.own_name]
            yield Batch(column.place, columns, chunk, layout, destructive=destructive)

    def _require_few(self, rows: int, of: SchemaObject) -> None:
        if rows > (most := self.owner.config.limits.items_per_action):
            raise NotPreviewable(
                "uncapturable",
                f"Undo would have to keep more than {most:,} rows for the {of.kind} {of.name}. "
                "An admin can raise limits.items_per_action in the settings.",
            )
