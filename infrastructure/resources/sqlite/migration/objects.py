"""The objects of a schema, and their differences as a reviewer is shown them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import apsw

from .....domain.schema_change import SchemaChange
from ...sql.dialect import SQLITE, Kind, Token, ascii_lower
from .. import markers
from ..catalog import Catalog
from .ddl import name_in

_CONSTRAINTS = ("constraint", "primary", "unique", "check", "foreign")
_LISTED = re.compile(r"'(?:[^']|'')*'|,|[^,'\s]+")


class Item(NamedTuple):
    """An object or a part of one, as an image of the collection `(schema)`."""

    kind: str
    name: str
    table: str
    definition: str

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, ascii_lower(self.name)

    @property
    def own_name(self) -> str:
        """A column's, without its table's."""
        return self.name[len(self.table) + 1 :]


Items = tuple[Item | None, Item | None]


@dataclass(frozen=True)
class Definition:
    """One row of `sqlite_schema`. Undo data keeps these fields."""

    kind: str
    name: str
    table: str
    sql: str
    columns: Sequence[str] = ()
    """A table's stored columns, or those that an index names."""
    identity: Mapping[str, Any] = field(default_factory=dict)
    """See `undo/identity.py`."""
    last_key: int | None = None
    """The highest that AUTOINCREMENT had given out."""
    contents: str | None = None
    """For a reshaped table with no key, a checksum of its rows."""

    @property
    def item(self) -> Item:
        return Item(self.kind, self.name, self.table, self.sql)

    @cached_property
    def parts(self) -> dict[tuple[str, str], Item]:
        """A table's columns and constraints, and what follows them, such as STRICT."""
        tokens = list(tokens_of(self.sql))
        edges = [
            at
            for at, it in enumerate(tokens)
            if (it.text, it.depth) in (("(", 0), (",", 1), (")", 0))
        ]
        runs = (tokens[start + 1 : end] for start, end in pairwise(edges))
        parts = [self._part(run) for run in runs if run]
        options = self.sql[tokens[edges[-1]].end :].strip() if edges else ""
        return {it.key: it for it in [*parts, Item("table", self.name, self.name, options)]}

    def column(self, name: str) -> Item:
        return self.parts["column", ascii_lower(f"{self.name}.{name}")]

    def _part(self, run: Sequence[Token]) -> Item:
        text = self.sql[run[0].start : run[-1].end]
        if run[0].keyword not in _CONSTRAINTS:
            return Item("column", f"{self.name}.{_as_spelt(run[0])}", self.name, text)
        name = name_in(run[1]) if run[0].keyword == "constraint" else plain(text)
        return Item("constraint", f"{name} on {self.name}", self.name, text)


Pair = tuple[Definition | None, Definition | None]
Definitions = dict[tuple[str, str], Definition]


def definitions_in(db: apsw.Connection, catalog: Catalog) -> Definitions:
    """In the order in which they were made."""
    found = [
        Definition(kind, name, catalog.spelt.get(ascii_lower(on), on), sql, _stored(catalog, name))
        for kind, name, on, sql in catalog.definitions
        if name not in markers.OWN_TABLES and not name.startswith("sqlite_")
    ]
    version = f"PRAGMA user_version = {db.pragma('user_version')}"
    found.append(Definition("setting", "user_version", "user_version", version))
    return {it.item.key: it for it in found}


def plain(sql: str) -> str:
    """The same whatever its spacing and comments, and however its names are quoted."""
    return " ".join(it.value for it in tokens_of(sql))


def tokens_of(sql: str) -> Iterator[Token]:
    """The dialect reads `0, 'b'` as one list. Here it can be a default and the next column."""
    for token in SQLITE.tokens(sql):
        if token.kind != "literal" or "," not in token.text:
            yield token
            continue
        for it in _LISTED.finditer(sql, token.start, token.end):
            kind: Kind = "symbol" if it[0] == "," else "literal"
            yield Token(kind, it[0], it[0], *it.span(), token.depth)


def items_of(old: Definition | None, new: Definition | None) -> list[Items]:
    """A table stands for its parts when it is made or dropped, or if none of them differs."""
    whole: list[Items] = [(old.item if old else None, new.item if new else None)]
    if not (old and new and old.kind == "table" and old.item.key == new.item.key):
        return whole
    pairs = ((old.parts.get(key), new.parts.get(key)) for key in old.parts | new.parts)
    return [pair for pair in pairs if _differs(*pair)] or whole


def net_changes(pairs: Iterable[Items]) -> list[SchemaChange]:
    """Of pairs that followed each other. What ends as it began is left out."""
    chains: dict[tuple[str, str], Items] = {}
    for old, new in pairs:
        if it := old or new:
            first = chains.pop(it.key, (old, None))[0]
            chains[(new or it).key] = first, new
    return list(_changes(chains.values()))


def _changes(pairs: Iterable[Items]) -> Iterator[SchemaChange]:
    for old, new in pairs:
        if (it := new or old) and (_differs(old, new) or (old and new and it.kind == "table")):
            change: Any = "altered" if old and new else "created" if new else "dropped"
            yield SchemaChange(object=it.kind, name=it.name, change=change)


def _differs(old: Item | None, new: Item | None) -> bool:
    if old is None or new is None:
        return old != new
    return old.name != new.name or plain(old.definition) != plain(new.definition)


def _as_spelt(name: Token) -> str:
    if name.kind == "word":
        return name.text
    inner, closer = name.text[1:-1], name.text[-1]
    return inner if closer == "]" else inner.replace(closer * 2, closer)


def _stored(catalog: Catalog, name: str) -> Sequence[str]:
    return list(catalog.tables[name].stored) if name in catalog.tables else []
