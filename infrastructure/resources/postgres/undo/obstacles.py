"""After the database has refused an undo, finds the other people's rows that are in its way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import psycopg

from .....domain.merge import Conflict
from ...sql import conflicts
from ...sql.keys import key_text
from ...sql.schema import quote
from ..catalog.model import Catalog, Constraint, PgTable, UniqueIndex
from ..session.connection import Connection
from ..session.records import cells_of, fingerprint
from ..session.transactions import savepoint
from .stage import CHANGE, REMOVE, Stage, run_on, spelt


def obstacles(db: Connection, catalog: Catalog, stages: Sequence[Stage]) -> Iterator[Conflict]:
    return _Search(db, catalog, {stage.table.name: stage for stage in stages}).all()


class _Search:
    def __init__(self, db: Connection, catalog: Catalog, stages: Mapping[str, Stage]) -> None:
        self._db, self._catalog, self._stages = db, catalog, stages

    def all(self) -> Iterator[Conflict]:
        for index in self._catalog.unique_indexes:
            if stage := self._stage(index.relation):
                yield from self._in_use(stage, index)
        for key in self._catalog.constraints:
            if key.parent and (stage := self._stage(key.relation)):
                yield from self._parents_gone(stage, key)
            if key.parent and (stage := self._stage(key.parent)):
                yield from self._referred_to(stage, key)

    def _in_use(self, stage: Stage, index: UniqueIndex) -> Iterator[Conflict]:
        table, only = stage.table, f"WHERE {index.predicate or 'true'}"
        values = ", ".join(f"{it} AS v{n}" for n, it in enumerate(index.expressions))
        same = " AND ".join(f"mine.v{n} = held.v{n}" for n in range(len(index.expressions)))
        rows = self._rows(
            f'SELECT mine."the key", held.name FROM (SELECT "the key", {values} FROM '
            f"{stage.targets()} t {only}) mine JOIN (SELECT t.ctid, t.tableoid, "
            f"{_name(table, 't')} AS name, {values} FROM {self._from(index.relation)} t {only}) "
            f"held ON {same} WHERE NOT {_staged(stage, 'held')}"
        )
        columns = [c or e for c, e in zip(index.columns, index.expressions, strict=True)]
        for key, holder in rows:
            yield conflicts.in_use(table.name, key, columns, _key(table, holder))

    def _parents_gone(self, stage: Stage, key: Constraint) -> Iterator[Conflict]:
        own, parents = _row("t", key.columns), self._stage(key.parent)
        stays = f"AND NOT {_staged(parents, 'p')}" if parents else ""
        comes_back = f"AND NOT {_provided(parents, key, own)}" if parents else ""
        rows = self._rows(
            f'SELECT t."the key", ROW{own}::text FROM {stage.targets()} t WHERE num_nulls{own} = 0 '
            f"AND NOT EXISTS (SELECT FROM {self._from(key.parent)} p "
            f"WHERE {_row('p', key.parent_columns)} = {own} {stays}) {comes_back}"
        )
        parent, columns = self._catalog.collection_of(key.parent), ", ".join(key.columns)
        for row, value in rows:
            yield conflicts.parent_gone(
                stage.table.name, row, columns, parent, key_text(cells_of(value))
            )

    def _referred_to(self, stage: Stage, key: Constraint) -> Iterator[Conflict]:
        child = self._catalog.tables[self._catalog.collection_of(key.relation)]
        theirs, own = _row("c", key.columns), _row("p", key.parent_columns)
        conditions = [_lets_go(stage, "p", key.parent_columns)]
        if children := self._stage(key.relation):
            lets_go = _lets_go(children, "c", key.columns)
            conditions.append(f"NOT {_staged(children, 'c', lets_go)}")
        if key.on_update == "a":  # It is content with any row that has the value.
            conditions.append(f"(s.kind = '{REMOVE}' OR NOT {_provided(stage, key, theirs)})")
        rows = self._rows(
            f"SELECT s.key, min({_name(child, 'c')}) FROM {stage.name} s "
            f"JOIN {self._from(key.parent)} p ON {stage.holds('p')} "
            f"JOIN {self._from(key.relation)} c ON {theirs} = {own} "
            f"WHERE {' AND '.join(conditions)} GROUP BY 1"
        )
        for row, name in rows:
            yield conflicts.referred_to(
                stage.table.name, row, child.name, _key(child, name), ", ".join(key.columns)
            )

    def _stage(self, oid: int) -> Stage | None:
        return self._stages.get(self._catalog.collection_of(oid))

    def _from(self, oid: int) -> str:
        return self._catalog.relations[oid].own_rows

    def _rows(self, query: str) -> list[Any]:
        try:
            with savepoint(self._db):
                return run_on(self._db, self._stages.values(), query)
        except psycopg.errors.UndefinedColumn:
            return []  # The steps lack generated columns. The database's own refusal then stands.


def _row(alias: str, columns: Iterable[str]) -> str:
    return f"({', '.join(f'{alias}.{quote(name)}' for name in columns)})"


def _staged(stage: Stage, alias: str, condition: str = "true") -> str:
    return f"EXISTS (SELECT FROM {stage.name} s WHERE {stage.holds(alias)} AND {condition})"


def _provided(parents: Stage, key: Constraint, value: str) -> str:
    offered = _row("q", key.parent_columns)
    return f"EXISTS (SELECT FROM {parents.targets()} q WHERE {offered} = {value})"


def _lets_go(stage: Stage, alias: str, columns: Sequence[str]) -> str:
    """Whether the step `s` removes the row, or gives it other values in these columns."""
    if not set(columns) <= set(stage.table.stored):
        return stage.among(REMOVE + CHANGE)  # A generated value can follow any other.
    return (
        f"(s.kind = '{REMOVE}' OR {spelt(stage.table, alias, columns)} <> {stage.record(columns)})"
    )


def _name(table: PgTable, alias: str) -> str:
    return spelt(table, alias, table.key or table.stored)


def _key(table: PgTable, record: str) -> str:
    cells = cells_of(record)
    return key_text(cells) if table.key else f"#{fingerprint(cells)[:12]}"
