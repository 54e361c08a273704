"""Tells which columns a rebuild computes, and which it only copies.

The rows cannot show that: `price * 100` changes nothing in an empty table, or in one of zeros.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import apsw
import apsw.ext

from ...sql.dialect import SQLITE, Token, ascii_lower
from ...sql.schema import quote
from ..statements import Vetted
from .ddl import Ddl, name_in

Origin = tuple[str, str] | None
"""The table and the column that a query's column comes from. None for an expression."""

_COLUMN = r"(?P<column>(?:name \. )?name)"
_WRAPPED = (
    re.compile(rf"\bcast \( {_COLUMN} as (?:name )+(?:\( literal \) )?\)"),
    re.compile(rf"\bcoalesce \( {_COLUMN} , (?:- )?(?:literal|name|parameter) \)"),
)
"""What tools write for a new type, or for NOT NULL. A value keeps its meaning."""
_SHAPES = {"cast": "cast", "as": "as", "coalesce": "coalesce", "ifnull": "coalesce"}


class Copies:
    """Follows a script's statements, each before it runs. Names are in lower case."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self.computed: dict[str, set[str]] = {}
        """By table, the columns that got anything but the values of a column of the same name."""

    def note(self, vetted: Vetted) -> None:
        tokens = list(SQLITE.tokens(vetted.text))
        words = [it.keyword if it.depth == 0 else "" for it in tokens]
        if {*words[:1]} & {"create", "alter", "drop"}:
            self._note_ddl(Ddl.of(vetted.text))
        elif "into" in words and "select" in words:
            self._note_insert(vetted.text, tokens, words)
        elif "update" in words:
            for table, column in vetted.reach.assigned:
                self.computed.setdefault(ascii_lower(table), set()).add(ascii_lower(column))

    def _note_ddl(self, ddl: Ddl) -> None:
        if ddl.new_name:
            self.computed[ddl.new_name] = self.computed.pop(ddl.name, set())
        elif ddl.drops(ddl.name):
            self.computed.pop(ddl.name, None)
        elif ddl.rest and ddl.rest[0].keyword == "as" and ddl.kind == "table":
            self._fill(ddl.name, self._origins(ddl.text[ddl.rest[0].end - ddl.tokens[0].start :]))

    def _note_insert(self, text: str, tokens: Sequence[Token], words: Sequence[str]) -> None:
        into, select = words.index("into"), words.index("select")
        verb = next(at for at, it in enumerate(words) if it in ("insert", "replace"))
        start = next((at for at in range(into, select) if words[at] == "with"), select)
        table = name_in(tokens[into + (3 if words[into + 2] == "." else 1)])
        pairs = enumerate(pairwise(words))
        ends = (at for at, it in pairs if it[0] == "returning" or it == ("on", "conflict"))
        end = next((tokens[at].start for at in ends), len(text))
        named = [name_in(it) for it in tokens[into:start] if it.depth and it.kind != "symbol"]
        columns = named or [
            ascii_lower(it[1]) for it in self._db.execute(f"PRAGMA table_info({quote(table)})")
        ]
        found = self._origins(text[: tokens[verb].start] + text[tokens[start].start : end])
        origins = [origin for _, origin in found] or [None] * len(columns)
        self._fill(table, list(zip(columns, origins, strict=False)))

    def _fill(self, table: str, columns: Sequence[tuple[str, Origin]]) -> None:
        self.computed.setdefault(table, set()).update(
            [
                name
                for name, origin in columns
                if not origin or origin[1] != name or name in self.computed.get(origin[0], ())
            ]
        )

    def _origins(self, query: str) -> list[tuple[str, Origin]]:
        """As SQLite's compiler gives them. Empty if the query does not compile by itself."""
        try:
            described = apsw.ext.query_info(self._db, _unwrapped(query)).description_full
        except apsw.Error:
            return []
        return [
            (ascii_lower(name), (ascii_lower(table), ascii_lower(column)) if column else None)
            for name, _, _, table, column in described or ()
        ]


def _unwrapped(query: str) -> str:
    for pattern in _WRAPPED:
        tokens = list(SQLITE.tokens(query))
        shape = " ".join(map(_shape_of, tokens))
        for found in reversed([*pattern.finditer(shape)]):
            (first, last), (name, end) = (
                [tokens[shape[:at].count(" ")] for at in found.span(it)] for it in (0, "column")
            )
            query = f"{query[: first.start]} {query[name.start : end.end]} {query[last.end :]}"
    return query


def _shape_of(token: Token) -> str:
    if token.kind in ("word", "name"):
        return _SHAPES.get(token.keyword, "name")
    return token.text if token.kind == "symbol" else token.kind
