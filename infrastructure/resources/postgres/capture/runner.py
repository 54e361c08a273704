"""Runs one statement under capture, as the agents' login."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .....application.ports.resource import NotPreviewable, ResourceConfig
from .....domain.effect import Batch, Change
from .....domain.errors import InvalidOperation
from .....domain.operation import Operation
from ....journal.packing import PackedEffect
from ...sql.approval.digest import Mask, digest_of
from ...sql.approval.touched import Idle, changed_in_chunks, touched
from ...sql.resource import too_many_rows
from ...sql.undo.triggers import layout_from
from ..catalog.identity import layout_of
from ..catalog.model import PgTable, Relation
from ..catalog_cache import SCHEMA_VERSION, CachedCatalog
from ..session.connection import Connection
from ..session.errors import schema_changed, statement_errors
from ..session.results import text_cursor
from ..session.scripts import SCHEMA, text_literal
from ..session.transactions import OWN_WORK, opening, streamed, timeouts
from ..session.values import bound
from ..statements.vetting import Vetted
from .rows import CAPTURED_COUNT, Capture
from .write_counts import (
    WRITES,
    Writes,
    earlier_writes,
    locked,
    out_of_bounds,
    require_all_captured,
)

_TOUCHES_PER_ROW = 4
"""With more captures than this many for each row allowed, the statement is not read back."""
_DEFERRED_ROUNDS = 20
_TIMES = "pg_catalog.now()", "pg_catalog.clock_timestamp()"


@dataclass(frozen=True)
class Outcome:
    effect: PackedEffect
    idle: Idle
    began: datetime
    ended: datetime
    """By the database's clock."""
    locks: list[tuple[Relation, str]]
    """Left unread where nothing could be learnt from them."""


