"""A writer that also reverses migrations: all of one's steps, or none."""

from dataclasses import replace
from functools import partial
from itertools import islice

from .....application.ports.resource import UndoConflict
from .....application.ports.rewrite import Rewrite, Rewritten
from ...sql.migration.steps import is_migration, reverse_steps, steps_of
from ...sql.undo.links import Links
from ..undo.writer import SqliteWriter
from .refill import MOST_LISTED
from .reversal import Reversal
from .soundness import Soundness
from .steps import Alteration, Reshaping, SchemaStep, read_step


class MigratingWriter(SqliteWriter):
    def _write(self, rewrite: Rewrite) -> Rewritten:
        if not any(is_migration(it.effect) for it in rewrite.reverses):
            return super()._write(rewrite)
        steps = [step for it in rewrite.reverses for step in steps_of(it, read_step)]
        allowed = [it for step in steps if isinstance(step, SchemaStep) for it in step.faults]
        earlier, soundness = (self._catalog, self._links), Soundness(self._db, self._catalog)
        try:
            take_back = partial(self._take_back, soundness)
            written = reverse_steps(rewrite, steps, take_back, partial(self._write_rows, soundness))
            if found := list(islice(soundness.new_faults(self._catalog, allowed), MOST_LISTED)):
                raise UndoConflict(found)
        except BaseException:  # The database is rolled back to a savepoint.
            self._catalog, self._links = earlier
            self.schema = self._catalog
            raise
        return written

    def _write_rows(self, soundness: Soundness, rewrite: Rewrite) -> Rewritten:
        tables = {count.collection for it in rewrite.reverses for count in it.effect.counts}
        with soundness.excusing(self._catalog, tables):
            return super()._write(rewrite)

    def _take_back(
        self, soundness: Soundness, step: SchemaStep
    ) -> tuple[SchemaStep | None, str | None]:
        for pair in step.pairs if isinstance(step, Reshaping) else ():
            for table in (it.name for it in pair if it and it.kind == "table"):
                soundness.watch(self._catalog, table)
        reversal = Reversal(self._db, self._catalog)
        reversal.run(step)
        if isinstance(step, Alteration):
            was, left = (it.name for it in step.tables)
            soundness.follow(left, was)
            soundness.follow_keys(self._catalog, reversal.catalog, left, was)
        self.schema = self._catalog = reversal.catalog
        self._links = Links(self._catalog)
        self.notes += [it for it in reversal.notes if it not in self.notes]
        return self._as_written(step), reversal.doubt

    def _as_written(self, step: SchemaStep) -> SchemaStep | None:
        """A redo adds its column behind any that have come since, and the next undo must know."""
        if not isinstance(step, Alteration) or step.items[0][1]:
            return None
        earlier = step.tables[0]
        columns = list(self._catalog.table(earlier.name).stored)
        if columns == list(earlier.columns):
            return None
        return replace(step, tables=(replace(earlier, columns=columns), step.tables[1])).inverse()
