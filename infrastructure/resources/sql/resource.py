"""The part of the resource port that is the same for every SQL database."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from ....application.ports.resource import InScope, Link, Resource, ResourceConfig
from ....application.ports.rewrite import Commit
from ....domain.effect import Cell, Effect
from ....domain.errors import InvalidOperation, TooLarge
from ....domain.facts import Facts, Hints
from ....domain.operation import Operation
from .dialect import Dialect
from .facts.archiving import archive_column, holds_a_time, missing_column_advice
from .facts.dates import activity_column
from .facts.inspection import facts_of_effect, facts_without_effect
from .facts.net_effect import facts_of_transaction
from .facts.statement_target import StatementTarget
from .keys import key_text
from .migration.migrator import Migrator
from .operations import OPERATIONS, Archive, Delete, Read, Rows, Sql, Statement, Transaction, Update
from .schema import Column, Schema, Table, quote
from .statement_cache import remembered
from .transactions.commands import script_of
from .transactions.returning import require_earlier_references
from .transactions.script import Script
from .transactions.splitting import statements_of
from .undo import history

_LONGEST_NORMALISED = 100_000


class CannotHold(Exception):
    """A run should not keep its locks while it is judged: it has too many, or someone waits."""


class RelationalResource(Resource):
    DIALECT: ClassVar[Dialect]
    atomic = True

    def __init__(self, config: ResourceConfig) -> None:
        self.config = config
        self.previewed_in = WeakKeyDictionary[Effect, Schema[Table]]()
        """The schema that each dry run saw, which `inspect` then need not ask for again."""

    @abstractmethod
    def schema(self) -> Schema[Table]:
        """The tables as they are now."""

    @abstractmethod
    def select(self, statement: Statement) -> list[Sequence[Cell]]:
        """Run a read, in the same cells as images have. The limit is that of an action's items."""

    @abstractmethod
    def literal(self, value: Any) -> str:
        """A JSON value as SQL."""

    @abstractmethod
    def key_filter(self, table: Table, ids: Sequence[Any]) -> str:
        """A condition that holds for exactly the rows with these keys."""

    @abstractmethod
    def current_time(self, column: Column) -> str:
        """SQL for the present moment, in a form that this column holds."""

    @abstractmethod
    def migrator_for(self, operation: Operation) -> Migrator | None: ...

    @abstractmethod
    def markers_of(self, commits: Sequence[Commit]) -> Sequence[Sequence[Any]]:
        """As `history` reads them."""

    def standing(self, commits: Sequence[Commit]) -> set[str]:
        return history.standing(commits, self.markers_of(commits))

    def lost_redos(self, commits: Sequence[Commit]) -> set[str]:
        return history.lost_redos(commits, self.markers_of(commits))

    def transaction_in(self, operation: Operation) -> Script | None:
        """None for any other operation, whose statement needs the schema."""
        if operation.name != "transaction":
            return None
        script = script_of(operation.typed(Transaction), self.DIALECT, self.config.limits)
        require_earlier_references(script)
        return script

    def statement_of(self, operation: Operation) -> str:
        params = operation.params
        texts = self._texts_of(operation)
        named = [operation.name, params.get("table"), sorted(params.get("set", ()))]
        whole = json.dumps([named, [_without_layout(it, self.DIALECT) for it in texts]])
        return hashlib.sha256(whole.encode()).hexdigest()

    def statement_for(self, operation: Operation, schema: Schema[Table]) -> Statement:
        if operation.name == "sql":
            sql = operation.typed(Sql)
            return Statement(sql.statement.removeprefix("\ufeff"), sql.parameters)
        if operation.name == "delete":
            table, where = self._rows(operation.typed(Delete), schema)
            return Statement(f"DELETE FROM {table.sql_name} WHERE {where}")
        if operation.name == "update":
            update = operation.typed(Update)
            table, where = self._rows(update, schema)
            values = ", ".join(
                f"{quote(table.column(name).name)} = {self.literal(value)}"
                for name, value in update.set.items()
            )
            return Statement(f"UPDATE {table.sql_name} SET {values} WHERE {where}")
        if operation.name == "archive":
            return self._archive(*self._rows(operation.typed(Archive), schema))
        raise InvalidOperation(
            f"A database has no operation '{operation.name}'. Use one of {', '.join(OPERATIONS)}."
        )

    def links(self, collections: Collection[str]) -> Sequence[Link]:
        tables = self.schema().tables
        return [
            Link(it.child, it.columns, it.parent, key_text)
            for name in tables.keys() & collections
            for it in tables[name].foreign_keys
            if it.parent in tables and it.parent_columns == tables[it.parent].key
        ]

    def describe(self, in_scope: InScope) -> dict[str, Any]:
        return {
            "dialect": self.DIALECT.name,
            "operations": {name: shape.model_json_schema() for name, shape in OPERATIONS.items()},
            "query": Read.model_json_schema(),
            "collections": [
                _described(table, in_scope, self.config.hints)
                for table in self.schema().tables.values()
                if in_scope(table.name)
            ],
        }

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        target = StatementTarget(self, self.DIALECT, operation)
        if effect is None:
            return facts_without_effect(target, now)
        if schema := self.previewed_in.get(effect):
            target.schema = schema
        if operation.name == "transaction":
            return facts_of_transaction(target, self._texts_of(operation), effect, now)
        return facts_of_effect(target, effect, now)

    def narrow(self, operation: Operation, keys: Sequence[str]) -> Operation:
        target = StatementTarget(self, self.DIALECT, operation)
        if not target.can_narrow or target.table is None:
            raise InvalidOperation(
                "Rows can only be left out of a keyed operation, or of an UPDATE or DELETE on one "
                "table with a primary key. Edit its parameters."
            )
        # A key that the operation never named must not widen it.
        kept = list(keys) if target.outline else target.named_among(keys)
        if not kept:
            raise InvalidOperation("That leaves no rows. Reject the action instead.")
        if target.outline is None:
            return Operation(operation.name, {**operation.params, "ids": kept})
        statement = target.outline.narrowed(self.key_filter(target.table, kept))
        return Operation(operation.name, {**operation.params, "statement": statement})

    def soften(self, operation: Operation, keys: Sequence[str], now: datetime) -> Operation:
        if (migrator := self.migrator_for(operation)) and (rename := migrator.as_a_rename()):
            return rename
        target = StatementTarget(self, self.DIALECT, operation)
        if (
            target.verb == "TRUNCATE"
            and target.table
            and target.outline
            and target.outline.one_table
        ):
            return Operation("sql", {"statement": f"DELETE FROM {target.outline.table_as_written}"})
        if target.verb != "DELETE" or target.keyed_table is None:
            return super().soften(operation, keys, now)
        if not keys:
            raise InvalidOperation("No rows match any more. Reject the action instead.")
        return Operation("archive", {"table": target.keyed_table.name, "ids": list(keys)})

    def _texts_of(self, operation: Operation) -> list[str]:
        """Each statement that the proposer wrote."""
        if operation.name != "transaction":
            return [operation.params["statement"]] if operation.name == "sql" else []
        written = statements_of(operation.typed(Transaction), self.DIALECT, self.config.limits)
        return [it.statement.text for it in written]

    def _rows(self, rows: Rows, schema: Schema[Table]) -> tuple[Table, str]:
        if len(rows.ids) > self.config.limits.items_per_action:
            raise too_many_rows(self.config)
        table = schema.table(rows.table)
        return table, self.key_filter(table, rows.ids)

    def _archive(self, table: Table, where: str) -> Statement:
        column = archive_column(table, self.config.hints)
        if column is None:
            raise InvalidOperation(missing_column_advice(self.config.name, table))
        name = quote(column.name)
        if holds_a_time(column):
            # A row that is already archived keeps its date.
            value, where = self.current_time(column), f"({where}) AND {name} IS NULL"
        else:
            value = "TRUE" if "bool" in column.type.casefold() else "1"
        return Statement(f"UPDATE {table.sql_name} SET {name} = {value} WHERE {where}")


