"""An open transaction that changes the schema: its steps so far, and the schema that it sees."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

import psycopg

from .....application.ports.resource import Preview, ResourceConfig
from .....domain.effect import Effect, affected_count
from .....domain.errors import InvalidOperation
from ...sql.approval.clocks import RunTime
from ...sql.approval.digest import hash_sum
from ...sql.dialect import POSTGRES
from ...sql.migration.migrator import inexact_note
from ...sql.migration.steps import effect_of
from ...sql.resource import too_many_rows
from ...sql.schema import quote
from ..capture.digest import fingerprint_of
from ..capture.rows import Capture
from ..capture.runner import StatementRunner
from ..capture.write_counts import Writes, locked
from ..catalog_cache import SCHEMA_VERSION, CachedCatalog
from ..preview import DRAWN_AT_RANDOM, Previewer
from ..session.checker_pool import CheckerPool
from ..session.connection import Connection
from ..session.pool import ResourcePool
from ..session.scripts import INTERNAL, SCHEMA, text_literal
from ..session.transactions import setting
from ..statements.mentions import Mentions
from ..statements.reach import Reach
from ..statements.schema_changes import Ddl
from ..statements.scripts import VettedScript
from ..statements.sequences import drawn_for
from ..statements.vetting import Vetted
from ..undo.probe import fingerprint_of_triggers
from .objects import Pair, Snapshot
from .owner import Owner
from .privileges import new_code_would_run, require_harmless
from .recording import Recording, fingerprint_of_step
from .steps import SchemaStep, net_changes

LOCK_WAIT = "20ms"
"""While DDL waits for a table, everyone else queues behind it. So it gives up, and tries again."""

_MEANING = ("TimeZone", "DateStyle", "IntervalStyle")
_DEFERRED = (
    "SELECT 'SET CONSTRAINTS ' || string_agg(DISTINCT "
    "format('%s.%I', connamespace::regnamespace, conname), ', ') || ' DEFERRED' "
    "FROM pg_constraint k WHERE condeferred AND has_schema_privilege(session_user, connamespace, "
    "'USAGE') AND NOT pg_is_other_temp_schema(connamespace) AND NOT EXISTS (SELECT FROM "
    "pg_constraint WHERE (conname, connamespace) = (k.conname, k.connamespace) "
    "AND NOT condeferrable)"
)
_LOCKS = {
    "AccessExclusiveLock": "It locks {} against reads and writes while it runs (ACCESS EXCLUSIVE).",
    "ShareRowExclusiveLock": "It locks {} against writes while it runs (SHARE ROW EXCLUSIVE).",
    "ShareLock": "It locks {} against writes while it runs (SHARE).",
}


@dataclass(frozen=True)
class DoneRows:
    """The rows that changed between two DDL statements."""

    step: Effect
    fingerprint: bytes
    unpinned: Sequence[str]
    notes: Sequence[str]
    acts_outside: bool
    triggers: str
    """The fingerprint of its tables' triggers."""


@dataclass
class DoneDdl:
    """One DDL statement that has run."""

    step: SchemaStep
    fingerprint: bytes
    unpinned: Sequence[str]
    recording: Recording
    after: Snapshot
    inexact: str | None
    """Why the rehearsal of its undo failed, if it did."""
    catalog: CachedCatalog | None = None
    """As it was after the statement, once something has needed that."""


Done = DoneRows | DoneDdl


