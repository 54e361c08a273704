"""An operation's verb, its table and the rows that it names."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

from .....domain.effect import Cell
from .....domain.errors import InvalidOperation
from .....domain.operation import Operation
from ..dialect import SQLITE, Dialect
from ..filters import is_constant, may_be_trivial
from ..keys import key_text
from ..operations import Sql, Statement
from ..outline import Outline, outline_of
from ..schema import Schema, Table, quote
from .links import Database


class StatementTarget:
    """For an operation that the resource has already accepted. It reads only what it must."""

    def __init__(self, db: Database, dialect: Dialect, operation: Operation) -> None:
        self.db, self.operation, self.dialect = db, operation, dialect
        self.outline: Outline | None = None
        self.verb = "DELETE" if operation.name == "delete" else "UPDATE"
        if operation.name == "sql":
            self.outline = outline_of(operation.typed(Sql).statement, dialect)
            self.verb = self.outline.verb
        elif operation.name == "transaction":
            self.verb = "TRANSACTION"

    def for_statement(self, text: str) -> "StatementTarget":
        """Another, on the same schema."""
        other = StatementTarget(self.db, self.dialect, Operation("sql", {"statement": text}))
        other.schema = self.schema
        return other

    @cached_property
    def schema(self) -> Schema[Table]:
        return self.db.schema()

    @cached_property
    def table(self) -> Table | None:
        """None for a view, and for a statement with no single table."""
        if self.verb == "TRANSACTION":
            return None
        if self.outline is None:
            return self.schema.table(self.operation.params["table"])
        name = self.outline.table_among(self.schema.tables)
        return None if name is None else self.schema.tables[name]

    def table_among(self, names: Collection[str]) -> str | None:
        """The table's name if it is one of these, found without the schema where that is sure."""
        if self.outline is None and self.operation.params["table"] in names:
            return str(self.operation.params["table"])
        if self.outline and (name := self.outline.table_among(names)):
            return name
        return self.table.name if self.table and self.table.name in names else None

    @property
    def keyed_table(self) -> Table | None:
        """The table, if its rows can be named. SQLite names a row with no key by its rowid."""
        return self.table if self.table and (self.table.key or self.dialect is SQLITE) else None

    @property
    def can_narrow(self) -> bool:
        is_plain = self.outline is None or self.outline.one_table
        return self.verb in ("UPDATE", "DELETE") and is_plain and self.keyed_table is not None

    def named_rows(self, table: Table, columns: Sequence[str], most: int) -> list[Sequence[Cell]]:
        """For a keyed operation or a DELETE."""
        params, quoted = self.operation.params, list(map(quote, columns))
        if self.outline:
            select = self.outline.selecting(quoted, most)
            return self.db.select(Statement(select, params.get("parameters")))
        condition = self.db.key_filter(table, params["ids"])
        select = f"SELECT {', '.join(quoted)} FROM {table.sql_name} WHERE {condition} LIMIT {most}"
        return self.db.select(Statement(select))

    def named_among(self, keys: Sequence[str]) -> list[str]:
        """These keys, less those of rows that only a cascade or a trigger reaches."""
        if self.outline is None:
            if set(keys) <= set(map(str, self.operation.params["ids"])):
                return list(keys)
        elif self.verb != "DELETE" or len(keys) < 2 or not self._can_cascade_to_itself():
            return list(keys)
        if self.table is None or not self.table.key:
            return list(keys)
        try:
            rows = self.named_rows(
                self.table, self.table.key, self.db.config.limits.items_per_action
            )
        except InvalidOperation:  # It cannot be put as a read, as when a CTE writes.
            return list(keys)
        named = set(map(key_text, rows))
        return [key for key in keys if key in named]

    @property
    def may_write_elsewhere(self) -> bool:
        """Whether it can write to a table that it does not name as its own."""
        if self.outline is None:
            return False
        is_view = bool(self.outline.path) and self.outline.path[-1] in self.schema.views
        return self.verb in ("DO", "CALL") or is_view or self.outline.has_writing_cte

    @property
    def may_be_unfiltered(self) -> bool:
        if self.outline is None or self.verb not in ("UPDATE", "DELETE", "MERGE"):
            return False
        return self.verb == "MERGE" or may_be_trivial(self.outline.condition)

    def is_unfiltered(self, name: str, hit: int) -> bool:
        """`hit` is how many of the table's rows it updates or deletes."""
        outline = self.outline
        if outline is None or self.verb in ("INSERT", "REPLACE"):
            return False
        if self.verb in ("UPDATE", "DELETE"):
            if outline.one_table and not outline.is_limited and is_constant(outline.condition):
                return hit > 0 or not outline.condition
            if not may_be_trivial(outline.condition):
                return False
        table = self.schema.tables.get(name)
        if table is None or hit == 0:
            return False
        # Counting is second best: rows that already held the new value are not in the effect.
        if table is self.table and (unmatched := outline.selecting_unmatched()):
            with suppress(InvalidOperation):
                return not self.db.select(Statement(unmatched))
        return self.count_rows(table, hit + 1) <= hit

    def count_rows(self, table: Table, most: int) -> int:
        rows = f"SELECT 1 FROM {table.sql_name} LIMIT {most}"
        [(count,)] = self.db.select(Statement(f"SELECT count(*) FROM ({rows}) AS counted"))
        return int(count or 0)

    def _can_cascade_to_itself(self) -> bool:
        reached: set[str] = set()
        waiting = [self.table.name] if self.table else []
        while waiting:
            links = self.schema.referring_to(waiting.pop())
            children = {link.child for link in links if link.on_delete == "CASCADE"} - reached
            reached |= children
            waiting += children
        return self.table is not None and self.table.name in reached
