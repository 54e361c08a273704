"""What stands in for a database, to preview and execute an operation that changes its schema."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Self

from .....application.ports.resource import Approval, Keep, NewPreview, Preview
from .....application.ports.rewrite import Marker
from .....application.settings import Limits
from .....domain.effect import Effect
from .....domain.errors import InvalidOperation, StalePreview
from .....domain.facts import Facts
from .....domain.operation import Operation
from .....domain.schema_change import SchemaChange
from ..dialect import Dialect
from ..operations import Sql, Statement, Transaction
from ..schema import quote
from ..transactions.commands import SCHEMA_VERBS, script_of
from ..transactions.returning import require_earlier_references
from ..transactions.script import Script, Step
from ..transactions.splitting import words_in

_ONE_DROP = re.compile(
    r"(?:drop table (?:if exists )?(?P<table>\S+(?: \. \S+)?)"
    r"|alter table (?P<of>\S+(?: \. \S+)?) drop (?:column )?(?:if exists )?(?P<column>\S+))"
    r"(?: cascade| restrict)?(?: ;)?"
)


class Untried(Exception):
    """A dry run would keep a table from the application, so a person must allow it."""

    def __init__(self, why: str, places: Sequence[str] = ()) -> None:
        super().__init__(why)
        self.why, self.places = why, places

    @classmethod
    def too_large(cls, sizes: Mapping[str, str]) -> Self:
        """`sizes` has each table's rows, in words."""
        named = ", ".join(f"{name} ({size} rows)" for name, size in sizes.items())
        why = f"It would read, rewrite or drop all of {named}, and keep the application waiting"
        return cls(f"{why} meanwhile", list(sizes))

    @classmethod
    def too_long(cls, limits: Limits) -> Self:
        seconds = limits.schema_lock_seconds
        return cls(f"Its dry run would keep tables locked for more than {seconds:g} seconds")

    @property
    def words(self) -> str:
        return (
            f"{self.why}. So it has not been tried. Approving this allows a dry run, whose preview "
            "needs a decision"
        )


def untried_preview(effect: Effect, changes: Sequence[SchemaChange]) -> Preview:
    """Approving it changes nothing, so it need not be complete."""
    pins = {"changes_schema": True, "untried": True, "may_be_slow": True}
    return Preview(effect, "untried", pins, "irreversible", schema_changes=changes)


def inexact_note(why: str) -> str:
    return f"Undo was rehearsed, and failed. {why}"


def keyed(preview: Preview, salt: bytes, *more: object) -> Preview:
    whole = json.dumps([preview.digest, *more], sort_keys=True).encode()
    return replace(preview, digest=hashlib.blake2b(whole, key=salt, digest_size=32).hexdigest())


def migration_in(operation: Operation, dialect: Dialect, limits: Limits) -> Script | None:
    """The operation's script, if that has DDL."""
    script = None
    if operation.name == "transaction":
        script = script_of(operation.typed(Transaction), dialect, limits, may_change_schema=True)
        require_earlier_references(script)
    elif operation.name == "sql":
        sql = operation.typed(Sql)
        text = sql.statement.removeprefix("\ufeff")
        if any(it.keyword in SCHEMA_VERBS for it in islice(dialect.tokens(text), 1)):
            script = Script([Step(Statement(text, sql.parameters), "schema")])
    return script if script and any(it.kind == "schema" for it in script.steps) else None


def ddl_text(step: Step) -> str:
    if step.statement.parameters:
        raise InvalidOperation("DDL takes no parameters. Write the values in it.")
    return step.statement.text


class Migrator(ABC):
    def __init__(self, script: Script, dialect: Dialect) -> None:
        self.script, self._dialect = script, dialect

    @abstractmethod
    def preview(self, operation: Operation, salt: bytes, *, may_be_slow: bool = False) -> Preview:
        """Its pins have `may_be_slow`."""

    @abstractmethod
    def execute(
        self, operation: Operation, approval: Approval, attempt: str, keep: Keep
    ) -> Marker | None:
        """As `Resource.apply`, but it returns None for another digest."""

    @abstractmethod
    def facts(self, texts: Sequence[str], effect: Effect, now: datetime) -> Facts:
        """`texts` are the statements on rows."""

    def begin(
        self, operation: Operation, salt: bytes, action_id: str, most: float
    ) -> AbstractContextManager[None]:
        """Its locks are too strong to be kept while it is judged."""
        return nullcontext()

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        pins = approval.pins
        if not pins.get("untried") and (marker := self.execute(operation, approval, attempt, keep)):
            return marker
        if pins["may_be_slow"]:
            raise NewPreview(self.preview(operation, approval.salt, may_be_slow=True))
        raise StalePreview("The database has changed, and this would now do something else.")

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        if effect is None:
            return Facts(noun="schema objects")
        texts = [it.statement.text for it in self.script.steps if it.kind == "rows"]
        facts = self.facts(texts, effect, now)
        can_rename = facts.schema and (facts.schema.losses or facts.schema.untried)
        return replace(facts, gentler="rename") if can_rename and self.as_a_rename() else facts

    def statement_of(self, operation: Operation) -> None:
        return None

    def as_a_rename(self) -> Operation | None:
        """For a script that only drops one table or column."""
        first, *others = (it for it in self.script.steps if it.kind != "skipped")
        tokens = list(self._dialect.tokens(first.statement.text))
        found = _ONE_DROP.fullmatch(words := words_in(tokens))
        if found is None or others:
            return None

        def written(group: str) -> tuple[str, str]:
            start, end = (words[:at].count(" ") for at in found.span(group))
            name = f"{tokens[end].value[:55]}_to_drop"
            return "".join(it.text for it in tokens[start : end + 1]), quote(name)

        if found["table"]:
            statement = "ALTER TABLE {} RENAME TO {}".format(*written("table"))
        else:
            statement = "ALTER TABLE {} RENAME {} TO {}".format(
                written("of")[0], *written("column")
            )
        return Operation("sql", {"statement": statement})

    @property
    def ddl_as_written(self) -> str:
        return "; ".join(it.statement.text for it in self.script.steps if it.kind == "schema")
