"""Decides from its words whether a statement may be sent at all. The database judges the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from .....application.ports.resource import NotPreviewable
from .....domain.errors import InvalidOperation
from ...sql.dialect import POSTGRES, Token
from ...sql.operations import SEVERAL_STATEMENTS, Statement
from ...sql.statement_cache import LONGEST_REMEMBERED, remembered
from ..session.scripts import INTERNAL
from .mentions import Mentions, mentions_of
from .placeholders import numbered

READS = {"select", "with", "values", "table", "("}
WRITES = {"insert", "update", "delete", "merge"}
SCHEMA_CHANGES = {
    "alter", "analyse", "analyze", "cluster", "comment", "create", "drop", "grant", "import",
    "reassign", "refresh", "reindex", "revoke", "security", "truncate", "vacuum",
}  # fmt: skip
_OTHER_COMMANDS = {
    "abort", "begin", "call", "checkpoint", "close", "commit", "copy", "deallocate", "declare",
    "discard", "do", "end", "execute", "explain", "fetch", "listen", "load", "lock", "move",
    "notify", "prepare", "release", "reset", "rollback", "savepoint", "set", "show", "start",
    "unlisten",
}  # fmt: skip

Shape = tuple[object, ...]


@dataclass(frozen=True)
class Vetted:
    text: str
    """With its placeholders as $1, $2 and so on."""
    values: list[Any]
    mentions: Mentions
    gives_rows: bool
    shape: Shape | None
    """The same for statements that differ only in their values. None for a long one."""


@dataclass(frozen=True)
class _Words:
    tokens: Sequence[Token]
    mentions: Mentions
    gives_rows: bool
    shape: Shape | None


def vet_write(statement: Statement) -> Vetted:
    return with_values(statement, _words_of_write(statement.text))


@remembered
def _words_of_write(text: str) -> _Words:
    tokens = one_statement(text)
    if command := schema_change(tokens):
        raise NotPreviewable(
            "irreversible", f"{command} cannot be previewed row by row, and cannot be undone."
        )
    return words_of(text, tokens)


def one_statement(text: str) -> list[Token]:
    tokens = list(POSTGRES.tokens(text))
    inside = [at for at, token in enumerate(tokens) if token.keyword != ";"]
    if not inside:
        raise InvalidOperation("The statement is empty.")
    tokens = tokens[inside[0] : inside[-1] + 1]
    # A CREATE can hold semicolons of its own, and is refused in any case.
    if len(tokens) != len(inside) and tokens[0].keyword != "create":
        raise InvalidOperation(SEVERAL_STATEMENTS)
    return tokens


def schema_change(tokens: list[Token]) -> str | None:
    if tokens[0].keyword in SCHEMA_CHANGES:
        return tokens[0].value.upper()
    if tokens[0].keyword in READS and any(
        word.keyword == "into" and before.keyword not in ("insert", "merge", "as", ".")
        for before, word in pairwise(tokens)
    ):
        return "SELECT INTO, which creates a table,"
    return None


def words_of(text: str, tokens: list[Token]) -> _Words:
    verb = tokens[0].keyword
    if verb in _OTHER_COMMANDS:
        raise InvalidOperation(
            f"{verb.upper()} is not allowed here. Send a statement that works on rows."
        )
    if verb not in READS | WRITES:
        raise InvalidOperation(
            f"A statement cannot start with {tokens[0].value[:40]!r}. Start it with SELECT, "
            "INSERT, UPDATE, DELETE, MERGE or WITH."
        )
    mentions, shape = allowed_mentions(tokens), None
    if len(text) <= LONGEST_REMEMBERED:
        shape = tuple(t.kind if t.kind == "literal" else (t.kind, t.value) for t in tokens)
    return _Words(tokens, mentions, gives_rows(tokens), shape)


def allowed_mentions(tokens: Sequence[Token]) -> Mentions:
    if any(it.kind == "name" and it.text[0] != '"' for it in tokens):
        raise InvalidOperation('Write names with their own letters, and not as U&"…".')
    mentions = mentions_of(tokens)
    for schema in mentions.names.intersection(INTERNAL):
        raise InvalidOperation(f"'{schema}' is internal, and no statement may use it.")
    return mentions


def with_values(statement: Statement, words: _Words) -> Vetted:
    text, values = numbered(statement, words.tokens)
    mentions = words.mentions
    if strings := [value for value in values if isinstance(value, str)]:
        mentions = replace(mentions, calls=set(mentions.calls), strings=list(mentions.strings))
        for value in strings:
            mentions.note_string(value)
    return Vetted(text, values, mentions, words.gives_rows, words.shape)


def gives_rows(tokens: list[Token]) -> bool:
    writes = False
    for before, token in pairwise([tokens[0], *tokens]):
        if token.depth == 0 and token.keyword == "returning":
            return True
        writes |= (
            token.depth == 0
            and token.keyword in WRITES
            and (before is token or before.keyword == ")")
        )
    return not writes
