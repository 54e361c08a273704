"""Follows DDL as it runs, and makes steps of what it did."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import dropwhile

import apsw

from .....domain.effect import Batch, Cell
from ....journal.packing import PackedEffect
from ....journal.spool import Backlog
from ...sql.dialect import SQLITE, ascii_lower
from ...sql.schema import quote
from ..catalog import Catalog, SqliteTable
from ..undo.identity import identity_of
from .ddl import Ddl, name_in
from .objects import Definition, Definitions, Item, Pair, definitions_in, items_of, tokens_of
from .rows import Comparison, Row, checksum, rows_in, set_aside
from .steps import Alteration, Reshaping


class Recording:
    """Of one `Reshaping`. Tables are named in lower case."""

    def __init__(self, db: apsw.Connection, catalog: Catalog, most: int) -> None:
        self._db, self._most = db, most
        self.first, self.before = catalog, definitions_in(db, catalog)
        self._origins = {name: name for name in map(ascii_lower, catalog.tables)}
        """For each table that was there at the start and still is, the name that it had."""
        self.rows: dict[str, Backlog[Row]] = {}
        """By that name, the rows of those that have been dropped or altered."""

    def has_made(self, table: str) -> bool:
        return ascii_lower(table) not in self._origins

    def keep_rows(self, catalog: Catalog, table: str) -> None:
        """Call it before the table is dropped or altered."""
        origin = self._origins.get(ascii_lower(table))
        if origin and origin not in self.rows:
            old = self.before["table", origin]
            self.before["table", origin] = with_history(self._db, catalog, old, table)
            self.rows[origin] = set_aside(self._db, catalog.tables[table])

    def note(self, ddl: Ddl, table: str) -> None:
        """After it has run on that table."""
        is_gone = ddl.new_name or (ddl.verb, ddl.kind) == ("drop", "table")
        origin = self._origins.pop(ascii_lower(table), None) if is_gone else None
        if origin and ddl.new_name:
            self._origins[ddl.new_name] = origin

    def step(self, catalog: Catalog, computed: dict[str, set[str]]) -> Reshaping | None:
        """None if the statements came to nothing. It takes its tables out of `computed`."""
        pairs = [
            (_with_named_columns(self.first, old), _with_named_columns(catalog, new))
            for old, new in self._pairs(catalog, definitions_in(self._db, catalog))
        ]
        given: list[dict[str, Cell]] = [{} for _ in pairs]
        converted: list[dict[str, str]] = [{} for _ in pairs]

        def data() -> Iterator[Batch]:
            for place, (old, new) in enumerate(pairs):
                kept = self.rows.get(ascii_lower(old.name)) if old else Backlog[Row]()
                if kept is not None and any(it and it.kind == "table" for it in (old, new)):
                    tables = _table(self.first, old), _table(catalog, new)
                    comparison = Comparison(self._db, *tables, self._most)
                    if old and new:
                        comparison.search_index = _searching_by_rowid(catalog, new.name)
                        comparison.note_computed(computed.pop(ascii_lower(new.name), ()))
                    yield from comparison.batches(kept, place)
                    given[place], converted[place] = comparison.given, comparison.converted()
                    if old and new and (left := tables[1]) and not left.key:
                        rows = rows_in(self._db, left)
                        pairs[place] = _with_contents(old, kept), _with_contents(new, rows)

        items = [it for pair in pairs for it in items_of(*pair)]
        packed = PackedEffect.of(data())
        step = Reshaping(items=items, data=packed, pairs=pairs, given=given, converted=converted)
        return step if pairs else None

    def _pairs(self, catalog: Catalog, after: Definitions) -> Iterator[Pair]:
        """A table that is gone is paired with the one that was made under its name."""
        present = {origin: name for name, origin in self._origins.items()}
        for (kind, name), old in self.before.items():
            is_table = kind == "table" and old.name in self.first.tables
            if is_table and name not in present and name in self._origins:
                new = None
            else:
                new = after.pop((kind, present.get(name, name) if is_table else name), None)
            if not (new and new.sql == old.sql) or (is_table and name in self.rows):
                yield old, new and with_history(self._db, catalog, new, new.name)
        yield from ((None, with_history(self._db, catalog, it, it.name)) for it in after.values())


def with_history(db: apsw.Connection, catalog: Catalog, it: Definition, name: str) -> Definition:
    """For a table, which now has that name."""
    if it.kind != "table":
        return it
    return replace(it, identity=identity_of(db, catalog, name), last_key=last_key_of(db, name))


def last_key_of(db: apsw.Connection, table: str) -> int | None:
    if not db.table_exists("main", "sqlite_sequence"):
        return None
    key: int | None = db.execute(
        "SELECT max(seq) FROM main.sqlite_sequence WHERE name = ?", (table,)
    ).get
    return key


def table_in(db: apsw.Connection, catalog: Catalog, name: str) -> Definition:
    [sql] = (it[3] for it in catalog.definitions if it[:2] == ("table", name))
    table = Definition("table", name, name, sql, list(catalog.tables[name].stored))
    return with_history(db, catalog, table, name)


def alteration_of(ddl: Ddl, was: Definition, now: Definition, is_legacy: bool) -> Alteration:
    """For a rename or a new column, given the table before and after it."""
    old: Item | None
    if ddl.new_name:
        old, new, change = was.item, now.item, f"RENAME TO {quote(was.name)}"
    elif ddl.renames_a_column:
        earlier, later = name_in(ddl.rest[-3]), name_in(ddl.rest[-1])
        old, new = was.column(earlier), now.column(later)
        change = f"RENAME {quote(new.own_name)} TO {quote(old.own_name)}"
    else:
        [new] = (it for key, it in now.parts.items() if key not in was.parts and key[0] == "column")
        old, change = None, f"DROP {quote(new.own_name)}"
    undo = f"ALTER TABLE main.{quote(now.name)} {change}"
    return Alteration(
        items=[(old, new)], tables=(was, now), sql=ddl.text, undo=undo, is_legacy=is_legacy
    )


def _with_contents(table: Definition, rows: Iterable[Row]) -> Definition:
    return replace(table, contents=checksum(repr([*row[1:]]) for row in rows))


def _with_named_columns(catalog: Catalog, it: Definition | None) -> Definition | None:
    if it is None or it.kind != "index" or it.table not in catalog.tables:
        return it
    words = {token.value for token in dropwhile(lambda t: t.text != "(", SQLITE.tokens(it.sql))}
    names = (column.name for column in catalog.tables[it.table].columns)
    return replace(it, columns=[name for name in names if ascii_lower(name) in words])


def _searching_by_rowid(catalog: Catalog, table: str) -> str | None:
    """A search index that takes its content from the table, and knows the rows by their rowids."""
    for _, name, _, sql in catalog.definitions:
        if catalog.kinds.get(name) == "virtual":
            words = [name_in(it) for it in tokens_of(sql)]
            options = {
                words[at - 1]: words[at + 1] for at, it in enumerate(words[:-1]) if it == "="
            }
            is_by_rowid = options.get("content_rowid", "rowid") in ("rowid", "_rowid_", "oid")
            if options.get("content") == ascii_lower(table) and is_by_rowid:
                return name
    return None


def _table(catalog: Catalog, it: Definition | None) -> SqliteTable | None:
    return catalog.tables[it.name] if it else None
