"""Decides from its words whether a read may be sent."""

from .....domain.errors import InvalidOperation
from ...sql.operations import Statement
from .vetting import WRITES, Vetted, one_statement, schema_change, with_values, words_of


def vet_read(statement: Statement) -> Vetted:
    tokens = one_statement(statement.text)
    if schema_change(tokens) or tokens[0].keyword in WRITES:
        raise InvalidOperation("A query can only read. Propose a change as an action.")
    return with_values(statement, words_of(statement.text, tokens))
