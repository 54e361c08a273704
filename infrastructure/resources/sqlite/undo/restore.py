"""Restores an effect's rows inside the caller's transaction, and verifies the result.

Triggers and foreign key actions are off, so that undo writes exactly the rows that it means to.
Rows are removed, then changed, then put back, which frees every key before it is needed.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import apsw

from .....application.ports.resource import UndoConflict
from .....domain.effect import Cell, Effect
from .....domain.merge import Conflict, same
from ....journal.spool import Backlog
from ...common.item_store import Conflicts
from ...sql import conflicts
from ...sql.schema import quote
from ...sql.undo.merging import Merger, RowEdited
from .. import search_indexes
from ..capture import Capture
from ..catalog import Catalog, Identity, SqliteTable, cells_of
from . import references
from .plan import Planner, Step

State = dict[str, Cell]
Insert = tuple[str, str, State, Cell]
"""A table, a key, the row, and the rowid that it had."""


def restore(db: apsw.Connection, catalog: Catalog, effect: Effect, merger: Merger) -> int:
    """Returns its `Capture.index_checksum`. After an error, the transaction is as it was."""
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_FKEY, 0)
    db.execute("SAVEPOINT undo")
    try:
        with search_indexes.kept_in_step(db, catalog, effect):
            index_checksum = Restoration(db, catalog, merger).write_and_verify(effect)
    except (UndoConflict, RowEdited):
        db.execute("ROLLBACK TO undo; RELEASE undo")
        raise
    db.execute("RELEASE undo")
    return index_checksum


class Restoration:
    def __init__(
        self, db: apsw.Connection, catalog: Catalog, merger: Merger, *, with_triggers: bool = False
    ) -> None:
        """`with_triggers` is for a probe, which raises the database's refusals as they are."""
        self._db, self._catalog, self._merger = db, catalog, merger
        self._with_triggers = with_triggers
        # The clause keeps a table's ON CONFLICT REPLACE from removing anyone's row. It would also
        # override the clauses of the triggers' own statements.
        self._clause = "" if with_triggers else "OR ABORT"
        self._conflicts = Conflicts()
        self._updates = Backlog[tuple[str, str, Identity, State, State, Cell]]()
        self._inserts = Backlog[Insert]()
        self._columns: dict[str, list[str]] = {}
        self._intended = Counter[str]()
        """For each table, the sum of the fingerprints of rows to add, less those to remove."""

    def write(self, effect: Effect) -> None:
        self._remove_and_plan(effect)
        self._stop_at_conflicts()  # A row that was passed over would seem to be in others' way.
        self._update()
        self._insert()
        if self._with_triggers:
            self._stop_at_conflicts()

    def write_and_verify(self, effect: Effect) -> int:
        capture = Capture(self._db, self._catalog, None)
        try:
            with capture.recording():
                self.write(effect)
            self._check_references(effect)
            self._stop_at_conflicts()
            self._verify(capture)
        except (apsw.SQLError, apsw.ConstraintError, UnicodeDecodeError) as error:
            self._conflicts.append(conflicts.refused(effect.counts[0].collection, None, str(error)))
        self._stop_at_conflicts()
        return capture.index_checksum

    def _remove_and_plan(self, effect: Effect) -> None:
        planners: dict[str, Planner] = {}
        planned: list[tuple[SqliteTable, Step]] = []
        for batch in effect.batches():
            table = self._catalog.tables[batch.collection]
            self._columns[table.name] = [c for c in batch.columns if c in table.stored]
            planner = planners.setdefault(table.name, Planner(self._db, table, self._merger))
            for step in planner.steps(batch):
                if isinstance(step, Conflict):
                    self._conflicts.append(step)
                elif self._with_triggers and step.now is not None:
                    planned.append((table, step))
                else:
                    self._take(table, step)
        # Last first, so that the triggers pass back through the states that they came through.
        for table, step in reversed(planned):
            self._take(table, step)

    def _take(self, table: SqliteTable, step: Step) -> None:
        name = table.name
        self._intended[name] += self._fingerprint(name, step.target) - self._fingerprint(
            name, step.now
        )
        if step.identity is None or step.now is None:
            self._inserts.append((name, step.key, step.target or {}, step.rowid))
        elif step.target is None:
            self._delete(table, step.identity)
        else:
            self._updates.append((name, step.key, step.identity, step.now, step.target, step.rowid))

    def _update(self) -> None:
        for name, key, identity, now, target, rowid in self._updates:
            table = self._catalog.tables[name]
            changed = {c: cell for c, cell in target.items() if not same(cell, now[c])}
            try:
                self._db.execute(
                    _change(self._clause, table.sql_name, table.by_identity, *changed),
                    (*changed.values(), *cells_of(identity)),
                )
            except (apsw.ConstraintError, apsw.MismatchError):
                if self._with_triggers:
                    raise
                # Another row may yet give up the value, as after `SET rank = rank - 1`.
                self._delete(table, identity)
                self._inserts.append((name, key, target, rowid))

    def _insert(self) -> None:
        displaced = Backlog[Insert]()
        for name, key, row, rowid in self._inserts:
            table = self._catalog.tables[name]
            if rowid is None or not table.hidden_rowid or table.rowid is None:
                self._put(table, key, row)
            elif list(self._db.execute(f"{table.select} WHERE {table.rowid} = ?", (rowid,))):
                displaced.append((name, key, row, None))
            else:
                self._put(table, key, {table.rowid: rowid, **row})
        # These come last, so that their new rowids displace nobody in turn.
        for name, key, row, _ in displaced:
            self._put(self._catalog.tables[name], key, row)

    def _put(self, table: SqliteTable, key: str, row: State) -> None:
        try:
            self._db.execute(insertion(self._clause, table.sql_name, *row), tuple(row.values()))
        except (apsw.ConstraintError, apsw.MismatchError) as error:
            if self._with_triggers:
                raise
            self._conflicts.append(self._explain(table, key, row, str(error)))

    def _delete(self, table: SqliteTable, identity: Identity) -> None:
        self._db.execute(
            f"DELETE FROM {table.sql_name} WHERE {table.by_identity}", cells_of(identity)
        )

    def _explain(self, table: SqliteTable, key: str, row: State, message: str) -> Conflict:
        kind, _, names = message.partition(" constraint failed: ")
        if not kind.endswith("UNIQUE"):
            return conflicts.refused(table.name, key, message)
        columns = [c for c in row if f"{table.name}.{c}, " in f"{names}, "]
        where = " AND ".join(f"{quote(column)} = ?" for column in columns) or "0"
        holders = list(self._db.execute(f"{table.select} WHERE {where}", [row[c] for c in columns]))
        holder = table.key_of(holders[0][1:], holders[0][0]) if holders else None
        return conflicts.in_use(table.name, key, columns, holder)

    def _check_references(self, effect: Effect) -> None:
        if self._conflicts:
            return  # Rows that were not restored would show as missing parents.
        for batch in references.linked_batches(self._catalog, effect):
            already = set(batch.layout.get("dangling", ()))
            for found in references.dangling(self._db, self._catalog, batch):
                if found.name not in already:
                    self._conflicts.append(found.conflict)

    def _verify(self, capture: Capture) -> None:
        done = Counter[str]()
        for name, captured in capture.tables.items():
            stored = captured.table.stored
            places = [stored.index(column) for column in self._columns.get(name) or stored]
            for before, after, _ in captured.rows():
                for sign, row in ((-1, before), (1, after)):
                    if row:
                        done[name] += sign * hash(repr([row[1][at] for at in places]))
        for name in done.keys() | self._intended.keys():
            if done[name] != self._intended[name]:
                self._conflicts.append(conflicts.unverified(name))

    def _fingerprint(self, table: str, row: Mapping[str, Cell] | None) -> int:
        """Over the columns that the action recorded."""
        if row is None:
            return 0
        columns: Sequence[str] = self._columns.get(table) or list(row)
        return hash(repr([row[column] for column in columns]))

    def _stop_at_conflicts(self) -> None:
        if self._conflicts:
            raise UndoConflict(self._conflicts)


@lru_cache(maxsize=256)
def insertion(clause: str, table: str, *columns: str) -> str:
    marks = ", ".join("?" * len(columns))
    return f"INSERT {clause} INTO {table} ({', '.join(map(quote, columns))}) VALUES ({marks})"


@lru_cache(maxsize=256)
def _change(clause: str, table: str, where: str, *columns: str) -> str:
    values = ", ".join(f"{quote(column)} = ?" for column in columns)
    return f"UPDATE {clause} {table} SET {values} WHERE {where}"
