"""Links between tables: the declared ones, and those that only a column's name gives away."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from .....application.ports.resource import ResourceConfig
from .....domain.effect import Cell
from ..keys import key_text
from ..operations import Statement
from ..schema import Column, ForeignKey, Schema, Table, quote
from .naming import words_in

UNDECLARED = "UNDECLARED"
"""In place of a foreign key's `on_delete`."""

_KEYS_AT_ONCE = 10_000
_KEEPS_COPIES = re.compile(r"\b(?:audit\w*|logs?|history|archive[ds]?|backup|bak|old|deleted)\b")


class Database(Protocol):
    """What gathering facts needs of a resource."""

    config: ResourceConfig

    def schema(self) -> Schema[Table]: ...

    def select(self, statement: Statement) -> list[Sequence[Cell]]: ...

    def key_filter(self, table: Table, ids: Sequence[str]) -> str: ...


def undeclared_links(schema: Schema[Table], parent: Table) -> list[ForeignKey]:
    """`deals.contact_id` refers to `contacts`, whether or not anyone told the database."""
    if len(parent.key) != 1:
        return []
    home, _, name = parent.name.rpartition(".")
    stem = words_in(name).replace(" ", "")
    singulars = {stem, stem.removesuffix("s"), stem.removesuffix("es"), re.sub("ies$", "y", stem)}
    expected = {f"{singular}id" for singular in singulars}
    family = _family(parent.column(parent.key[0]))
    return [
        ForeignKey(table.name, (column.name,), parent.name, parent.key, UNDECLARED)
        for table in schema.tables.values()
        if table is not parent
        and table.name.rpartition(".")[0] == home
        and not _KEEPS_COPIES.search(words_in(table.name))
        for column in table.columns
        if words_in(column.name).replace(" ", "") in expected
        and (not column.type or _family(column) == family)
        and (column.name,) != table.key
        and not any(column.name in key.columns for key in table.foreign_keys)
    ]


def referring_rows(
    db: Database,
    child: Table,
    link: ForeignKey,
    parents: Iterable[Sequence[Cell]],
    columns: Sequence[str],
    most: int,
) -> Iterator[Sequence[Cell]]:
    """These columns of the rows that refer to these values, at most `most` from each read."""
    keys = list({key_text(cells) for cells in parents if None not in cells})
    distinct = "DISTINCT " if tuple(columns) == link.columns else ""
    select = f"SELECT {distinct}{', '.join(map(quote, columns))} FROM {child.sql_name}"
    by_link = replace(child, key=link.columns)
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        condition = db.key_filter(by_link, keys[start : start + _KEYS_AT_ONCE])
        yield from db.select(Statement(f"{select} WHERE {condition} LIMIT {most}"))


def referring_counts(
    db: Database, child: Table, link: ForeignKey, keys: Sequence[str]
) -> Counter[str]:
    """How many rows refer to each of these keys, through a link of one column."""
    column, by_link, counts = (
        quote(link.columns[0]),
        replace(child, key=link.columns),
        Counter[str](),
    )
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        condition = db.key_filter(by_link, keys[start : start + _KEYS_AT_ONCE])
        select = f"SELECT {column}, count(*) FROM {child.sql_name} WHERE {condition} GROUP BY 1"
        for key, count in db.select(Statement(select)):
            counts[key_text([key])] += int(count or 0)
    return counts


def _family(column: Column) -> str:
    kind = column.type.casefold()
    if re.search("int|numeric|serial", kind):
        return "number"
    return "text" if re.search("text|char|clob", kind) else kind