@remembered
def _without_layout(text: str, dialect: Dialect) -> str:
    """Spacing, comments and the case of keywords make no other statement. Its literals do."""
    if len(text) > _LONGEST_NORMALISED:
        return text
    words = (it.value if it.kind == "word" else it.text for it in dialect.tokens(text))
    return " ".join(words).removesuffix(" ;")


def too_many_rows(config: ResourceConfig) -> TooLarge:
    return TooLarge(
        f"This changes more than {config.limits.items_per_action:,} rows. Split it into several "
        "actions, or raise limits.items_per_action in the settings."
    )


def too_slow(config: ResourceConfig) -> TooLarge:
    return TooLarge(
        f"The SQL ran for more than {config.limits.statement_seconds:g} seconds. Narrow it, "
        "or raise limits.statement_seconds in the settings."
    )


def _described(table: Table, in_scope: InScope, hints: Hints) -> dict[str, Any]:
    return {
        "name": table.name,
        "sql_name": table.sql_name,
        "key": list(table.key),
        "activity_column": activity_column(table, hints),
        "columns": [
            {"name": c.name, "type": c.type, "nullable": c.nullable, "generated": c.generated}
            for c in table.columns
        ],
        "references": [
            {
                "columns": list(key.columns),
                "table": key.parent,
                "parent_columns": list(key.parent_columns),
                "on_delete": key.on_delete,
            }
            for key in table.foreign_keys
            if in_scope(key.parent)
        ],
    }
