"""The DDL that any transaction may have: that on its own temporary tables."""

import re
from collections.abc import Sequence, Set
from dataclasses import replace

from ..dialect import POSTGRES, Dialect, Token
from .splitting import Written, words_in

_CREATE = re.compile(r"create (?:local |global )?temp(?:orary)? table (?:if not exists )?(?=\S)")
_INTO = re.compile(r"into (?:local |global )?temp(?:orary)? (?:table )?(?=\S)")
_ONE_TABLE = re.compile(
    r"create (?:unique )?index (?:\S+ ){0,4}?on (?=\S+ (?:\(|using))"
    r"|alter table (?=\S+ (?:add|drop|alter) )"
)
_LISTED_TABLES = re.compile(r"drop table (?:if exists )?|truncate (?:table )?|analy[sz]e ")
_AFTER_THE_LIST = ("cascade", "restrict", "restart", "continue", "identity")
_TIES_TO_ANOTHER = ("inherit", "inherits", "partition")


def is_on_temporary_tables(tokens: Sequence[Token], temporary: Set[str]) -> bool:
    names = tables_named_by(tokens)
    return bool(temporary_table_made_by(tokens) or (names and set(names) <= temporary))


def temporary_table_made_by(tokens: Sequence[Token]) -> str | None:
    if tokens[0].keyword != "create" or _has_ties(tokens):
        return None
    head = _without_schema(tokens[:12])
    if (made := _CREATE.match(words_in(head))) is None:
        return None
    name, *rest = head[made[0].count(" ") :]
    return None if rest and rest[0].text == "." else name.value


def as_create_table(it: Written, dialect: Dialect) -> Written:
    """`SELECT … INTO TEMP t …` as `CREATE TEMP TABLE t AS SELECT …`. Any other is as it was."""
    tokens, text, offset = it.tokens, it.statement.text, it.tokens[0].start
    may_have_one = dialect is POSTGRES and tokens[0].keyword in ("select", "with")
    for at, token in enumerate(tokens if may_have_one else ()):
        if token.keyword == "into" and (into := _INTO.match(words_in(tokens[at : at + 6]))):
            name = tokens[at + into[0].count(" ")]
            query = text[: token.start - offset] + text[name.end - offset :]
            text = f"CREATE TEMP TABLE {name.text} AS {query}"
            return Written(replace(it.statement, text=text), list(dialect.tokens(text)), it.label)
    return it


def tables_named_by(tokens: Sequence[Token]) -> list[str]:
    """For a statement that indexes, alters, drops, empties or analyses tables. Else none."""
    words = words_in(tokens := _without_schema(tokens))
    if one := _ONE_TABLE.match(words):
        return [] if _has_ties(tokens) else [tokens[one[0].count(" ")].value]
    names = tokens[listing[0].count(" ") :] if (listing := _LISTED_TABLES.match(words)) else []
    while names and names[-1].keyword in _AFTER_THE_LIST:
        names.pop()
    return [it.value for it in names[::2]] if all(it.text == "," for it in names[1::2]) else []


def _has_ties(tokens: Sequence[Token]) -> bool:
    """Whether it ties the table to another. A query's own words do not count."""
    outer = [token.keyword for token in tokens if not token.depth]
    return not set(outer[: outer.index("as") if "as" in outer else None]).isdisjoint(
        _TIES_TO_ANOTHER
    )


def _without_schema(tokens: Sequence[Token]) -> list[Token]:
    """Less any `temp.` or `pg_temp.`."""
    kept: list[Token] = []
    for token in tokens:
        if token.text == "." and kept and kept[-1].value in ("temp", "pg_temp"):
            kept.pop()
        else:
            kept.append(token)
    return kept
