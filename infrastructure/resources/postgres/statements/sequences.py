"""Which sequences a statement draws from, going by its words, since no rollback takes that back.

Defaults and triggers do not count: they draw for a table that the statement writes.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...sql.dialect import POSTGRES, Token, ascii_lower
from ..catalog.model import Catalog, collection_name
from .mentions import Argument, mentions_of
from .reach import Reach
from .vetting import Vetted

ANY_PLACE = "*"
"""For a sequence that is chosen only as the statement runs."""

_PART = r'\s*(?:"((?:[^"]|"")+)"|([^\s."]+))\s*'
_NAME = re.compile(rf"(?:{_PART}\.)?{_PART}")

Places = list[str]
"""A scope holds a sequence if it has any of these: the tables that use it, or else its own name."""


def draws_of(
    catalog: Catalog, reach: Reach, arguments: Sequence[Argument], values: Sequence[Any] = ()
) -> Iterator[Places]:
    """`arguments` are those of the statement's own calls, and `values` are its parameters."""
    for argument in arguments:
        yield from _places(catalog, argument, values)
    for argument in reach.own.draws:
        yield from _places(catalog, argument, ())


def drawn_for(catalog: Catalog, reach: Reach, statement: Vetted) -> set[str]:
    """One place for each sequence, which a preview lists among its reads."""
    arguments = statement.mentions.draws
    if arguments and statement.values:  # Only its text has the placeholders' numbers.
        arguments = mentions_of(list(POSTGRES.tokens(statement.text))).draws or arguments
    used = {
        catalog.collection_of(it.oid)
        for name in reach.own.names
        for it in catalog.named.get(name, ())
    }
    return {
        next((it for it in places if it in used), places[0])
        for places in draws_of(catalog, reach, arguments, statement.values)
    }


def _places(catalog: Catalog, argument: Argument, values: Sequence[Any]) -> list[Places]:
    """A name with no schema counts as every sequence that has it."""
    of_a_table = bool(argument) and argument[0].keyword == "pg_get_serial_sequence"
    texts = [text for it in argument[of_a_table:] for text in _texts(it, values)]
    found = _NAME.fullmatch(texts[0] or "") if len(texts) == 1 + of_a_table else None
    if found is None or found[0].isdigit():
        return [[ANY_PLACE]]
    schema, name = _identifier(found[1], found[2]), _identifier(found[3], found[4])
    if of_a_table:
        tables = (it for it in catalog.named.get(name, ()) if schema in ("", it.schema))
        places = [[catalog.collection_of(it.oid)] for it in tables]
    else:
        places = [
            [catalog.collection_of(oid) for oid in it.tables if oid in catalog.relations]
            or [collection_name(it.schema, name)]
            for it in catalog.sequences
            if it.name == name and schema in ("", it.schema)
        ]
    return places or [[collection_name(schema or "public", name)]]


def _texts(token: Token, values: Sequence[Any]) -> Sequence[str | None]:
    """None for what is no plain string."""
    if token.kind == "parameter":
        at = int(token.text[1:9]) - 1
        return [values[at] if 0 <= at < len(values) and isinstance(values[at], str) else None]
    return token.strings() if token.kind == "literal" and token.text[0] in "'$" else [None]


def _identifier(quoted: str | None, bare: str | None) -> str:
    name = quoted.replace('""', '"') if quoted else ascii_lower(bare or "")
    return name[: POSTGRES.longest_name]
