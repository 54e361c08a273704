"""Runs a script that has DDL, and cuts what it does into steps.

A rename or a new column is an `Alteration`. Other DDL in a row, with the statements that copy rows
for it, is followed by one `Recording` and becomes a `Reshaping`. Statements on rows are queued, and
run together as one step. To begin a step of one kind ends the one that is open.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import apsw

from .....application.ports.resource import NotPreviewable, Preview, ResourceConfig
from .....domain.effect import Effect, affected_count
from .....domain.operation import Operation
from ...sql.dialect import ascii_lower
from ...sql.migration.migrator import inexact_note
from ...sql.migration.steps import effect_of
from ...sql.resource import too_many_rows
from ...sql.transactions.returning import Results
from ...sql.transactions.script import Script, Step, require_no_table_hidden
from .. import clock
from ..catalog import Catalog, read_catalog, temporary_tables
from ..connection import SWITCHES, switched
from ..runner import StatementRunner, end_script, execute_step
from ..scripts import VettedScript, vet_step
from ..search_indexes import require_capturable
from ..statements import Vetted, database_errors
from ..undo import successors
from .copies import Copies
from .ddl import Ddl, vet_ddl
from .objects import net_changes
from .outline import Outline
from .pace import Pace
from .pins import fingerprint_of, notes_on, unpinned_in
from .recording import Recording, alteration_of, table_in
from .rehearsal import why_inexact, why_not_taken_back
from .row_steps import RowSteps
from .soundness import Soundness
from .steps import SchemaStep

_LOCK = "It holds the file's write lock while it runs, so every other writer waits."


@dataclass
class Migration:
    """Within an open transaction. With `approved` it runs for real, and rehearses nothing."""

    db: apsw.Connection
    config: ResourceConfig
    script: Script
    operation: Operation
    salt: bytes
    may_be_slow: bool
    approved: Sequence[Mapping[str, Any]] | None = None
    """The pins of each step of rows."""

    def __post_init__(self) -> None:
        self.first = self._catalog = read_catalog(self.db, None)
        self.results = Results(self.script, self.config.limits)
        self.steps: list[SchemaStep | Effect] = []
        self.reads: set[str] = set()
        self.outline = Outline(self.script)
        self.pace = Pace(self.db, self.config, self.may_be_slow)
        self._row_steps = RowSteps(self.operation, self.salt, self.approved)
        self._soundness = Soundness(self.db, self.first)
        self._copies = Copies(self.db)
        self._names = set(self.first.spelt)
        """Of every table and view so far. Rows are read by name, so none may be a temporary one."""
        self._now = datetime.now(UTC)
        self._recording: Recording | None = None
        self._varies = False
        """Whether the statements under that recording may give other values in another run."""
        self._queued: list[tuple[Step, Vetted]] = []
        self._digests: list[str] = []
        self._unpinned: list[str] = []
        self._notes: list[str] = []
        self._inexact: list[str] = []

    def run(self) -> Preview:
        """Its digest is not yet keyed."""
        for at, step in enumerate(self.script.steps):
            if ddl := self.outline.ddl.get(at):
                self._end_rows()
                self._on_schema(at, step, ddl)
            else:
                self._on_rows(at, step)
        self._end_rows()
        self._end_recording()
        end_script(self.db, self.script, deletes=False)
        with self.pace.in_time():
            fault = next(self._soundness.new_faults(self._catalog), None)
        if fault:
            raise NotPreviewable("linked", f"{fault.reason} Change or drop that too.")
        return self._preview()

    def _on_rows(self, at: int, step: Step) -> None:
        with step.named_in_errors(), database_errors():
            vetted = vet_step(self.db, step, self._catalog)
            require_capturable(self.db, self._catalog, vetted.reach)
        self._note_reads(vetted, ())
        written = {table for _, table, _ in vetted.reach.writes}
        is_copy = all(
            it in self._catalog.tables and self.outline.is_being_rebuilt(at, it, self._recording)
            for it in written
        )
        if step.is_taken_back or is_copy:
            self._end_rows()
            if written and not step.is_taken_back:
                self.pace.require_small(self._catalog, {name for name, _ in vetted.reach.reads})
            self._execute(step, vetted, is_reshaping=bool(written))
        else:
            self._end_recording()
            if not self.db.config(SWITCHES["foreign_keys"], -1):
                with self.pace.in_time():
                    for table in written:
                        self._soundness.watch(self._catalog, table)
            self._queued.append((step, vetted))

    def _on_schema(self, at: int, step: Step, ddl: Ddl) -> None:
        with step.named_in_errors(), database_errors():
            vetted, table = vet_ddl(self.db, ddl, self._catalog)
        self._note_reads(vetted, ddl.uses)
        if step.is_taken_back:
            self._execute(step, vetted, is_reshaping=True)
        elif table and self.outline.stands_alone(at, table, self._recording):
            self._alter(step, vetted, ddl, table)
        else:
            self._reshape(step, vetted, ddl, table)

    def _alter(self, step: Step, vetted: Vetted, ddl: Ddl, table: str) -> None:
        self._end_recording()
        before = self._catalog
        was = table_in(self.db, before, table)
        if ddl.adds_a_column and {"references", "default"} <= ddl.mentions:
            self._soundness.watch(before, table)
        self._execute(step, vetted, is_reshaping=True)
        after = self._settle()
        now = table_in(self.db, after, after.spelt[ddl.new_name] if ddl.new_name else table)
        self._soundness.follow(table, now.name)
        self._soundness.follow_keys(before, after, table, now.name)
        is_legacy = bool(self.db.config(SWITCHES["legacy_alter_table"], -1))
        made = alteration_of(ddl, was, now, is_legacy)
        self._add(made, varies=False)
        if self.approved is None:
            self._note_inexact(why_not_taken_back(made, before, self._catalog, self.config))

    def _reshape(self, step: Step, vetted: Vetted, ddl: Ddl, table: str | None) -> None:
        if self._recording is None:
            most = self.config.limits.items_per_action
            self._recording, self._varies = Recording(self.db, self._catalog, most), False
        recording, is_of_rows = self._recording, table in self._catalog.tables
        if table and is_of_rows and ddl.kind != "trigger" and not recording.has_made(table):
            self.pace.require_small(self._catalog, [table])
        if ddl.kind == "table":
            with self.pace.in_time():
                self._soundness.watch(self._catalog, table or ddl.name)
                if table:
                    recording.keep_rows(self._catalog, table)
        self._execute(step, vetted, is_reshaping=True)
        if table:
            recording.note(ddl, table)
            self._soundness.follow(table, ddl.new_name or table)

    def _execute(self, step: Step, vetted: Vetted, *, is_reshaping: bool) -> None:
        """With foreign keys on, dropping a table would delete its children's rows."""
        if step.kind == "setting" and (switch := step.statement.text.split())[1] in SWITCHES:
            self.db.config(SWITCHES[switch[1]], int(switch[-1] == "ON"))
            self.results.add()
            return
        with (
            step.named_in_errors(),
            self.pace.in_time(),
            database_errors(),
            switched(self.db, foreign_keys=False) if is_reshaping else nullcontext(),
            clock.held_at(self._now) as held,
        ):
            if not step.is_taken_back:
                self._copies.note(vetted)
            execute_step(self.db, self._catalog, step, vetted, self.results)
        self._varies |= held.was_read or "random" in vetted.text.lower()
        self._catalog = read_catalog(self.db, self._catalog)
        self._names.update(self._catalog.spelt)
        with step.named_in_errors():
            require_no_table_hidden(map(ascii_lower, temporary_tables(self.db)), self._names)

    def _end_recording(self) -> None:
        recording, self._recording = self._recording, None
        if recording is None:
            return
        with self.pace.in_time():
            if (step := recording.step(self._settle(), self._copies.computed)) is None:
                return
            may_draw = self._catalog.mentions_random or self.config.hints.extends_sqlite
            self._add(step, varies=self._varies or may_draw)
            if self.approved is None:
                rebuilt = (new.name for old, new in step.pairs if old and new)
                self.pace.require_small(self._catalog, rebuilt)
                self._note_inexact(why_inexact(self.db, step, self._catalog, recording))

    def _end_rows(self) -> None:
        rows, self._queued = self._queued, []
        if not rows:
            return
        part = VettedScript(replace(self.script, steps=[it for it, _ in rows]), rows)
        config = self.pace.shortened()
        runner = StatementRunner(self.db, self._catalog, config, part, self.results)
        outcome, digest = self._row_steps.run(runner)
        self.results = outcome.results
        self._digests.append(digest)
        self.steps += [outcome.effect] if outcome.effect.counts else []

    def _settle(self) -> Catalog:
        successors.make_last(self.db, self._catalog)
        self._catalog = read_catalog(self.db, self._catalog)
        return self._catalog

    def _add(self, step: SchemaStep, *, varies: bool) -> None:
        self.steps.append(step)
        self._digests.append(fingerprint_of(step, varies))
        if varies:
            self._unpinned += unpinned_in(step)
        else:
            self._notes += notes_on(step)

    def _note_inexact(self, why: str | None) -> None:
        self._inexact += [inexact_note(why)] if why else []

    def _note_reads(self, vetted: Vetted, mentioned: Iterable[str]) -> None:
        names = {*map(ascii_lower, vetted.tables_read(self._catalog)), *mentioned}
        known = (self.first.spelt.get(it, "") for it in names)
        self.reads |= {it for it in known if it and not it.startswith("sqlite_")}

    def _preview(self) -> Preview:
        changes = [it for it in self.steps if isinstance(it, SchemaStep)]
        steps, items = [*self.steps], [pair for step in changes for pair in step.items]
        if changes:
            faults = sorted(self._soundness.faults)
            steps[steps.index(changes[0])] = replace(changes[0], faults=faults)
        effect = effect_of(steps)
        if affected_count(effect.counts) > self.config.limits.items_per_action + len(items):
            raise too_many_rows(self.config)
        return Preview(
            effect,
            hashlib.sha256(" ".join(self._digests).encode()).hexdigest(),
            {"changes_schema": True, "may_be_slow": self.may_be_slow, "rows": self._row_steps.pins},
            "irreversible" if self._inexact else "exact",
            unpinned=list(dict.fromkeys([*self._row_steps.unpinned, *self._unpinned])),
            reads=sorted(self.reads),
            notes=[*self.script.notes, _LOCK, *self._notes, *self._inexact],
            schema_changes=net_changes(items),
        )
