"""Runs an action's statements under capture, as the agents' login."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from .....application.ports.resource import NotPreviewable, ResourceConfig
from .....domain.effect import Batch
from .....domain.errors import InvalidOperation
from .....domain.operation import Operation
from ....journal.packing import PackedEffect
from ...common.effects import TRIGGER_COLUMNS
from ...sql.approval.digest import Mask, digest_of
from ...sql.approval.touched import Idle, changed_in_chunks, touched
from ...sql.resource import CannotHold, too_many_rows
from ...sql.transactions.returning import Results
from ...sql.transactions.script import require_no_table_hidden
from ...sql.undo.trial import layout_from
from ..catalog.identity import layout_of
from ..catalog.model import Relation
from ..catalog_cache import SCHEMA_VERSION, CachedCatalog
from ..session.connection import Connection
from ..session.errors import schema_changed, statement_errors
from ..session.scripts import SCHEMA, text_literal
from ..session.transactions import OWN_WORK, opening, timeouts
from ..statements.scripts import VettedScript
from ..statements.sequences import drawn_for
from .execution import execute
from .planning import plan_locks
from .rows import CAPTURED_COUNT, Capture
from .write_counts import (
    WRITES,
    Writes,
    earlier_writes,
    hidden_ddl,
    locked,
    require_all_captured,
    require_no_catalog_written,
)

_TOUCHES_PER_ROW = 4
"""With more captures than this many for each row allowed, the statement is not read back."""
_DEFERRED_ROUNDS = 20
_TIMES = "pg_catalog.now()", "pg_catalog.clock_timestamp()"
_HAS_ONE_SNAPSHOT = (
    "pg_catalog.current_setting('transaction_isolation') IN ('repeatable read', 'serializable')"
)


@dataclass(frozen=True)
class Outcome:
    effect: PackedEffect
    idle: Idle
    began: datetime
    ended: datetime
    """By the database's clock."""
    locks: list[tuple[Relation, str]]
    """Left unread where nothing could be learnt from them."""
    results: Results
    is_open: bool
    touches: int
    """How many row versions were captured, those that changed nothing included."""


