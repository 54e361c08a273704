"""Reads, as the agents' login, in a read-only transaction that is never committed.

Scope is judged by the locks that the read took and the blocks that it fetched, so a view or a
function cannot hide a table.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ....application.ports.resource import InScope, ResourceConfig
from ....domain.effect import Cell
from ....domain.errors import Forbidden, InvalidOperation, LedgerError
from ..sql.resource import too_many_rows
from ..sql.results import bounded_result
from .capture.write_counts import locked, out_of_bounds
from .catalog.model import Catalog, Relation
from .session.connection import Connection
from .session.errors import statement_errors
from .session.results import json_cursor, plain, text_cursor
from .session.show import show
from .session.transactions import SPELLING, begin, setting, streamed, timeouts
from .session.values import bound
from .statements.reach import Reach
from .statements.reads import Select, Show
from .statements.vetting import Vetted

_BLOCKS = (
    "SELECT id, blocks FROM pg_catalog.unnest($1::pg_catalog.oid[]) id, "
    "pg_catalog.pg_stat_get_xact_blocks_fetched(id) blocks WHERE blocks > 0"
)


@dataclass(frozen=True)
class Query:
    db: Connection
    catalog: Catalog
    config: ResourceConfig
    read: Select | Show

    def cells(self) -> list[Sequence[Cell]]:
        most = self.config.limits.items_per_action
        if isinstance(self.read, Show) or self.read.explain:
            raise InvalidOperation("Only a SELECT gives a table's rows.")
        self._begin()
        with statement_errors(self.config, reading=True):
            self._declare(self.read.statement)
            self._require_allowed((it for it, _ in locked(self.db, self.catalog)), lambda _: True)
            self.db.execute(setting(SPELLING))
            rows: list[Sequence[Cell]] = list(
                streamed(text_cursor(self.db), f"FETCH {most + 1} FROM reading")
            )
        if len(rows) > most:
            raise too_many_rows(self.config)
        return rows

    def result(self, max_rows: int, in_scope: InScope) -> dict[str, Any]:
        self._begin()
        if isinstance(self.read, Show):
            return bounded_result(*show(self.db, self.read.setting), max_rows, self.config.limits)
        barred = [
            relation.oid
            for relation in self.catalog.relations.values()
            if relation.own and not in_scope(self.catalog.collection_of(relation.oid))
        ]
        earlier = self._blocks(barred)
        self.db.execute("SAVEPOINT reading")
        try:
            with statement_errors(self.config, reading=True):
                # For a plan too: only a plain read can be a cursor, and it takes the locks.
                self._declare(self.read.statement)
                self._require_allowed((it for it, _ in locked(self.db, self.catalog)), in_scope)
                explain = self.read.explain
                result = self._plan(self.read, max_rows) if explain else self._fetch(max_rows)
            self._require_allowed((it for it, _ in locked(self.db, self.catalog)), in_scope)
        except LedgerError:
            # An error can quote a value that the read had no right to, and it drops the locks.
            self.db.execute("ROLLBACK TO reading")
            self._require_allowed(self._fetched_from(barred, earlier), in_scope)
            raise
        self._require_allowed(self._fetched_from(barred, earlier), in_scope)
        return result

    def _begin(self) -> None:
        read = self.read
        if isinstance(read, Select) and (
            escape := Reach(self.catalog, read.statement.mentions).escape
        ):
            raise InvalidOperation(f"A query can only read this database. {escape}")
        # A parallel worker's locks and counts are its own.
        alone = {"max_parallel_workers_per_gather": "0"}
        limits = timeouts(self.config.limits)
        begin(self.db, self.catalog.agent_settings, limits, alone, read_only=True)

    def _declare(self, statement: Vetted) -> None:
        text = f"DECLARE reading NO SCROLL CURSOR FOR {statement.text}"
        self.db.execute(text, bound(self.db, statement.text, statement.values), binary=True)

    def _plan(self, read: Select, max_rows: int) -> dict[str, Any]:
        text, values = read.statement.text, read.statement.values
        rows = streamed(
            json_cursor(self.db), f"{read.explain} {text}", bound(self.db, text, values)
        )
        return bounded_result(["QUERY PLAN"], list(rows), max_rows, self.config.limits)

    def _fetch(self, max_rows: int) -> dict[str, Any]:
        limits, cursor = self.config.limits, json_cursor(self.db)
        names = [column.name for column in cursor.execute("FETCH 0 FROM reading").description or ()]
        self.db.execute(setting({"DateStyle": "ISO", "extra_float_digits": "3"}))
        taken, room = [], limits.query_bytes
        fetch = f"FETCH {min(max_rows, limits.query_rows) + 1} FROM reading"
        with closing(streamed(cursor, fetch)) as rows:
            for row in rows:  # To the end, since cancelling would drop the locks.
                if room >= 0:
                    room -= sum(len(cell if isinstance(cell, str) else str(cell)) for cell in row)
                    taken += [[plain(cell) for cell in row]] if room >= 0 else []
        self.db.execute(setting(self.catalog.agent_settings))
        result = bounded_result(names, taken, max_rows, limits)
        return result | {"truncated": result["truncated"] or room < 0}

    def _blocks(self, oids: list[int]) -> dict[int, int]:
        listed = "{" + ",".join(map(str, oids)) + "}"
        return dict(self.db.execute(_BLOCKS, [listed]).fetchall()) if oids else {}

    def _fetched_from(self, oids: list[int], earlier: dict[int, int]) -> Iterator[Relation]:
        now = self._blocks(oids)
        return (self.catalog.relations[oid] for oid in now if now[oid] != earlier.get(oid))

    def _require_allowed(self, relations: Iterable[Relation], in_scope: InScope) -> None:
        for relation in relations:
            name = self.catalog.collection_of(relation.oid)
            if not in_scope(name):
                raise Forbidden(f"'{name}' is outside the scope of your grants.")
            if why := out_of_bounds(relation):
                raise InvalidOperation(why)
