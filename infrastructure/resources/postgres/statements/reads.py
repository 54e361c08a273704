"""Decides from its words whether a read may be sent."""

from dataclasses import dataclass

from .....domain.errors import InvalidOperation
from ...sql.dialect import Token
from ...sql.operations import Statement
from .vetting import READS, WRITES, Vetted, one_statement, schema_change, with_values, words_of

_SETTINGS_IN_WORDS = {
    "time zone": "timezone",
    "transaction isolation level": "transaction_isolation",
    "session authorization": "session_authorization",
}


@dataclass(frozen=True)
class Select:
    statement: Vetted
    explain: str = ""
    """EXPLAIN and its options, if the plan is wanted in the place of the rows."""


@dataclass(frozen=True)
class Show:
    setting: str | None
    """None for all of them."""


def vet_read(statement: Statement) -> Select | Show:
    tokens = one_statement(statement.text)
    if tokens[0].keyword == "show":
        return _show(tokens[1:], statement)
    start = _past_explain(tokens) if tokens[0].keyword == "explain" else 0
    explain, tokens = " ".join(token.text for token in tokens[:start]), tokens[start:]
    if not tokens:
        raise InvalidOperation("EXPLAIN needs a SELECT after it.")
    if schema_change(tokens) or tokens[0].keyword in WRITES:
        raise InvalidOperation("A query can only read. Propose a change as an action.")
    return Select(with_values(statement, words_of(statement.text, tokens)), explain)


def _past_explain(tokens: list[Token]) -> int:
    words, at = [*(token.keyword for token in tokens), "", ""], 1
    if words[1] == "(" and words[2] not in READS:
        end = words.index(")") if ")" in words else 0
        if not end or not all(map(_fits_options, tokens[2:end])):
            raise InvalidOperation("Write EXPLAIN's options as in (ANALYZE, FORMAT JSON).")
        return end + 1
    while words[at] in ("analyze", "analyse", "verbose"):
        at += 1
    return at


def _fits_options(token: Token) -> bool:
    return token.text == "," or token.text.strip("'").replace("_", "").isalnum()


def _show(tokens: list[Token], statement: Statement) -> Show:
    if not tokens or statement.parameters:
        raise InvalidOperation("Write SHOW and a setting's name, with no parameters.")
    name = " ".join(token.value.lower() for token in tokens).replace(" . ", ".")
    return Show(None if name == "all" else _SETTINGS_IN_WORDS.get(name, name))
