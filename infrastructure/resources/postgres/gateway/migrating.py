"""A client's schema changes. The gateway carries them out itself, with the owner's rights.

Their locks are too strong to be kept while the transaction is judged. So it is always rolled back
first, and then stored step by step: the DDL is run again, and the rows are written as captured.
"""

import hashlib
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import count

import psycopg

from .....application.ports.resource import Approval, Keep, NotPreviewable, Preview
from .....application.ports.rewrite import Marker
from .....domain.effect import Batch, Effect
from .....domain.errors import StalePreview
from .....domain.facts import Facts
from .....domain.operation import Operation
from ....journal.packing import PackedEffect
from ...sql.migration.migrator import Untried
from ...sql.migration.steps import effect_of
from ..catalog.identity import layout_of
from ..catalog.model import Catalog
from ..database import Database
from ..migration import concurrently
from ..migration.facts import facts_of_migration
from ..migration.losses import position_of, positioning
from ..migration.migration import Done, DoneRows, Migration
from ..migration.objects import SchemaObject, Snapshot
from ..migration.owner import Owner
from ..migration.recording import Recording, fingerprint_of_step
from ..migration.steps import Step
from ..migration.writer import MigratingWriter, with_a_writer
from ..session.connection import Connection
from ..session.errors import is_passing, message_of, schema_changed
from ..statements.schema_changes import Ddl
from .committing import Asked, Committing, require_the_same_triggers
from .work import Work

_TRIES_WHILE_HOLDING_LOCKS = 5


def change(migration: Migration, ddl: Ddl) -> None:
    """It tries again for a busy table, but not for long once it has another locked."""
    deadline = time.monotonic() + migration.config.limits.lock_wait_seconds
    for tries in count(1):
        try:
            migration.change(ddl)
            break
        except psycopg.errors.LockNotAvailable:
            if time.monotonic() > deadline or (
                tries >= _TRIES_WHILE_HOLDING_LOCKS and migration.locks()
            ):
                raise
        except Untried as untried:
            raise NotPreviewable(
                "uncapturable",
                f"{untried.why}. A person must allow that first, so propose the SQL as a "
                "'transaction', with `safety-ledger propose` or over MCP or the API.",
            ) from None
        time.sleep(random.uniform(0.02, 0.1))
    migration.current_catalog()  # Later, the connection may be in the middle of a pipeline.


class SchemaTransaction(Committing):
    """One that changes the schema. It is rolled back as soon as it has its preview."""

    def __init__(
        self, database: Database, db: Connection, work: Work, preview: Preview, asked: Asked
    ) -> None:
        super().__init__(database, db, work, preview, asked)
        self.let_go()

    def begin(
        self, operation: Operation, salt: bytes, action_id: str, most: float
    ) -> AbstractContextManager[None]:
        return nullcontext()

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        texts = [it.command.text for it in self._work.writes if it.command.kind == "rows"]
        return facts_of_migration(self._database.resource, texts, self._preview.effect, now)

    def statement_of(self, operation: Operation) -> None:
        return None


class MigratedTransaction(SchemaTransaction):
    """One whose steps have run, and are repeated to store them."""

    def __init__(
        self, database: Database, db: Connection, work: Work, migration: Migration, asked: Asked
    ) -> None:
        self._done: Sequence[Done] = migration.done
        self._sequences = list(_own_sequences(migration))
        super().__init__(database, db, work, replace(migration.preview(), reads=()), asked)
        if self._preview.reversibility != "exact" and migration.met_other_ddl():
            raise schema_changed(database.config).refusal

    @cached_property
    def _fingerprint(self) -> bytes:
        return hashlib.sha256(ascii([self._shapes, self._preview.digest]).encode()).digest()

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        self._require_approved(approval)

        def write(rows: MigratingWriter) -> Marker:
            steps = [self._again(rows, it) for it in self._done]
            for sequence in self._sequences:
                _advance(rows.owner, sequence)
            receipt = keep(effect_of(steps))
            with self._noting_the_outcome():
                return rows.commit(receipt, approval.action_id)

        return with_a_writer(self._database, (), write, attempt)

    def _again(self, rows: MigratingWriter, done: Done) -> Step:
        if isinstance(done, DoneRows):
            require_the_same_triggers(done.step, rows.catalog, done.triggers)
            batches = (_in_these_tables(it, rows.catalog) for it in done.step.batches())
            effect, named = PackedEffect.of(batches), self._work.mentions.names
            return self._write_as_captured(rows, effect, named) if effect.counts else effect
        try:
            with rows.changing_the_schema():
                ddl, settings = done.recording.ddl, done.recording.settings
                step, _, _ = Recording(rows.owner, ddl, settings, Snapshot.of(rows.owner)).run()
        except psycopg.Error as error:
            if is_passing(error):
                raise
            raise StalePreview(f"The database has changed: {message_of(error)}.") from None
        if fingerprint_of_step(step) != done.fingerprint:
            raise StalePreview("The database has changed, and this would now do something else.")
        return step


class ConcurrentIndex(SchemaTransaction):
    """CREATE or DROP INDEX CONCURRENTLY, which nothing has run yet."""

    def __init__(
        self, database: Database, db: Connection, work: Work, migration: Migration, asked: Asked
    ) -> None:
        [self._ddl] = work.concurrent
        preview = concurrently.preview(migration.owner, migration.first.catalog, self._ddl)
        super().__init__(database, db, work, preview, asked)

    @cached_property
    def _fingerprint(self) -> bytes:
        return hashlib.sha256(ascii([self._ddl.text, self._preview.digest]).encode()).digest()

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        self._require_approved(approval)
        database, named = self._database, self._preview.pins["concurrently"]

        def build(db: Connection) -> Marker:
            catalog = database.catalogs.current(db, as_owner=True).catalog
            marking = attempt, keep, approval.action_id
            with self._noting_the_outcome():
                return concurrently.apply(db, database.config, catalog, self._ddl, named, marking)

        return database.as_owner(build)


def _own_sequences(migration: Migration) -> Iterator[SchemaObject]:
    """Those that it made or altered. Rows that are written as captured draw nothing from them."""
    last = migration.last_snapshot
    own = {
        new.id for old, new in migration.pairs if new and (not old or old.storage != new.storage)
    }
    for it in last.by_id.values() if last else ():
        if it.kind == "sequence" and it.id in own:
            yield replace(it, position=position_of(migration.owner, it))


def _advance(owner: Owner, sequence: SchemaObject) -> None:
    """To where the client left it. It never goes back over what others have drawn since."""
    sign = -1 if sequence.counts_down else 1
    positions = position_of(owner, sequence), sequence.position or ()
    owner.run(positioning(sequence, max(positions, key=lambda it: (sign * it[0], it[1]))))


def _in_these_tables(batch: Batch, catalog: Catalog) -> Batch:
    """What the DDL makes has other OIDs the second time."""
    table = catalog.tables.get(batch.collection)
    if table is None or list(table.stored) != list(batch.columns):
        raise StalePreview(f"While it waited, someone else changed the table {batch.collection}.")
    return replace(batch, layout={**batch.layout, **layout_of(catalog, table)})
