"""Finds the references that an undo would leave dangling.

Undo runs with foreign keys off, since their actions would cascade into other people's newer rows.
This check takes their place. Run on the state before an action, it also finds the references that
dangled already, as they do in many SQLite files. Undo puts those back as they were.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import apsw

from .....domain.effect import Batch, Cell, Effect, Image
from .....domain.merge import Conflict
from ...sql import conflicts
from ...sql.keys import key_text
from ...sql.schema import ForeignKey, quote
from ..catalog import Catalog, affinity

Values = dict[tuple[Cell, ...], list[str]]
"""The cells of a reference, each with the keys of the changed rows that hold them."""


@dataclass(frozen=True)
class Dangling:
    name: str
    """The same whenever this reference is found."""
    conflict: Conflict


def linked_batches(catalog: Catalog, effect: Effect) -> Iterator[Batch]:
    """Those of tables that refer, or are referred to. The others need not be unpacked."""
    for name in (count.collection for count in effect.counts):
        if catalog.tables[name].foreign_keys or catalog.referring_to(name):
            yield from effect.batches(name)


def dangling(db: apsw.Connection, catalog: Catalog, batch: Batch) -> Iterator[Dangling]:
    """Given the batch's rows in their earlier state, what refers to nothing."""
    table = catalog.tables[batch.collection]
    for key in table.foreign_keys:
        restored = _values(batch, key.columns, earlier=True)
        if restored is None:
            yield from orphans(db, catalog, key)
        elif restored:
            yield from _without_parent(db, catalog, key, restored)
    for key in catalog.referring_to(table.name):
        removed = _values(batch, key.parent_columns, earlier=False)
        if removed is None or removed:
            yield from _children(db, catalog, key, removed or {})


def orphans(db: apsw.Connection, catalog: Catalog, key: ForeignKey) -> Iterator[Dangling]:
    """In the whole of the key's table."""
    return _children(db, catalog, key, {})


def _values(batch: Batch, columns: Sequence[str], *, earlier: bool) -> Values | None:
    """What these columns held on one side of the changes only. None if the images lack them."""
    if not set(columns) <= set(batch.columns):
        return None
    places = [batch.columns.index(column) for column in columns]

    def cells(image: Image | None) -> tuple[Cell, ...]:
        return tuple(image[at] for at in places) if image else (None,)

    found: Values = {}
    for key, before, after in batch.changes:
        wanted, other = (before, after) if earlier else (after, before)
        if wanted and None not in (value := cells(wanted)) and value != cells(other):
            found.setdefault(value, []).append(key)
    return found


def _rows(values: Values) -> str:
    return "VALUES " + ", ".join(f"({', '.join(map(apsw.format_sql_value, v))})" for v in values)


def _no_parent(catalog: Catalog, key: ForeignKey, cells: Sequence[str]) -> str:
    # The unary plus leaves the comparison to the parent's affinity, as a foreign key does.
    pairs = zip(key.parent_columns, cells, strict=True)
    match = " AND ".join(f"parent.{quote(column)} = +{cell}" for column, cell in pairs)
    return f"NOT EXISTS (SELECT 1 FROM {catalog.tables[key.parent].sql_name} parent WHERE {match})"


def _name(key: ForeignKey, cells: Sequence[Cell]) -> str:
    return key_text([key.child, *key.columns, key.parent, *cells])


def _without_parent(
    db: apsw.Connection, catalog: Catalog, key: ForeignKey, restored: Values
) -> Iterator[Dangling]:
    cells = [f"wanted.column{n + 1}" for n in range(len(key.columns))]
    query = f"SELECT * FROM ({_rows(restored)}) wanted WHERE {_no_parent(catalog, key, cells)}"
    for value in db.execute(query, can_cache=False):
        column = ", ".join(key.columns)
        for row in restored.get(value, ["?"]):
            yield Dangling(
                _name(key, value),
                conflicts.parent_gone(key.child, row, column, key.parent, key_text(value)),
            )


def _children(
    db: apsw.Connection, catalog: Catalog, key: ForeignKey, removed: Values
) -> Iterator[Dangling]:
    child = catalog.tables[key.child]
    cells = [f"child.{quote(column)}" for column in key.columns]
    where = [*(f"{cell} NOT NULL" for cell in cells), _no_parent(catalog, key, cells)]
    if removed and _compare_alike(db, catalog, key):
        where.append(f"({', '.join(cells)}) IN (SELECT * FROM ({_rows(removed)}))")
    identity = [f"child.{quote(column)}" for column in child.key] or [f"child.{child.rowid}"]
    query = (
        f"SELECT {', '.join(cells + identity)} FROM {child.sql_name} child "
        f"WHERE {' AND '.join(where)}"
    )
    for row in db.execute(query, can_cache=False):
        value, child_key = row[: len(cells)], key_text(row[len(cells) :])
        parent_key = removed.get(value, [key_text(value)])[0]
        yield Dangling(
            _name(key, value),
            conflicts.referred_to(
                key.parent, parent_key, key.child, child_key, ", ".join(key.columns)
            ),
        )


def _compare_alike(db: apsw.Connection, catalog: Catalog, key: ForeignKey) -> bool:
    """Whether looking a value up in the child finds all that the parent would call equal."""

    def rules(table: str, column: str) -> tuple[str, str]:
        collation = db.column_metadata("main", table, column)[1]
        return affinity(catalog.tables[table].column(column).type), collation.upper()

    return all(
        rules(key.child, own) == rules(key.parent, other)
        for own, other in zip(key.columns, key.parent_columns, strict=True)
    )