class StatementRunner:
    """It starts in a transaction under the agents' settings, with `earlier` counted in that.

    `met_other_ddl` asks, outside the transaction, whether another session has changed the schema.
    """

    def __init__(
        self,
        db: Connection,
        known: CachedCatalog,
        config: ResourceConfig,
        script: VettedScript,
        earlier: Writes,
        met_other_ddl: Callable[[], bool],
    ) -> None:
        self.db, self.catalog, self.config, self.script = db, known.catalog, config, script
        self.reach = known.reach_of(script)
        require_no_table_hidden(script.script.temporary, self.catalog.named)
        if self.reach.escape:
            raise NotPreviewable("irreversible", self.reach.escape)
        self._known, self._earlier, self._met_other_ddl = known, earlier, met_other_ddl

    def begin_again(self, snapshot: str | None) -> None:
        mode = f"{self.script.script.isolation} READ WRITE"
        if snapshot:
            mode = f"REPEATABLE READ READ WRITE; SET TRANSACTION SNAPSHOT {text_literal(snapshot)}"
        begin = opening(self._known.agent_settings, mode)
        if self.db.is_reset:
            self.db.is_reset = False
            self._earlier = Writes.of(*self.db.ask(earlier_writes(self.db), after=begin))
        else:  # Nothing has run yet, and the counts are only cleared between round trips.
            self.db.run(f"ROLLBACK; {begin}")

    def plan(self, snapshot: str | None) -> frozenset[str]:
        """The collections that the statements themselves use."""
        if snapshot or self.reach.planned is None:
            self.begin_again(snapshot)  # That also lets go of the locks of our own questions.
        if self.reach.planned is not None:
            return self.reach.planned
        self.db.written = None  # Planning can run functions too.
        locks = plan_locks(self.db, self.catalog, self.config, self.script)
        writes = any(mode == "RowExclusiveLock" for _, mode in locks)
        if not (writes or self.reach.written or "execute" in self.reach.names):
            raise InvalidOperation("This changes no table. Send a read to the query route.")
        if self.script.script.temporary:
            self.db.reset()
            self.begin_again(snapshot)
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

    def named_by_functions(self) -> set[str]:
        """For a run that failed, and so has no locks left to show what it read."""
        named = (it for name in self.reach.own.sources for it in self.catalog.named.get(name, ()))
        found = named if self.reach.calls_functions else ()
        return {self.catalog.collection_of(it.oid) for it in found}

    def drawn_for(self) -> set[str]:
        """The places that a grant must cover for the sequences that it draws from."""
        if "nextval" not in self.reach.own.names:
            return set()
        steps = self.script.steps
        return {it for step in steps for it in drawn_for(self.catalog, self.reach, step.statement)}

    def run(self, pins: Mapping[str, Any] | None = None, *, keep_up_to: float = -1) -> Outcome:
        """With no pins it ends its transaction, unless it changed at most about `keep_up_to`."""
        db, config, catalog, script = self.db, self.config, self.catalog, self.script.script
        is_dry = pins is None and keep_up_to < 0
        # Only now, with the tables locked, is their shape sure to stay until the commit.
        checks_schema = not is_dry or bool(script.temporary)
        db.written = None
        results, last = self._execute()
        with script.ending.named_in_errors(), statement_errors(config, deletes=self._deletes):
            asked = (
                WRITES,
                *_TIMES,
                SCHEMA_VERSION if checks_schema else "NULL",
                _HAS_ONE_SNAPSHOT,
            )
            counted, began, ended, version, has_one_snapshot = db.ask(*asked, after=last)
        db.written = [oid for oid, _, _ in counted]
        writes = Writes.of(counted).since(self._earlier)
        if script.temporary:
            writes = writes.without_temporary_tables(db, catalog)
        if writes.touches > config.limits.items_per_action * _TOUCHES_PER_ROW:
            raise too_many_rows(config)
        is_open = pins is not None or writes.touches <= keep_up_to * _TOUCHES_PER_ROW
        if not (is_open or is_dry) and self.reach.may_vary:  # It cannot serve as a dry run either.
            raise CannotHold
        require_no_catalog_written(writes, catalog)
        self._require_the_same_schema(writes, version)
        # An old snapshot hides a later change, such as a capture trigger that was switched off.
        if is_open and has_one_snapshot and self._met_other_ddl():
            raise schema_changed(config)
        telling = catalog.has_hidden_rows or self.reach.calls_functions
        locks = locked(db, catalog) if telling else []
        capture = Capture(catalog, config)
        capture.read(db, writes.touches)
        if not is_open:  # Straight away, since other writers may be waiting for these rows.
            db.reset()
        require_all_captured(capture, writes, locks, catalog, self.reach)
        idle = Idle()
        batches = self._batches(capture, idle)
        effect = PackedEffect.of(self.for_undo(it, pins) if pins else it for it in batches)
        began, ended = datetime.fromisoformat(began), datetime.fromisoformat(ended)
        return Outcome(
            effect,
            idle,
            began,
            ended,
            locks,
            results,
            is_open,
            sum(map(max, capture.versions.values())),
        )

    def for_undo(self, batch: Batch, pins: Mapping[str, Any]) -> Batch:
        """With what the preview found out about triggers and clocks in its layout."""
        layout = {**batch.layout, **layout_from(pins)}
        if clocks := pins["mask"]["clocks"].get(batch.collection):
            layout |= self._clocks_of(clocks, batch)
        return replace(batch, layout=layout)

    def digest(self, operation: Operation, outcome: Outcome, mask: Mask, salt: bytes) -> str:
        batches = touched(outcome.effect, outcome.idle, self.catalog, mask)
        ticking, began, now = self.config.hints.ticking_columns, outcome.began, outcome.ended
        return digest_of(
            operation, batches, self.catalog, mask, salt, ticking=ticking, began=began, now=now
        )

    @property
    def _deletes(self) -> bool:
        return any(verb == "delete" for verb, _ in self.reach.targets)

    def _require_the_same_schema(self, writes: Writes, version: str | None) -> None:
        """A dry run may have no `version`. A table that is not known shows a change too."""
        catalog = self.catalog
        if (
            version in (None, catalog.version)
            and writes.by_table.keys() <= catalog.relations.keys()
        ):
            return
        # Beside temporary tables, its own DDL does not show in the counts.
        may_be_its_own = self.script.script.temporary and self.reach.runs_code
        if may_be_its_own and not self._met_other_ddl():
            raise hidden_ddl()
        raise schema_changed(self.config)

    def _execute(self) -> tuple[Results, str]:
        """Gives what they returned, and SQL that ends the agent's part of the transaction."""
        reach, known, script = self.reach, self._known, self.script.script
        can_set = reach.calls_functions or "set_config" in reach.calls
        between = f"RESET ROLE; {known.agent_settings}" if can_set else None
        if self.script.has_run:
            results = Results(script, self.config.limits)
        else:
            results = execute(self.db, self.config, self.script, between, self._deletes)
        last = []
        if reach.runs_code or self.script.has_run:
            errors = statement_errors(self.config, deletes=self._deletes)
            with script.ending.named_in_errors(), errors:
                self._run_deferred_triggers()
        else:  # Only keys can be deferred, so one round does, in the same trip.
            last.append(_settling(known.agent_limits))
        last += ["DISCARD TEMP"] if script.temporary and not self.script.has_run else []
        own_limit = timeouts(self.config.limits, OWN_WORK)["statement_timeout"]
        return results, "; ".join([*last, f"SET LOCAL statement_timeout = {own_limit}"])

    def _run_deferred_triggers(self) -> None:
        """Each can defer more, so go on until nothing new is captured."""
        settle, captured = _settling(self._known.agent_settings), None
        for _ in range(_DEFERRED_ROUNDS):
            before, captured = captured, self.db.ask(CAPTURED_COUNT, after=settle)
            if captured == before:
                return
        raise NotPreviewable("uncapturable", "Deferred triggers keep setting each other off.")

    def _batches(self, capture: Capture, idle: Idle) -> Iterator[Batch]:
        for table, touched_rows in capture.tables(self.reach):
            layout = layout_of(self.catalog, table)
            if self.script.script.is_transaction and (kept := capture.trigger_columns(table)):
                layout[TRIGGER_COLUMNS] = kept
            for chunk, by_trigger in changed_in_chunks(table.name, touched_rows, idle):
                yield Batch(table.name, table.stored, chunk, layout, by_trigger=by_trigger)

    def _clocks_of(self, clocks: list[str], batch: Batch) -> dict[str, Any]:
        """For the layout: the clocks whose later tick may be no conflict, and triggers' stamps."""
        stamps = [name for name in clocks if name not in self.reach.own.names]
        others = [at for at, name in enumerate(batch.columns) if name not in clocks]
        is_whole_point = all(
            old[at] == new[at] for _, old, new in batch.changes if old and new for at in others
        )
        return {"clocks": stamps if is_whole_point else clocks, "stamps": stamps}


def _settling(settings: str) -> str:
    """The statement may have changed any setting, the time limits among them."""
    return f"RESET ROLE; {settings}; SET CONSTRAINTS ALL IMMEDIATE"
