"""Runs a script that has DDL, and cuts what it does into steps."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

import apsw

from .....application.ports.resource import NotPreviewable, Preview, ResourceConfig
from .....domain.effect import Effect, affected_count
from .....domain.errors import StalePreview
from .....domain.operation import Operation
from ...sql.approval.digest import Mask
from ...sql.dialect import ascii_lower
from ...sql.migration.migrator import Untried, ddl_text, inexact_note
from ...sql.migration.steps import effect_of
from ...sql.resource import too_many_rows
from ...sql.transactions.returning import Results
from ...sql.transactions.script import Script, Step
from .. import clock
from ..catalog import Catalog, read_catalog
from ..connection import SWITCHES, switched, time_limit
from ..preview import Previewer, layout_for_undo
from ..runner import StatementRunner, end_script, execute_step
from ..scripts import VettedScript, vet_step
from ..search_indexes import require_capturable
from ..statements import Vetted, database_errors
from ..undo import successors
from .ddl import Ddl, vet_ddl
from .objects import net_changes
from .pins import fingerprint_of, notes_on, unpinned_in
from .recording import Recording, alteration_of
from .rehearsal import why_inexact, why_not_taken_back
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
        self._soundness = Soundness(self.db, self.first)
        self._began, self._now = time.monotonic(), datetime.now(UTC)
        self._recording: Recording | None = None
        self._varies = False
        """Whether the statements under that recording may give other values in another run."""
        self._rows: list[tuple[Step, Vetted]] = []
        self._digests: list[str] = []
        self._pins: list[Mapping[str, Any]] = []
        self._unpinned: list[str] = []
        self._notes: list[str] = []
        self._inexact: list[str] = []

    @cached_property
    def ddl(self) -> dict[int, Ddl]:
        """By its place in the script."""
        found = {}
        for at, step in enumerate(self.script.steps):
            if step.kind == "schema":
                with step.named_in_errors():
                    found[at] = Ddl.of(ddl_text(step))
        return found

    @property
    def seconds_left(self) -> float:
        return self._began + self.config.limits.schema_lock_seconds - time.monotonic()

    def run(self) -> Preview:
        """Its digest is not yet keyed."""
        for at, step in enumerate(self.script.steps):
            if ddl := self.ddl.get(at):
                self._end_rows()
                self._change(at, step, ddl)
            else:
                self._take(at, step)
        self._end_rows()
        self._end_recording()
        end_script(self.db, self.script, deletes=False)
        with time_limit(self.db, self._in_time()):
            fault = next(self._soundness.new_faults(self._catalog), None)
        if fault:
            raise NotPreviewable("linked", f"{fault.reason} Change or drop that too.")
        return self._preview()

    def _take(self, at: int, step: Step) -> None:
        with step.named_in_errors(), database_errors():
            vetted = vet_step(self.db, step, self._catalog)
            require_capturable(self.db, self._catalog, vetted.reach)
        self._note_reads(vetted, ())
        written = {table for _, table, _ in vetted.reach.writes}
        is_copy = all(self._is_being_rebuilt(it, at) for it in written)
        if step.is_taken_back or is_copy:
            self._end_rows()
            if written and not step.is_taken_back:
                self._require_small({name for name, _ in vetted.reach.reads})
            self._execute(step, vetted, is_reshaping=bool(written))
        else:
            self._end_recording()
            if not self.db.config(SWITCHES["foreign_keys"], -1):
                for table in written:
                    self._soundness.watch(self._catalog, table)
            self._rows.append((step, vetted))

    def _change(self, at: int, step: Step, ddl: Ddl) -> None:
        with step.named_in_errors(), database_errors():
            vetted, table = vet_ddl(self.db, ddl, self._catalog)
        self._note_reads(vetted, ddl.uses)
        if step.is_taken_back:
            self._execute(step, vetted, is_reshaping=True)
        elif table and self._stands_alone(at, ddl, table):
            self._alter(step, vetted, ddl, table)
        else:
            self._reshape(step, vetted, ddl, table)

    def _alter(self, step: Step, vetted: Vetted, ddl: Ddl, table: str) -> None:
        self._end_recording()
        before = self._catalog
        if ddl.adds_a_column and {"references", "default"} <= ddl.mentions:
            self._soundness.watch(before, table)
        self._execute(step, vetted, is_reshaping=True)
        self._soundness.follow(table, ddl.new_name or table)
        is_legacy = bool(self.db.config(SWITCHES["legacy_alter_table"], -1))
        made = alteration_of(ddl, table, before, self._settle(), is_legacy)
        self._add(made, varies=False)
        if self.approved is None:
            self._note_inexact(why_not_taken_back(made, before, self._catalog, self.config))

    def _reshape(self, step: Step, vetted: Vetted, ddl: Ddl, table: str | None) -> None:
        if self._recording is None:
            most = self.config.limits.items_per_action
            self._recording, self._varies = Recording(self.db, self._catalog, most), False
        recording, is_of_rows = self._recording, table in self._catalog.tables
        if table and is_of_rows and ddl.kind != "trigger" and not recording.has_made(table):
            self._require_small([table])
        if ddl.kind == "table":
            with time_limit(self.db, self._in_time()):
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
            time_limit(self.db, self._in_time()),
            database_errors(),
            switched(self.db, foreign_keys=False) if is_reshaping else nullcontext(),
            clock.held_at(self._now) as held,
        ):
            execute_step(self.db, self._catalog, step, vetted, self.results)
        self._varies |= held.was_read or "random" in vetted.text.lower()
        self._catalog = read_catalog(self.db, self._catalog)

    def _stands_alone(self, at: int, ddl: Ddl, table: str) -> bool:
        """Whether it is a rename or a new column, and no part of a rebuild."""
        if self._recording and self._recording.has_made(table):
            return False
        if ddl.new_name:
            later = self._later(at)
            is_replaced = any(it.makes(ascii_lower(table)) for it in later)
            return not (is_replaced and any(it.drops(ddl.new_name) for it in later))
        return ddl.renames_a_column or ddl.adds_a_column

    def _is_being_rebuilt(self, table: str, at: int) -> bool:
        """Rows that are copied into it are no change of their own."""
        it, name = self._recording, ascii_lower(table)
        if it is None or table not in self._catalog.tables or not it.has_made(table):
            return False
        later = (ddl for ddl in self._later(at) if ddl.name == name)
        return name in it.first.spelt or any(ddl.new_name or ddl.drops(name) for ddl in later)

    def _later(self, at: int) -> list[Ddl]:
        return [it for place, it in self.ddl.items() if place > at]

    def _end_recording(self) -> None:
        recording, self._recording = self._recording, None
        if recording is None:
            return
        with time_limit(self.db, self._in_time()):
            if (step := recording.step(self._settle())) is None:
                return
            may_draw = self._catalog.mentions_random or self.config.hints.extends_sqlite
            self._add(step, varies=self._varies or may_draw)
            if self.approved is None:
                self._require_small(new.name for old, new in step.pairs if old and new)
                self._note_inexact(why_inexact(self.db, step, self._catalog, recording))

    def _end_rows(self) -> None:
        rows, self._rows = self._rows, []
        if not rows:
            return
        part = VettedScript(replace(self.script, steps=[it for it, _ in rows]), rows)
        runner = StatementRunner(self.db, self._catalog, self._in_time(), part, self.results)
        if self.approved is None:
            preview = self._dry_run(runner)
            pins, self._unpinned = preview.pins, [*self._unpinned, *preview.unpinned]
        elif len(self._pins) < len(self.approved):
            pins = self.approved[len(self._pins)]
        else:
            raise StalePreview("The schema has changed, and this would now do something else.")
        mask = Mask.model_validate(pins["mask"])
        outcome = runner.run(datetime.now(UTC), partial(layout_for_undo, runner, mask, pins))
        self.results = outcome.results
        self._pins.append(pins)
        self._digests.append(runner.digest(self.operation, outcome, mask, self.salt))
        self.steps += [outcome.effect] if outcome.effect.counts else []

    def _dry_run(self, runner: StatementRunner) -> Preview:
        """Trying a reversal can meet a RAISE(ROLLBACK), which takes the earlier steps along."""
        self.db.execute("SAVEPOINT earlier_steps")
        try:
            preview = Previewer(runner, self.operation, self.salt).by_dry_runs()
            self.db.execute("RELEASE earlier_steps")
        except apsw.SQLError:
            raise NotPreviewable(
                "uncapturable",
                "A trigger's RAISE(ROLLBACK) ends the dry run. Propose the changes to the schema "
                "and those to the rows by themselves.",
            ) from None
        return preview

    def _settle(self) -> Catalog:
        successors.make_last(self.db, self._catalog)
        self._catalog = read_catalog(self.db, self._catalog)
        return self._catalog

    def _add(self, step: SchemaStep, *, varies: bool) -> None:
        self.steps.append(step)
        self._digests.append(fingerprint_of(step, varies))
        self._unpinned += unpinned_in(step) if varies else []
        self._notes += notes_on(step)

    def _note_inexact(self, why: str | None) -> None:
        self._inexact += [inexact_note(why)] if why else []

    def _note_reads(self, vetted: Vetted, mentioned: Iterable[str]) -> None:
        names = {*map(ascii_lower, vetted.tables_read(self._catalog)), *mentioned}
        known = (self.first.spelt.get(it, "") for it in names)
        self.reads |= {it for it in known if it and not it.startswith("sqlite_")}

    def _require_small(self, names: Iterable[str]) -> None:
        most, tables = self.config.limits.large_table_rows, self._catalog.tables
        large = {
            name: f"over {most:,}"
            for name in (() if self.may_be_slow else sorted(names))
            if name in tables
            if self.db.execute(f"SELECT 1 FROM {tables[name].sql_name} LIMIT 1 OFFSET {most}").get
        }
        if large:
            raise Untried.too_large(large)

    def _in_time(self) -> ResourceConfig:
        """With the time that is left to a dry run as the limit for a statement."""
        limits = self.config.limits
        if self.may_be_slow or self.seconds_left >= limits.statement_seconds:
            return self.config
        if self.seconds_left <= 0:
            raise Untried.too_long(limits)
        shorter = limits.model_copy(update={"statement_seconds": self.seconds_left})
        return replace(self.config, limits=shorter)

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
            {"changes_schema": True, "may_be_slow": self.may_be_slow, "rows": self._pins},
            "irreversible" if self._inexact else "exact",
            unpinned=list(dict.fromkeys(self._unpinned)),
            reads=sorted(self.reads),
            notes=[*self.script.notes, _LOCK, *self._notes, *self._inexact],
            schema_changes=net_changes(items),
        )
