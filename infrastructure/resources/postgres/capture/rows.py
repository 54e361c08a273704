"""What the triggers captured in one transaction, sorted by table."""

from collections.abc import Iterator
from contextlib import closing
from itertools import count

from .....application.ports.resource import ResourceConfig
from .....domain.effect import Change
from ...sql.resource import too_many_rows
from ..catalog.model import Catalog, PgTable
from ..session.connection import Connection
from ..session.errors import schema_changed
from ..session.scripts import SCHEMA
from ..session.transactions import streamed
from ..statements.reach import Reach
from .netting import TableCapture

_CHANGES = f"SELECT * FROM {SCHEMA}.changes($1, $2)"
CAPTURED_COUNT = f"{SCHEMA}.captured_count()"
_FEW = 50


class Capture:
    def __init__(self, catalog: Catalog, config: ResourceConfig) -> None:
        self._catalog, self._config = catalog, config
        self._tables: dict[int, TableCapture] = {}
        self._doubled: set[tuple[int, str, str]] = set()
        self.versions: dict[int, list[int]] = {}
        """For each table or partition, how many row versions were added and how many removed."""

    def read(self, db: Connection, touches: int, skipped: int = 0) -> None:
        """`touches` is about how many there are, after the transaction's first `skipped`."""
        asked = self._config.setup["key"], str(skipped)
        if touches <= _FEW:
            for oid, old_place, new_place, old, new, depth in db.rows(_CHANGES, *asked):
                self.add(int(oid), old_place, new_place, old, new, int(depth))
            return
        with closing(streamed(db.cursor(), _CHANGES, asked)) as rows:
            for streamed_row in rows:
                self.add(*streamed_row)

    def add(self, oid: int, old_place: str, new_place: str, old: str, new: str, depth: int) -> None:
        relation = self._catalog.relations.get(oid)
        if relation is None:
            raise schema_changed(self._config)
        if len(relation.watchers) > 1:
            if (oid, old_place, new_place) in self._doubled:
                return
            self._doubled.add((oid, old_place, new_place))
        if relation.root not in self._tables:
            table = self._catalog.tables[self._catalog.collection_of(oid)]
            self._tables[relation.root] = TableCapture(table, self._catalog, self._config)
        self._tables[relation.root].add(oid, old_place, new_place, old, new, depth)
        versions = self.versions.setdefault(oid, [0, 0])
        versions[0] += new is not None
        versions[1] += old is not None

    def trigger_columns(self, table: PgTable) -> list[int]:
        return self._tables[table.relation.oid].trigger_columns(self._own_depth())

    def _own_depth(self) -> int:
        return min((min(it.depths) for it in self._tables.values()), default=1)

    def tables(
        self, reach: Reach | None = None
    ) -> Iterator[tuple[PgTable, Iterator[tuple[Change, bool]]]]:
        """Each table's touched rows, and for each whether only a trigger wrote it.

        The tables that the statement names come first, and then those that it cascades to. Where
        triggers wrote everything, as behind a view, their outermost writes count as its own.
        """
        counter, named = count(1), {root for _, root in reach.targets} if reach else set()
        own_depth = self._own_depth()

        def limited(changes: Iterator[tuple[Change, int]]) -> Iterator[tuple[Change, bool]]:
            for change, depth in changes:
                if change[1] != change[2] and next(counter) > self._config.limits.items_per_action:
                    raise too_many_rows(self._config)
                yield change, depth > own_depth

        for root, captured in sorted(self._tables.items(), key=lambda it: it[0] not in named):
            changes = captured.changes(inserted_into=not reach or ("insert", root) in reach.written)
            yield captured.table, limited(changes)
