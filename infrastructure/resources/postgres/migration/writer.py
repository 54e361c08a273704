"""A writer that also reverses migrations: all of one's steps, or none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import TypeVar

from .....application.ports.rewrite import Rewrite, Rewritten
from .....domain.effect import ChangeCount
from ...sql.migration.steps import is_migration, reverse_steps, steps_of
from ...sql.undo.links import Links
from ..catalog.model import Catalog
from ..database import Database
from ..undo import writer
from ..undo.triggers import NeedsSwitches, Switches
from ..undo.writer import PostgresWriter
from .objects import Snapshot
from .owner import Owner
from .reversal import Reversal, note_successors
from .steps import SchemaStep

T = TypeVar("T")


def with_a_writer(
    database: Database,
    expected: Sequence[ChangeCount],
    work: Callable[["MigratingWriter"], T],
    attempt: str | None,
) -> T:
    """As `Resource.rewrite`, with the writer's own type."""
    catalogs, config = database.catalogs, database.config
    return database.as_owner(
        lambda db: writer.rewrite(db, catalogs, config, expected, work, attempt, MigratingWriter)
    )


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
            steps = [step for it in rewrite.reverses for step in steps_of(it, SchemaStep.read)]
            return reverse_steps(rewrite, steps, self._take_back, self._write_rows)

    def _take_back(self, step: SchemaStep) -> tuple[SchemaStep | None, str | None]:
        with self.changing_the_schema():
            reversal = Reversal(self.owner, step, Snapshot.of(self.owner), catalog=self._catalog)
            note_successors(self.owner, self._catalog, step, reversal.run())
        self.notes += [it for it in reversal.notes if it not in self.notes]
        return reversal.as_written(), reversal.doubt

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
