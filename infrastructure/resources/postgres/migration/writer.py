"""A writer that also reverses migrations: all of one's steps, or none."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import islice

from .....application.ports.resource import UndoConflict
from .....application.ports.rewrite import Rewrite, Rewritten, Written
from .....domain.action_events import UndoCheck
from .....domain.effect import Effect
from ...sql.undo.links import Links
from ..catalog.model import Catalog
from ..undo.triggers import NeedsSwitches, Switches
from ..undo.writer import PostgresWriter
from .objects import Snapshot
from .owner import Owner
from .reversal import Reversal, note_successors
from .steps import SchemaStep, Step, effect_of, inverse_of, is_migration, steps_of

_MOST_CONFLICTS = 1_000


class MigratingWriter(PostgresWriter):
    _has_migrated = False
    """The transaction cannot then start again with other switches, which name the new OIDs."""

    @property
    def owner(self) -> Owner:
        return Owner(self._db, self.config, self._catalog.settings)

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    @contextmanager
    def changing_the_schema(self) -> Iterator[None]:
        """The triggers' functions are their own in this block. Then the schema is read anew."""
        if self._switch_on:
            self._db.run(self._switch_on)
        self._switches, self._switch_on, self._has_migrated = Switches(), "", True
        yield
        self.schema = self._catalog = self.owner.catalog()
        self._links = Links(self._catalog)

    def _write(self, rewrite: Rewrite) -> Rewritten:
        with self._as_it_was_after_errors():
            if not any(is_migration(it.effect) for it in rewrite.reverses):
                return self._write_rows(rewrite)
            try:
                return self._reverse(rewrite)
            except UndoConflict as refusal:
                some = islice(refusal.conflicts, _MOST_CONFLICTS)
                raise UndoConflict([replace(it, choices=()) for it in some]) from None

    def _reverse(self, rewrite: Rewrite) -> Rewritten:
        steps = [step for it in rewrite.reverses for step in steps_of(it)]
        written: list[Step] = []
        checks: list[UndoCheck] = ["items"]
        is_exact, doubt = len(rewrite.reverses) == 1, None
        for step in reversed(steps):
            if isinstance(step, SchemaStep):
                reversal = self._take_back(step)
                written.append(real := reversal.as_written())
                is_exact &= list(real.pairs) == [(new, old) for old, new in step.pairs]
                doubt = doubt or reversal.doubt
            elif step.counts:
                rows = self._reverse_rows(step, rewrite)
                written.append(rows.effect or inverse_of(step))
                is_exact &= rows.effect is None
                checks, doubt = [*checks, *rows.checks], doubt or rows.unverified
        effect = None if is_exact else effect_of(written)
        return Rewritten(effect, tuple(dict.fromkeys(checks)), doubt)

    def _take_back(self, step: SchemaStep) -> Reversal:
        with self.changing_the_schema():
            reversal = Reversal(self.owner, step, Snapshot.of(self.owner))
            note_successors(self.owner, self._catalog, step, reversal.run())
        self.notes += [it for it in reversal.notes if it not in self.notes]
        return reversal

    def _reverse_rows(self, rows: Effect, rewrite: Rewrite) -> Rewritten:
        one = Rewrite([Written(rows)], rewrite.is_redo, known_conflicts=rewrite.known_conflicts)
        return self._write_rows(one)

    def _write_rows(self, rewrite: Rewrite) -> Rewritten:
        if not self._has_migrated:
            return super()._write(rewrite)
        while True:
            try:
                with self.savepoint():
                    return super()._write(rewrite)
            except NeedsSwitches:
                self._switch_anew()

    def _switch_anew(self) -> None:
        while True:
            try:
                with self.savepoint():
                    self._db.run(self._switch_on or "SELECT")
                    self._switch_on = self._switches.switch_off(self._db, self._catalog)
                break
            except NeedsSwitches:
                continue
        self.notes += [it for it in self._switches.notes(self._catalog) if it not in self.notes]

    @contextmanager
    def _as_it_was_after_errors(self) -> Iterator[None]:
        """The database is rolled back to a savepoint, and what is remembered of it must be too."""
        switches = deepcopy(self._switches) if self._has_migrated else self._switches
        earlier = self._catalog, self._links, switches, self._switch_on, self._has_migrated
        try:
            yield
        except BaseException:
            self._catalog, self._links, self._switches, self._switch_on, self._has_migrated = (
                earlier
            )
            self.schema = self._catalog
            raise