@dataclass
class Migration:
    """It starts within an open transaction of the agents' login, with `earlier` counted in that."""

    db: Connection
    config: ResourceConfig
    first: CachedCatalog
    owners: ResourcePool
    readers: CheckerPool
    earlier: Writes
    temporary: Set[str] = frozenset()
    may_be_slow: bool = False
    rehearses: bool = True
    done: list[Done] = field(default_factory=list)
    reads: set[str] = field(default_factory=set)
    mentions: Mentions = field(default_factory=Mentions)
    """Of its statements on rows so far."""
    shapes: Sequence[str] = ()
    """Their words, where their values are in no digest. See `fingerprint_of`."""
    ddl_seconds: float | None = None
    """In the place of the session's own limit on a statement."""

    @cached_property
    def owner(self) -> Owner:
        return Owner(self.db, self.config, self.first.catalog.settings)

    def current_catalog(self) -> CachedCatalog:
        """As the last DDL has left it. It is read once."""
        last = self._last_ddl
        if last is None:
            return self.first
        if last.catalog is None:
            last.catalog = CachedCatalog(self.owner.catalog(), self.config)
        return last.catalog

    @property
    def last_snapshot(self) -> Snapshot | None:
        return last.after if (last := self._last_ddl) else None

    @property
    def pairs(self) -> list[Pair]:
        return [pair for it in self.done if isinstance(it, DoneDdl) for pair in it.step.pairs]

    def require_no_new_code(self, reach: Reach) -> None:
        if names := reach.names & self._new_code:
            raise new_code_would_run(names)

    def change(self, ddl: Ddl) -> None:
        """After an error, the transaction is as it was."""
        depth, is_kept = len(self.done), False
        unchecked = Writes.so_far(self.db, "SAVEPOINT change").since(self.earlier)
        try:
            is_kept = self._change(ddl)
        finally:
            if is_kept:
                self.earlier = Writes.so_far(self.db, "RELEASE change")
            elif not self.db.closed:
                counts = Writes.so_far(self.db, "ROLLBACK TO change; RELEASE change")
                self.earlier = counts.since(unchecked)  # Those must still be checked.
                self.mentions.names.add("rollback")
                del self.done[depth:]

    def _change(self, ddl: Ddl) -> bool:
        """False if there was nothing to do, as with IF NOT EXISTS."""
        self._require_one_statement(ddl)
        meaning, known = self._meaning(), self.current_catalog()
        with self._own_settings() as limits:
            self.keep_rows()
            self.db.run(limits)
            before = self.last_snapshot or Snapshot.of(self.owner)
            reach = Reach(known.catalog, ddl.mentions, self.config.hints.accepted_functions)
            require_harmless(ddl, known.catalog, reach, before, self._new_code)
            self.note_reads(reach.own.names if ddl.kind == "view" else reach.own.sources)
            self.note_reads(ddl.referenced)
            self.reads |= drawn_for(known.catalog, reach, Vetted("", [], ddl.mentions, False, None))
            recording = Recording(
                self.owner, ddl, meaning, before, self.may_be_slow, self.rehearses
            )
            is_volatile = reach.calls & known.catalog.volatile_builtins or reach.names_functions
            if ddl.table and (not ddl.is_quick or (is_volatile and "add" in ddl.mentions.names)):
                recording.require_small(ddl.table)
            step, after, inexact = recording.run()
        if not step.pairs:
            if ddl.verb == "create" and ddl.mentions.names.isdisjoint(("exists", "replace")):
                raise InvalidOperation("The search path has no schema to create that in.")
            return False
        is_drawn = reach.draws_at_random and step.data.counts
        unpinned = [f"the new values of {ddl.table}"] if is_drawn else []
        self.done.append(
            DoneDdl(step, fingerprint_of_step(step), unpinned, recording, after, inexact)
        )
        if any(isinstance(it, DoneRows) for it in self.done):
            # `keep_rows` made every constraint immediate, to check it.
            self.db.run(self.owner.one(_DEFERRED) or "SELECT")
        return True

    def keep_rows(self) -> None:
        """Makes a step of the rows that have changed since the last DDL, if any have."""
        if not Writes.so_far(self.db).since(self.earlier).by_table:
            return
        vetted = VettedScript.already_run(self.mentions, self.temporary)
        known, met_other_ddl = self.current_catalog(), partial(self.first.is_outdated, self.owners)
        runner = StatementRunner(self.db, known, self.config, vetted, self.earlier, met_other_ddl)
        outcome = runner.run(keep_up_to=math.inf)
        with self.readers.impatient():
            made = Previewer(runner, self.owners, self.readers, lambda *_: "").of_open_run(outcome)
        self.owner.run(f"DELETE FROM {SCHEMA}.captured WHERE xact = pg_current_xact_id()")
        ran, ticking = RunTime(outcome.began, outcome.ended), self.config.hints.ticking_columns
        fingerprint = fingerprint_of(self.shapes, made.effect, runner.catalog, ran, ticking)
        unpinned = [DRAWN_AT_RANDOM] if runner.reach.draws_at_random else []
        if unpinned:
            fingerprint = _fingerprint_of_keys(made.effect)
        triggers = fingerprint_of_triggers(made.effect, runner.catalog)
        fingerprint += triggers.encode()  # It leaves out the values that they write.
        self.done.append(
            DoneRows(made.effect, fingerprint, unpinned, made.notes, made.acts_outside, triggers)
        )
        self.earlier = Writes.so_far(self.db)

    def go_back(self, depth: int) -> None:
        """After a rollback to a savepoint that was made when `done` had that length."""
        self.mentions.names.add("rollback")
        if depth == len(self.done):
            return
        del self.done[depth:]
        # PostgreSQL goes on counting what was taken back. What is left was checked before it was.
        capture, counts = (
            Capture(self.current_catalog().catalog, self.config),
            dict(Writes.so_far(self.db).by_table),
        )
        capture.read(self.db, self.config.limits.items_per_action)
        for oid, (added, removed) in capture.versions.items():
            now = counts.get(oid, (0, 0))
            counts[oid] = now[0] - added, now[1] - removed
        self.earlier = Writes(counts)

    def note_reads(self, names: Set[str]) -> None:
        """Of the tables that were there before it."""
        catalog = self.current_catalog().catalog
        found = (it for name in names for it in catalog.named.get(name, ()))
        old = (it for it in found if it.oid in self.first.catalog.relations)
        self.reads |= {self.first.catalog.collection_of(it.oid) for it in old}

    def named_by(self, *statements: Ddl) -> set[str]:
        """The tables whose values an error of theirs could quote."""
        catalog = self.first.catalog
        names = {name for it in statements for name in it.mentions.names}
        found = (it for name in names for it in catalog.named.get(name, ()))
        return self.reads | {catalog.collection_of(it.oid) for it in found}

    def met_other_ddl(self) -> bool:
        """Ask after the rollback. Another session's DDL looks like ours, and spoils a rehearsal."""
        return self.db.ask(SCHEMA_VERSION) != [self.first.catalog.version]

    def locks(self) -> dict[str, str]:
        """For each table that the application has, the strongest lock that keeps it waiting."""
        held = [it for it in locked(self.db, self.first.catalog) if it[0].schema not in INTERNAL]
        order = reversed(_LOCKS)
        return {it.collection: mode for wanted in order for it, mode in held if mode == wanted}

    def preview(self) -> Preview:
        """Call `keep_rows` first. Its digest is not yet keyed."""
        effect = effect_of([it.step for it in self.done])
        if affected_count(effect.counts) > self.config.limits.items_per_action + len(self.pairs):
            raise too_many_rows(self.config)
        ddl = [it for it in self.done if isinstance(it, DoneDdl)]
        rows = [it for it in self.done if isinstance(it, DoneRows)]
        inexact = [inexact_note(it.inexact) for it in ddl if it.inexact]
        notes = [*self._notes_on_locks(), *self._notes_on_columns(), *inexact]
        return Preview(
            effect,
            hashlib.sha256(b"".join(it.fingerprint for it in self.done)).hexdigest(),
            {"changes_schema": True},
            "irreversible" if inexact else "exact",
            unpinned=list(dict.fromkeys(name for it in self.done for name in it.unpinned)),
            reads=sorted(self.reads),
            notes=list(dict.fromkeys([*notes, *(note for it in rows for note in it.notes)])),
            acts_outside=any(it.acts_outside for it in rows),
            schema_changes=net_changes(self.pairs),
        )

    @property
    def _last_ddl(self) -> DoneDdl | None:
        return next((it for it in reversed(self.done) if isinstance(it, DoneDdl)), None)

    @property
    def _new_code(self) -> set[str]:
        """Renaming a function can put it in the place of one that something calls."""
        return {new.own_name for _, new in self.pairs if new and new.kind == "function"}

    def _require_one_statement(self, ddl: Ddl) -> None:
        """The owner's function would run several, and the server's own parser takes only one."""
        result = self.db.pgconn.prepare(b"", ddl.text.encode())
        if result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)

    def _meaning(self) -> Mapping[str, str]:
        """The session's settings that decide what a DDL statement means."""
        asked = (f"pg_catalog.current_setting('{name}')" for name in _MEANING)
        *values, path = self.db.ask(*asked, "pg_catalog.current_setting('search_path')")
        schemas = (it.value for it in POSTGRES.tokens(path) if it.kind in ("word", "name"))
        own = (it for it in schemas if not it.startswith(("pg_", "$")) and it not in INTERNAL)
        path = ", ".join([*map(quote, own), "pg_temp"])
        return dict(zip(_MEANING, values, strict=True)) | {
            "search_path": path,
            "check_function_bodies": "on",
        }

    @contextmanager
    def _own_settings(self) -> Iterator[str]:
        """Yields SQL that limits the waits. Afterwards the session has its settings back."""
        names = [*self.first.catalog.agent_settings, "statement_timeout", "lock_timeout"]
        asked = (f"pg_catalog.current_setting({text_literal(it)}, true)" for it in names)
        earlier = {name: it or "" for name, it in zip(names, self.db.ask(*asked), strict=True)}
        limits = {"lock_timeout": LOCK_WAIT}
        if self.ddl_seconds is not None:
            limits["statement_timeout"] = str(max(1, round(self.ddl_seconds * 1000)))
        yield setting(earlier, limits)
        self.db.run(setting(earlier))

    def _notes_on_locks(self) -> Iterator[str]:
        locks = self.locks()
        for mode, words in _LOCKS.items():
            if names := sorted(name for name, it in locks.items() if it == mode):
                yield words.format(", ".join(names))

    def _notes_on_columns(self) -> Iterator[str]:
        for it in net_changes(self.pairs):
            if (it.object, it.change) == ("column", "dropped"):
                yield f"If this is undone, the column {it.name} comes last in its table."


def _fingerprint_of_keys(effect: Effect) -> bytes:
    """Where values are drawn at random: the rows that were there, as they were."""
    total = hash_sum(
        (batch.collection, before, not after)
        for batch in effect.batches()
        for _, before, after in batch.changes
    )
    return str(total).encode()
