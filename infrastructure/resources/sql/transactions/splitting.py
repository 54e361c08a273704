"""Cuts a transaction into its statements, and gives each the name that errors use."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from .....application.settings import Limits
from .....domain.errors import InvalidOperation, TooLarge
from ..dialect import SQLITE, Dialect, Token
from ..operations import Statement, Transaction

_QUOTED_CHARACTERS = 60
_SQLITE_TRIGGER = re.compile(r"create (?:temp(?:orary)? )?trigger\b")
_ONLY_FOR_THE_CLIENT = (
    r"\set on_error_stop", r"\timing", r"\echo", r"\pset", ".bail", ".headers", ".mode", ".print",
)  # fmt: skip


@dataclass(frozen=True)
class Written:
    """One statement, as its author wrote it."""

    statement: Statement
    tokens: list[Token]
    label: str


def statements_of(transaction: Transaction, dialect: Dialect, limits: Limits) -> list[Written]:
    most = limits.statements_per_action
    found = (
        _listed(transaction, dialect)
        if transaction.script is None
        else _scripted(transaction.script.removeprefix("\ufeff"), dialect)
    )
    taken = list(islice(found, most + 3))
    frame = sum(it[0].keyword in ("begin", "start", "commit", "end") for _, it, _ in taken)
    if len(taken) - min(frame, 2) > most:
        raise TooLarge(
            f"A transaction can have at most {most:,} statements. Split it, or raise "
            "limits.statements_per_action in the settings."
        )
    return [
        Written(statement, tokens, f"Statement {n:,} ({place}: {_start_of(statement)})")
        for n, (statement, tokens, place) in enumerate(taken, 1)
    ]


def words_in(tokens: Sequence[Token]) -> str:
    """A command's first words in lower case, with no spaces within a quoted name or a string."""
    return " ".join("".join(token.value.split()).lower() or '""' for token in tokens[:40])


def is_within_a_body(tokens: Sequence[Token]) -> bool:
    """Whether a statement so far has opened a function's BEGIN ATOMIC, and not yet ended it."""
    words = [it.keyword for it in tokens] if tokens[0].keyword == "create" else []
    opens = ("begin", "atomic") in pairwise(words)
    return opens and words.count("end") <= words.count("case")


def is_within_a_trigger(tokens: Sequence[Token]) -> bool:
    """In SQLite, whose triggers hold statements, up to an END that follows a semicolon."""
    is_trigger = _SQLITE_TRIGGER.match(words_in(tokens[:3]))
    return bool(is_trigger) and [it.keyword for it in tokens[-2:]] != [";", "end"]


def _listed(
    transaction: Transaction, dialect: Dialect
) -> Iterator[tuple[Statement, list[Token], str]]:
    for at, given in enumerate(transaction.statements or ()):
        text, place = given.statement.removeprefix("\ufeff"), f"statements[{at}]"
        found = list(islice(_between_semicolons(text, dialect), 2))
        if not found:
            raise InvalidOperation(f"{place} is empty.")
        if len(found) > 1:
            raise InvalidOperation(
                f"{place} is several statements. List each one by itself, or give a 'script'."
            )
        tokens = found[0]
        yield Statement(text[tokens[0].start : tokens[-1].end], given.parameters), tokens, place


def _scripted(script: str, dialect: Dialect) -> Iterator[tuple[Statement, list[Token], str]]:
    line, counted_to = 1, 0
    for tokens in _between_semicolons(script, dialect):
        start = tokens[0].start
        line, counted_to = line + script.count("\n", counted_to, start), start
        yield Statement(script[start : tokens[-1].end]), tokens, f"line {line}"


def _between_semicolons(sql: str, dialect: Dialect) -> Iterator[list[Token]]:
    """A client's own command ends with its line, so the rest is read afresh from there."""
    offset, is_open = 0, is_within_a_trigger if dialect is SQLITE else is_within_a_body
    while True:
        tokens: list[Token] = []
        for token in dialect.tokens(sql[offset:]):
            if offset:
                token = token._replace(start=token.start + offset, end=token.end + offset)
            if token.text in ("\\", ".") and not tokens:
                offset = _end_of_client_command(sql, token.start)
                break
            if token.text != ";" or (tokens and is_open(tokens)):
                tokens.append(token)
            elif tokens:
                yield tokens
                tokens = []
        else:
            if tokens:
                yield tokens
            return


def _end_of_client_command(sql: str, start: int) -> int:
    end = sql.find("\n", start) % (len(sql) + 1)
    command = " ".join(sql[start:end].split())
    if not command.lower().startswith(_ONLY_FOR_THE_CLIENT):
        line = sql.count("\n", 0, start) + 1
        raise InvalidOperation(
            f"Line {line} ({command[:_QUOTED_CHARACTERS]}) is a command for psql or sqlite3, and "
            "not SQL. Remove it."
        )
    return end


def _start_of(statement: Statement) -> str:
    text = " ".join(statement.text[: 4 * _QUOTED_CHARACTERS].split())
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}…"