class StatementRunner:
    """It starts in a transaction under the agents' settings, with `earlier` counted in that."""

    def __init__(
        self,
        db: Connection,
        known: CachedCatalog,
        config: ResourceConfig,
        statement: Vetted,
        earlier: Writes,
    ) -> None:
        self.db, self.catalog, self.config, self.statement = db, known.catalog, config, statement
        self.reach = known.reach_of(statement)
        if self.reach.escape:
            raise NotPreviewable("irreversible", self.reach.escape)
        self._known, self._earlier = known, earlier

    def begin_again(self, snapshot: str | None) -> None:
        mode = "READ COMMITTED READ WRITE"
        if snapshot:
            mode = f"REPEATABLE READ READ WRITE; SET TRANSACTION SNAPSHOT {text_literal(snapshot)}"
        begin = opening(self._known.agent_settings, mode)
        if self.db.is_reset:
            self.db.is_reset = False
            self._earlier = Writes.of(*self.db.ask(earlier_writes(self.db), after=begin))
        else:  # Nothing has run yet, and the counts are only cleared between round trips.
            self.db.run(f"ROLLBACK; {begin}")

    def plan(self, snapshot: str | None) -> frozenset[str]:
        """The collections that the statement itself uses. Planning it locks those and no others."""
        if snapshot or self.reach.planned is None:
            self.begin_again(snapshot)  # That also lets go of the locks of our own questions.
        if self.reach.planned is not None:
            return self.reach.planned
        self.db.written = None  # Planning can run functions too.
        with statement_errors(self.config):
            values = bound(self.db, self.statement.text, self.statement.values)
            self.db.execute(f"EXPLAIN (COSTS OFF) {self.statement.text}", values, binary=True)
        locks = locked(self.db, self.catalog)
        for relation, _ in locks:
            if why := out_of_bounds(relation):
                raise NotPreviewable("uncapturable", why)
        writes = any(mode == "RowExclusiveLock" for _, mode in locks)
        if not (writes or self.reach.written or "execute" in self.reach.names):
            raise InvalidOperation(
                "This statement changes no table. Send a read to the query route."
            )
        used = frozenset(self.catalog.collection_of(relation.oid) for relation, _ in locks)
        # With other values, the planner could open other partitions or inline other functions.
        if not (self.reach.names_functions or any(relation.children for relation, _ in locks)):
            self.reach.planned = used
        return used

    def read_by_functions(self, outcome: Outcome) -> set[str]:
        """Locks alone would add what triggers read, and miss what an EXCEPTION block did."""
        if not self.reach.calls_functions:
            return set()
        own = self.reach.own
        read = [it for it, mode in outcome.locks if mode == "AccessShareLock" and it.own]
        found = [it for it in read if "execute" in own.names or it.name in own.names]
        for name in own.sources - {it.name for it, _ in outcome.locks}:
            found += self.catalog.named.get(name, [])
        return {self.catalog.collection_of(it.oid) for it in found if it.schema != SCHEMA}

    def run(self, pins: Mapping[str, Any] | None = None, *, keep_open: bool = False) -> Outcome:
        """With no pins it is a dry run, which ends its transaction unless it is to `keep_open`."""
        dry = pins is None
        db, config, catalog = self.db, self.config, self.catalog
        deletes = any(verb == "delete" for verb, _ in self.reach.targets)
        # Only now, with the tables locked, is their shape sure to stay until the commit.
        asked = (WRITES, *_TIMES, "NULL" if dry else SCHEMA_VERSION)
        own_limit = timeouts(config.limits, OWN_WORK)["statement_timeout"]
        last = f"SET LOCAL statement_timeout = {own_limit}"
        db.written = None
        with statement_errors(config, deletes=deletes):
            self._execute()
            if self.reach.runs_code:
                self._run_deferred_triggers()
            else:  # Only keys can be deferred, so one round does, in the same trip.
                last = f"{_settling(self._known.agent_limits)}; {last}"
            counted, began, ended, version = db.ask(*asked, after=last)
        db.written = [oid for oid, _, _ in counted]
        writes = Writes.of(counted).since(self._earlier)
        if writes.touches > config.limits.items_per_action * _TOUCHES_PER_ROW:
            raise too_many_rows(config)
        telling = catalog.has_hidden_rows or (dry and self.reach.calls_functions)
        locks = locked(db, catalog) if telling else []
        capture = Capture(catalog, config)
        if all(oid in catalog.relations for oid in writes.by_table):
            capture.read(db, writes.touches)
        if (
            dry and not keep_open
        ):  # Straight away, since other writers may be waiting for these rows.
            db.reset()
        require_all_captured(capture, writes, locks, catalog, self.reach)
        if not dry and version != catalog.version:
            raise schema_changed(config)
        idle = Idle()
        effect = PackedEffect.of(self._batches(capture, pins, idle))
        began, ended = datetime.fromisoformat(began), datetime.fromisoformat(ended)
        return Outcome(effect, idle, began, ended, locks)

    def digest(self, operation: Operation, outcome: Outcome, mask: Mask, salt: bytes) -> str:
        batches = touched(outcome.effect, outcome.idle, self.catalog, mask)
        ticking, began, now = self.config.hints.ticking_columns, outcome.began, outcome.ended
        return digest_of(
            operation, batches, self.catalog, mask, salt, ticking=ticking, began=began, now=now
        )

    def _execute(self) -> None:
        # Both ways use the extended protocol, in which the server takes only one statement.
        statement = self.statement
        values = bound(self.db, statement.text, statement.values)
        if statement.gives_rows:
            deque(streamed(text_cursor(self.db), statement.text, values), maxlen=0)
        else:
            self.db.execute(statement.text, values, binary=True)

    def _run_deferred_triggers(self) -> None:
        """Each can defer more, so go on until nothing new is captured."""
        settle, captured = _settling(self._known.agent_settings), None
        for _ in range(_DEFERRED_ROUNDS):
            before, captured = captured, self.db.ask(CAPTURED_COUNT, after=settle)
            if captured == before:
                return
        raise NotPreviewable("uncapturable", "Deferred triggers keep setting each other off.")

    def _batches(
        self, capture: Capture, pins: Mapping[str, Any] | None, idle: Idle
    ) -> Iterator[Batch]:
        for table, touched_rows in capture.tables(self.reach):
            layout = layout_of(self.catalog, table) | (layout_from(pins) if pins else {})
            clocks = pins["mask"]["clocks"].get(table.name) if pins else None
            for chunk, by_trigger in changed_in_chunks(table.name, touched_rows, idle):
                whole = layout | self._clocks_of(clocks, table, chunk) if clocks else layout
                yield Batch(table.name, table.stored, chunk, whole, by_trigger=by_trigger)

    def _clocks_of(self, clocks: list[str], table: PgTable, chunk: list[Change]) -> dict[str, Any]:
        """For the layout: the clocks whose later tick may be no conflict, and triggers' stamps."""
        stamps = [name for name in clocks if name not in self.reach.own.names]
        others = [at for at, name in enumerate(table.stored) if name not in clocks]
        is_whole_point = all(
            old[at] == new[at] for _, old, new in chunk if old and new for at in others
        )
        return {"clocks": stamps if is_whole_point else clocks, "stamps": stamps}


def _settling(settings: str) -> str:
    """The statement may have changed any setting, the time limits among them."""
    return f"RESET ROLE; {settings}; SET CONSTRAINTS ALL IMMEDIATE"
