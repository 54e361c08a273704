"""Finds and locks each row that an action left, and merges it with what has happened since."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property

from .....domain.effect import Batch, Cell, Effect, Image
from .....domain.merge import Conflict, State
from ...common.effects import state_of
from ...sql import conflicts
from ...sql.schema import quote
from ...sql.undo.merging import Merger
from ..catalog.model import Catalog
from ..session.connection import Connection
from ..session.records import cells_of, fingerprint, fingerprint_sql
from ..session.transactions import streamed
from .altered_columns import given_values, unset_values
from .stage import CHANGE, PUT_BACK, REMOVE, Stage, Step, spelt

Found = tuple[str, str, Image]
"""A row's table or partition, its ctid, and its stored cells now."""


class Planner:
    def __init__(
        self, db: Connection, catalog: Catalog, effect: Effect, first: Batch, merger: Merger
    ) -> None:
        self._db, self._catalog, self._effect, self._merger = db, catalog, effect, merger
        self._table = table = catalog.tables[first.collection]
        self._key: list[str] = first.layout["key"]
        self._recorded = [name for name in first.columns if name in table.typed]
        self._dropped = [name for name in first.columns if name not in self._recorded]
        self._added = [name for name in table.stored if name not in self._recorded]
        self._turn = 0
        self._given = given_values(db, catalog, table, self._added)
        self.stage = Stage(db, table, [*self._recorded, *self._given])

    def plan(self, batch: Batch) -> Iterator[Conflict]:
        """Stage the batch's steps."""
        name, columns, stored = batch.collection, batch.columns, self._table.stored
        steps: list[Step] = []
        found = self._find(batch)
        as_recorded = tuple(columns) == stored and not self._dropped
        untouched: list[tuple[Image, Image]] = []
        for at, (key, before, after) in enumerate(batch.changes):
            if after is None:
                row = state_of(batch, before) if before and self._dropped else {}
                if row and (lost := conflicts.lost_column(name, key, row, stored)):
                    yield lost
                elif before is not None:
                    cells = before if as_recorded else self._widened(columns, before)
                    steps.append((PUT_BACK, key, None, None, None, *cells))
            elif at not in found:
                if not self._merger.is_spent(batch, at):
                    yield self._missing(key)
            elif as_recorded and before is not None and before != after == found[at][2]:
                # Nobody has touched it since, so the merge is the row as it was.
                self._turn += 1
                steps.append((CHANGE, key, str(self._turn), *found[at][:2], *before))
                untouched.append((before, after))
            elif isinstance(step := self._merge(batch, at, after, found[at]), Conflict):
                yield step
            elif step:
                steps.append(step)
        for at, column in enumerate(columns if untouched else ()):
            if any(before[at] != after[at] for before, after in untouched):
                self.stage.changed.add(column)
        self.stage.add(steps)

    def rows_now(self, batch: Batch) -> dict[int, State]:
        """Those that the batch left and that are still there, by their places in it."""
        stored = self._table.stored
        return {at: dict(zip(stored, it[2], strict=True)) for at, it in self._find(batch).items()}

    @property
    def _locking(self) -> str:
        """A weaker lock than FOR UPDATE, which would keep others from referring to the row."""
        waits = time.monotonic() < self._db.waits_for_rows_until
        return "FOR NO KEY UPDATE OF t" if waits else "FOR NO KEY UPDATE OF t NOWAIT"

    def _merge(self, batch: Batch, at: int, after: Image, found: Found) -> Step | Conflict | None:
        (key, before, _), (relation, place, cells) = batch.changes[at], found
        now = dict(zip(self._table.stored, cells, strict=True))
        written = dict(zip(batch.columns, after, strict=True))
        if before is None:
            refusal = self._merger.removal(batch, key, written, now, self._filled_in(now))
            self._turn += 1
            return refusal or (REMOVE, key, str(self._turn), relation, place, *[None] * len(now))
        earlier = dict(zip(batch.columns, before, strict=True))
        merged = self._merger.update(batch, at, earlier, written, now)
        if isinstance(merged, Conflict):
            return merged
        self.stage.changed.update(merged)
        self._turn += 1
        step = (CHANGE, key, str(self._turn), relation, place, *(now | merged).values())
        return step if merged else None

    def _widened(self, columns: Sequence[str], image: Image) -> Image:
        cells = dict(zip(columns, image, strict=True)) | self._given
        return [cells.get(name) for name in self._table.stored]

    def _missing(self, key: str) -> Conflict:
        for column in self._key:
            if column in self._dropped:
                return conflicts.column_gone(self._table.name, key, column)
        gone = conflicts.row_gone if self._key else conflicts.keyless_row_gone
        return gone(self._table.name, key)

    def _find(self, batch: Batch) -> dict[int, Found]:
        """The rows that should still be there, by their places in the batch."""
        wanted = {at: after for at, (_, _, after) in enumerate(batch.changes) if after is not None}
        if not wanted or set(self._key) & set(self._dropped):
            return {}
        if not self._key:
            twins = {at: self._twins.get(self._print(batch, after)) for at, after in wanted.items()}
            return {at: self._twin(batch, wanted[at], it.pop()) for at, it in twins.items() if it}
        table, places = self._table, [batch.columns.index(name) for name in self._key]
        same_key = " AND ".join(
            f"t.{quote(name)} = (safety_ledger_wanted->>{n})::{table.typed[name].bare_type}"
            for n, name in enumerate(self._key, 1)
        )
        rows = self._db.rows(
            "SELECT safety_ledger_wanted->>0, t.* FROM jsonb_array_elements($1::jsonb) "
            "safety_ledger_wanted, LATERAL ("
            f"SELECT t.tableoid, t.ctid, {spelt(table, 't', table.stored)} "
            f"FROM {table.relation.own_rows} t WHERE {same_key} {self._locking}) t",
            json.dumps([[at, *[after[n] for n in places]] for at, after in wanted.items()]),
            prepare=len(wanted) == 1,  # A plan kept from when the table was small would scan it.
        )
        found: dict[int, Found] = {}
        ambiguous = set()  # The key may have been dropped since.
        for number, relation, place, record in rows:
            if (at := int(number)) in found:
                ambiguous.add(at)
            found[at] = relation, place, cells_of(record)
        return {at: row for at, row in found.items() if at not in ambiguous}

    def _print(self, batch: Batch, image: Image) -> str:
        pairs = zip(batch.columns, image, strict=True)
        return fingerprint(cell for name, cell in pairs if name not in self._dropped)

    def _twin(self, batch: Batch, after: Image, row: str) -> Found:
        relation, place, added = row.split(" ", 2)
        cells = dict(zip(batch.columns, after, strict=True))
        cells |= zip(self._added, cells_of(added), strict=False)
        return relation, place, [cells[name] for name in self._table.stored]

    @cached_property
    def _twins(self) -> dict[str, list[str]]:
        """With no key, any row with the same contents will do. One scan finds them all."""
        table = self._table
        wanted = ",".join(
            self._print(batch, after)
            for batch in self._effect.batches(table.name)
            for _, _, after in batch.changes
            if after is not None
        )
        contents = fingerprint_sql(spelt(table, "t", self._recorded))
        added = spelt(table, "t", self._added)
        query = (
            f"SELECT {contents}, concat_ws(' ', t.tableoid, t.ctid, {added}) "
            f"FROM {table.relation.own_rows} t "
            f"WHERE {contents} IN (SELECT unnest(string_to_array($1, ','))) {self._locking}"
        )
        twins: dict[str, list[str]] = {}
        with closing(streamed(self._db.cursor(), query, [wanted])) as rows:
            for name, row in rows:
                twins.setdefault(name, []).append(row)
        return twins

    def _filled_in(self, now: dict[str, Cell]) -> str | None:
        """A column that was added since, and that someone has given a value in this row."""
        return next((name for name, given in self._unset.items() if now[name] not in given), None)

    @cached_property
    def _unset(self) -> dict[str, set[Cell]]:
        return unset_values(self._db, self._catalog, self._table, self._added)
