"""Links between tables: the declared ones, and those that only a column's name gives away."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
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
_KEY_WORDS = ("id", "uuid", "guid", "uid", "key", "pk", "fk", "ref")
_ANYONES_KEYS = {*_KEY_WORDS, "name", "code", "slug", "number", "no", "version", "type", "date"}
_ELSEWHERE = {"external", "ext", "remote", "legacy", "old", "stripe", "provider"}
_OF_POINTERS = re.compile(r"\b(?:redirect(?:ion)?|menu|nav|navigation|alias|shortcut)(?:e?s)?\b")
_A_DESTINATION = re.compile(
    r"(?:(?:new|to|target|destination|link) )?url|(?:new|to|target) path|href"
)
_UP_A_TREE = re.compile(
    r"(?:\w+ )?parent(?: \w+)?? ?(?:id|uuid|guid|key)?(?<!name)(?<!type)(?<!count)"
    r"|(?:reports to|manager|supervisor|(?:in )?reply to|merged into|duplicate of) ?(?:id)?"
)


class Database(Protocol):
    """What gathering facts needs of a resource."""

    config: ResourceConfig

    def schema(self) -> Schema[Table]: ...

    def select(self, statement: Statement) -> list[Sequence[Cell]]: ...

    def key_filter(self, table: Table, ids: Sequence[str]) -> str: ...


def undeclared_links(schema: Schema[Table], parent: Table) -> list[ForeignKey]:
    """`deals.contact_id` refers to `contacts`, whether or not anyone told the database."""
    expected = {f"{it}id" for it in singulars_of(parent.name.rpartition(".")[2])}
    return _links_to(
        schema.tables.values(),
        parent,
        lambda table, words: table is not parent and _joined(words) in expected,
    )


def likely_links(
    schema: Schema[Table], parent: Table, children: Iterable[Table] | None = None
) -> list[ForeignKey]:
    """`undeclared_links`, and others sure enough to keep a row, but not to call one an orphan.

    Those are `parent` in the table itself, `folder`, `billing_address_id`, `user_id` for
    `auth_user`, and a column with the name of a key such as `sku`.
    """
    if len(parent.key) != 1:
        return []
    name, key = parent.name.rpartition(".")[2], _joined(words_in(parent.key[0]))
    stems = singulars_of(name)
    if short := words_in(name).partition(" ")[2]:  # Less a prefix, unless a table has that name.
        stems |= singulars_of(short) - _names_of(tuple(schema.tables))
    endings = {stem + suffix for stem in stems for suffix in (*_KEY_WORDS, key)}
    names = stems | (set() if key in _ANYONES_KEYS else {key})

    def refers(table: Table, words: str) -> bool:
        if table is parent and _UP_A_TREE.fullmatch(words):
            return True
        parts = words.split()
        if _ELSEWHERE.intersection(parts[:-2]):
            return False
        return (table is not parent and _joined(words) in names) or any(
            "".join(parts[at:]) in endings for at in range(table is parent, len(parts))
        )

    return _links_to(children or schema.tables.values(), parent, refers)


def typed_links(schema: Schema[Table], parent: Table) -> list[tuple[ForeignKey, str]]:
    """Links to rows of any table, as Rails and Django make them, each with its condition."""
    if len(parent.key) != 1:
        return []
    name = words_in(parent.name.rpartition(".")[2])
    spellings = sorted(it for it in singulars_of(name) if it.isalnum())
    among = f"IN ({', '.join(map(repr, spellings))})"
    types, found = schema.tables.get("django_content_type"), []
    for table in _holders(schema.tables.values(), parent) if spellings else ():
        columns = {words_in(it.name): it for it in table.columns}
        for words, column in columns.items():
            kind = columns.get(f"{words[:-3]} type") if words.endswith(" id") else None
            if kind and _family(kind) == "text":
                condition = f"lower(replace({quote(kind.name)}, '_', '')) {among}"
            elif types and words in ("object id", "object pk") and "content type id" in columns:
                models = f"lower(replace(app_label || model, '_', '')) {among}"
                of_models = f"SELECT id FROM {types.sql_name} WHERE {models}"
                condition = f"{quote(columns['content type id'].name)} IN ({of_models})"
            else:
                continue
            link = ForeignKey(table.name, (column.name,), parent.name, parent.key, UNDECLARED)
            found.append((link, condition))
    return found


def address_links(pages: Table, children: Iterable[Table]) -> list[ForeignKey]:
    """A redirect or a menu's item refers to a page by its address."""
    if _OF_POINTERS.search(words_in(pages.name)):
        return []
    return [
        ForeignKey(table.name, (column,), pages.name, (address,), UNDECLARED)
        for address in filter(is_an_address, pages.stored)
        for table in _holders(children, pages)
        if _OF_POINTERS.search(words_in(table.name))
        for column in table.stored
        if _A_DESTINATION.fullmatch(words_in(column))
    ]


def is_an_address(column: str) -> bool:
    return words_in(column) in ("url", "path", "permalink", "url path")


@lru_cache(maxsize=4_096)
def may_refer(column: str) -> bool:
    """By its name alone, so that most writes are cleared without the schema."""
    words = words_in(column)
    is_named_so = words != "id" and words.endswith(_KEY_WORDS)
    return is_named_so or bool(_UP_A_TREE.fullmatch(words) or _A_DESTINATION.fullmatch(words))


def singulars_of(name: str) -> set[str]:
    stem = _joined(words_in(name))
    forms = {stem.removesuffix("s"), stem.removesuffix("es"), re.sub("ies$", "y", stem)}
    return {stem, re.sub("people$", "person", stem), *forms} - {""}


def _links_to(
    tables: Iterable[Table], parent: Table, refers: Callable[[Table, str], bool]
) -> list[ForeignKey]:
    if len(parent.key) != 1:
        return []
    family = _family(parent.column(parent.key[0]))
    return [
        ForeignKey(table.name, (column.name,), parent.name, parent.key, UNDECLARED)
        for table in _holders(tables, parent)
        for column in table.columns
        if refers(table, words_in(column.name))
        and (not column.type or _family(column) == family)
        and (column.name,) != table.key
        and not any(column.name in key.columns for key in table.foreign_keys)
    ]


def _holders(tables: Iterable[Table], parent: Table) -> Iterator[Table]:
    """The tables beside it. A log or a backup is meant to outlive the rows that it names."""
    home = parent.name.rpartition(".")[0]
    for table in tables:
        if table.name.rpartition(".")[0] == home and not _KEEPS_COPIES.search(words_in(table.name)):
            yield table


@lru_cache(maxsize=16)
def _names_of(tables: tuple[str, ...]) -> set[str]:
    return {name for table in tables for name in singulars_of(table.rpartition(".")[2])}


def _joined(words: str) -> str:
    return words.replace(" ", "")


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
    db: Database, child: Table, link: ForeignKey, keys: Sequence[str], only: str = "TRUE"
) -> Counter[str]:
    """How many rows refer to each of these keys, through a link of one column."""
    column, by_link, counts = (
        quote(link.columns[0]),
        replace(child, key=link.columns),
        Counter[str](),
    )
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        condition = f"{db.key_filter(by_link, keys[start : start + _KEYS_AT_ONCE])} AND {only}"
        select = f"SELECT {column}, count(*) FROM {child.sql_name} WHERE {condition} GROUP BY 1"
        for key, count in db.select(Statement(select)):
            counts[key_text([key])] += int(count or 0)
    return counts


def _family(column: Column) -> str:
    kind = column.type.casefold()
    if re.search("int|numeric|serial", kind):
        return "number"
    return "text" if re.search("text|char|clob", kind) else kind
