"""Reads a DDL statement, and decides whether it may run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import apsw

from .....application.ports.resource import NotPreviewable
from .....domain.effect import SCHEMA
from .....domain.errors import InvalidOperation
from ...sql.dialect import SQLITE, Token, ascii_lower
from ...sql.operations import SEVERAL_STATEMENTS, Statement
from ...sql.transactions.splitting import is_within_a_trigger
from ..catalog import Catalog
from ..connection import compile_with
from ..statements import Reach, Vetted, vet

_KINDS = ("table", "index", "view", "trigger")
_TESTS = ("check", "as", "set")
"""With these, whether an ALTER TABLE succeeds tells something of the rows."""
_BUILT_IN = ("pragma_", "json_each")
"""The ledger reads these, and a table or a view of the same name would answer in their place."""
_ON_A_TABLE = {
    apsw.SQLITE_ALTER_TABLE, apsw.SQLITE_CREATE_INDEX, apsw.SQLITE_DROP_INDEX,
    apsw.SQLITE_CREATE_TRIGGER, apsw.SQLITE_DROP_TRIGGER,
}  # fmt: skip
_MAY_BE_TEMPORARY = (apsw.SQLITE_ALTER_TABLE, apsw.SQLITE_INSERT, apsw.SQLITE_DROP_TEMP_TABLE)
"""Making any object shows as an insert into its database's schema table."""


@dataclass(frozen=True)
class Ddl:
    """Its names are in lower case."""

    text: str
    tokens: Sequence[Token]
    verb: str
    kind: str
    name: str
    rest: Sequence[Token]
    """What follows the object's name."""

    @classmethod
    def of(cls, text: str) -> "Ddl":
        tokens = _one_statement(text)
        text, words = text[tokens[0].start : tokens[-1].end], [it.keyword for it in tokens]
        if words[0] == "pragma":
            return cls(text, tokens, "pragma", "setting", "user_version", ())
        if words[0] not in ("create", "alter", "drop"):
            advice = {"truncate": "Use DELETE.", "comment": "Write one in the table's definition."}
            if words[0] in advice:
                raise InvalidOperation(f"SQLite has no {words[0].upper()}. {advice[words[0]]}")
            raise NotPreviewable("irreversible", f"{words[0].upper()} cannot be undone.")
        if words[1:2] == ["virtual"]:
            raise _virtual()
        at = next((at for at, word in enumerate(words[:3]) if word in _KINDS), len(words) - 1)
        rest = tokens[at + 1 :]
        if words[at + 1 : at + 2] == ["if"] and "exists" in words[at + 2 : at + 4]:
            rest = tokens[words.index("exists") + 1 :]
        if len(rest) > 2 and rest[1].text == ".":
            rest = rest[2:]
        return cls(text, tokens, words[0], words[at], name_in(rest[0]) if rest else "", rest[1:])

    @cached_property
    def mentions(self) -> set[str]:
        """SQLite also takes a string where it expects a name."""
        strings = (text for it in self.tokens if it.kind == "literal" for text in it.strings())
        return {*map(ascii_lower, strings), *(it.value for it in self.tokens)}

    @property
    def uses(self) -> set[str]:
        """The tables that it may need to read. A trigger or a view passes on whatever it names."""
        if self.verb == "create" and self.kind in ("view", "trigger"):
            return self.mentions
        referred = (it for word, it in pairwise(self.tokens) if word.keyword == "references")
        tests_rows = self.verb == "alter" and any(it.keyword in _TESTS for it in self.rest)
        return {*map(name_in, referred), *([self.name] if self.new_name or tests_rows else [])}

    @property
    def new_name(self) -> str | None:
        """For a table that it renames."""
        renames = self._alters("rename") and self.rest[1:] and self.rest[1].keyword == "to"
        return name_in(self.rest[-1]) if renames else None

    @property
    def renames_a_column(self) -> bool:
        return self._alters("rename") and self.new_name is None

    @property
    def adds_a_column(self) -> bool:
        return self._alters("add") and not any(
            it.keyword in ("constraint", "check") for it in self.rest[1:2]
        )

    def makes(self, table: str) -> bool:
        return (self.verb, self.kind, self.name) == ("create", "table", table) or (
            self.new_name == table
        )

    def drops(self, table: str) -> bool:
        return (self.verb, self.kind, self.name) == ("drop", "table", table)

    def _alters(self, action: str) -> bool:
        return self.verb == "alter" and bool(self.rest) and self.rest[0].keyword == action


def name_in(token: Token) -> str:
    return ascii_lower("".join(token.strings())) if token.kind == "literal" else token.value


def vet_ddl(db: apsw.Connection, ddl: Ddl, catalog: Catalog) -> tuple[Vetted, str | None]:
    """Also gives the table that it is on, as the compiler names it, if that is there already."""
    if ddl.verb == "pragma":  # It would take effect as it is compiled.
        return Vetted(ddl.text, (), Reach()), None
    if any(name.startswith("_safety_ledger") or name == SCHEMA for name in ddl.mentions):
        raise NotPreviewable(
            "irreversible", f"Names that begin with _safety_ledger, and {SCHEMA}, are the ledger's."
        )
    made = ddl.new_name or (ddl.name if ddl.verb == "create" else "")
    if ddl.kind in ("table", "view") and made.startswith(_BUILT_IN):
        raise InvalidOperation(f"The name '{made}' could hide one of SQLite's own. Choose another.")
    if ddl.verb == "alter":  # It holds no query, but SQLite checks old rows with an internal one.
        vetted = Vetted(ddl.text, (), Reach())
    else:
        vetted = vet(db, "", ddl.text, False, Statement(ddl.text), catalog)
    tables: list[str] = []

    def note(action: int, first: Any, second: Any, database: Any, _: Any) -> int:
        is_temporary = (first if action == apsw.SQLITE_ALTER_TABLE else database) == "temp"
        if is_temporary and action in _MAY_BE_TEMPORARY:
            tables.append("")
        elif action in _ON_A_TABLE:
            tables.append(second)
        elif action in (apsw.SQLITE_DROP_TABLE, apsw.SQLITE_DROP_VTABLE):
            tables.append(first)
        return apsw.SQLITE_OK

    compile_with(db, note, ddl.text)
    if "" in tables:
        raise InvalidOperation(
            "The only temporary objects that a transaction can have are tables and their indexes. "
            "Make those with CREATE TEMP TABLE, and do not rename them."
        )
    table = next((catalog.spelt.get(ascii_lower(it)) for it in tables), None)
    if catalog.kinds.get(table or "") in ("virtual", "shadow"):
        raise _virtual()
    if table and table not in catalog.tables and catalog.kinds[table] != "view":
        raise InvalidOperation(f"'{table}' is internal, and no statement may use it.")
    return vetted, table


def _one_statement(text: str) -> list[Token]:
    tokens: list[Token] = []
    rest = SQLITE.tokens(text)
    for token in rest:
        if token.text == ";" and not is_within_a_trigger(tokens):
            break
        tokens.append(token)
    if any(it.text != ";" for it in rest):
        raise InvalidOperation(SEVERAL_STATEMENTS)
    return tokens


def _virtual() -> NotPreviewable:
    return NotPreviewable(
        "uncapturable", "A virtual table's contents cannot be captured, so a person must change it."
    )
