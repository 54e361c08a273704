"""Previews and executes an operation that changes the schema. It stands in for the resource."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime

import apsw

from .....application.ports.resource import (
    Approval,
    Keep,
    Preview,
    StatementFailed,
)
from .....application.ports.rewrite import Marker
from .....domain.effect import Effect
from .....domain.errors import InvalidOperation, TooLarge
from .....domain.facts import Facts
from .....domain.operation import Operation
from ...sql.dialect import SQLITE, ascii_lower
from ...sql.migration.migrator import Migrator, Untried, keyed, untried_preview
from ...sql.migration.steps import effect_of
from ...sql.resource import RelationalResource
from ...sql.transactions.script import Script
from .. import markers
from ..connection import commit, keep_pages_in_memory
from ..runner import not_utf8
from .facts import facts_of_migration
from .migration import Migration
from .objects import Item, Items, net_changes
from .steps import SchemaStep

Writing = Callable[[], AbstractContextManager[apsw.Connection]]


class SqliteMigrator(Migrator):
    def __init__(self, resource: RelationalResource, writing: Writing, script: Script) -> None:
        super().__init__(script, SQLITE)
        self._resource, self._writing = resource, writing

    def preview(self, operation: Operation, salt: bytes, *, may_be_slow: bool = False) -> Preview:
        config = self._resource.config
        with self._writing() as db:
            migration = Migration(db, config, self.script, operation, salt, may_be_slow)
            try:
                made = _run(migration)
            except Untried as untried:
                made = self._untried(untried, migration)
            except TooLarge:
                if may_be_slow or migration.pace.seconds_left > 0:
                    raise
                made = self._untried(Untried.too_long(config.limits), migration)
        return keyed(made, salt, operation.name, operation.params)

    def execute(
        self, operation: Operation, approval: Approval, attempt: str, keep: Keep
    ) -> Marker | None:
        config, salt = self._resource.config, approval.salt
        with self._writing() as db:
            markers.require_unused(db, attempt)
            markers.require_not_executed(db, approval.action_id)
            migration = Migration(
                db, config, self.script, operation, salt, True, approval.pins["rows"]
            )
            made = _run(migration)
            if keyed(made, salt, operation.name, operation.params).digest != approval.digest:
                return None
            approval.on_returned(migration.results.returned(made.reads))
            marker = markers.write(db, attempt, keep(made.effect), approval.action_id)
            commit(db)
        return marker

    def facts(self, texts: Sequence[str], effect: Effect, now: datetime) -> Facts:
        return facts_of_migration(self._resource, texts, effect, now)

    def _untried(self, untried: Untried, migration: Migration) -> Preview:
        statements, known = migration.outline.ddl.values(), migration.first.spelt
        named = {known[name] for it in statements for name in it.mentions if name in known}
        items: list[Items] = []
        for table in untried.places or sorted(named) or ["*"]:
            name, it = ascii_lower(table), Item("table", table, table, "")
            is_gone = any(d.drops(name) for d in statements) and not any(
                d.makes(name) for d in statements
            )
            items.append((it, None if is_gone else it._replace(definition=self.ddl_as_written)))
        step = SchemaStep(items=items, untried=untried.words)
        return untried_preview(effect_of([step]), net_changes(items))


def _run(migration: Migration) -> Preview:
    keep_pages_in_memory(migration.db)
    try:
        return migration.run()
    except UnicodeDecodeError:
        raise not_utf8() from None
    except InvalidOperation as error:
        raise StatementFailed(error.detail, migration.reads) from None
