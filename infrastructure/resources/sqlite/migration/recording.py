"""Follows DDL as it runs, and makes steps of what it did."""

from collections.abc import Iterator
from dataclasses import replace

import apsw

from .....domain.effect import Batch, Cell
from ....journal.packing import PackedEffect
from ....journal.spool import Backlog
from ...sql.dialect import ascii_lower
from ...sql.schema import quote
from ..catalog import Catalog, SqliteTable
from ..undo.identity import identity_of
from .ddl import Ddl
from .objects import Definition, Definitions, Item, Pair, definitions_in, items_of
from .rows import Comparison, Row, set_aside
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

    def step(self, catalog: Catalog) -> Reshaping | None:
        """None if the statements came to nothing."""
        pairs = list(self._pairs(catalog, definitions_in(self._db, catalog)))
        given: list[dict[str, Cell]] = [{} for _ in pairs]

        def data() -> Iterator[Batch]:
            for place, (old, new) in enumerate(pairs):
                kept = self.rows.get(ascii_lower(old.name)) if old else Backlog[Row]()
                if kept is not None and any(it and it.kind == "table" for it in (old, new)):
                    tables = _table(self.first, old), _table(catalog, new)
                    comparison = Comparison(self._db, *tables, self._most)
                    given[place] = comparison.given
                    yield from comparison.batches(kept, place)

        items = [it for pair in pairs for it in items_of(*pair)]
        step = Reshaping(items=items, data=PackedEffect.of(data()), pairs=pairs, given=given)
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
        "SELECT max(seq) FROM sqlite_sequence WHERE name = ?", (table,)
    ).get
    return key


def alteration_of(
    ddl: Ddl, table: str, before: Catalog, after: Catalog, is_legacy: bool
) -> Alteration:
    """For a rename or a new column."""
    name = after.spelt[ddl.new_name] if ddl.new_name else table
    was, now = _definition(before, table), _definition(after, name)
    altering = f"ALTER TABLE main.{quote(name)}"
    old: Item | None
    if ddl.new_name:
        old, new, undo = was.item, now.item, f"{altering} RENAME TO {quote(table)}"
    else:
        names = ([it.name for it in side.tables[name].columns] for side in (before, after))
        earlier, later = names
        at = next((at for at, it in enumerate(earlier) if it != later[at]), len(later) - 1)
        old = was.column(earlier[at]) if ddl.renames_a_column else None
        new = now.column(later[at])
        change = (
            f"RENAME {quote(later[at])} TO {quote(earlier[at])}"
            if old
            else f"DROP {quote(later[at])}"
        )
        undo = f"{altering} {change}"
    return Alteration(items=[(old, new)], sql=ddl.text, undo=undo, is_legacy=is_legacy)


def _definition(catalog: Catalog, table: str) -> Definition:
    [sql] = (it[3] for it in catalog.definitions if it[:2] == ("table", table))
    return Definition("table", table, table, sql, catalog.tables[table].stored)


def _table(catalog: Catalog, it: Definition | None) -> SqliteTable | None:
    return catalog.tables[it.name] if it else None
