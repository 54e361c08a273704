"""What a delete would do if no foreign key stopped it, worked out by reading alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .....domain.effect import Batch, Cell, Change
from ..keys import key_text
from ..schema import Schema, Table
from .dates import activity_column, is_declared_a_date
from .links import Database, referring_rows
from .naming import is_named_by, is_sensitive
from .tracing import MAX_RELATED

Row = tuple[Cell, ...]


@dataclass(frozen=True)
class Forecast:
    targets: tuple[str, ...]
    batches: list[Batch]
    """A row that would be left referring to nothing shows as losing that reference."""
    is_whole: bool


def forecast(
    db: Database,
    schema: Schema[Table],
    table: Table,
    named_rows: Callable[[Sequence[str]], list[Sequence[Cell]]],
) -> Forecast:
    columns = {table.name: _columns_for_facts(db, schema, table)}
    first = list(dict.fromkeys(map(tuple, named_rows(columns[table.name]))))
    deleted: dict[str, dict[Row, None]] = {table.name: dict.fromkeys(first)}
    waiting, room = [(table.name, first)], MAX_RELATED

    def values(name: str, rows: Sequence[Row], of: Sequence[str]) -> list[list[Cell]]:
        places = [columns[name].index(column) for column in of]
        return [[row[at] for at in places] for row in rows]

    while waiting and room > 0:
        name, rows = waiting.pop()
        for link in schema.referring_to(name):
            if link.on_delete == "CASCADE" and rows and room > 0:
                child = schema.tables[link.child]
                wanted = columns.setdefault(child.name, _columns_for_facts(db, schema, child))
                parents = values(name, rows, link.parent_columns)
                known, new = deleted.setdefault(child.name, {}), []
                for row in map(tuple, referring_rows(db, child, link, parents, wanted, room)):
                    if row not in known and room > 0:
                        known[row], room = None, room - 1
                        new.append(row)
                waiting.append((child.name, new))

    def keys(name: str, rows: Sequence[Row]) -> list[str]:
        return [key_text(cells) for cells in values(name, rows, schema.tables[name].key)]

    batches = []
    for name, gone in deleted.items():
        rows = list(gone)
        changes: list[Change] = [(k, r, None) for k, r in zip(keys(name, rows), rows, strict=True)]
        batches.append(Batch(name, columns[name], changes))
        for link in schema.referring_to(name):
            if link.on_delete == "CASCADE":
                continue
            # A row that is also deleted is not left dangling, so read enough to recognise it.
            wanted = columns.get(link.child, list(link.columns))
            parents = values(name, rows, link.parent_columns)
            child, also_gone = schema.tables[link.child], deleted.get(link.child, {})
            found = list(referring_rows(db, child, link, parents, wanted, MAX_RELATED))
            room = 0 if len(found) >= MAX_RELATED else room
            changes = [
                ("", row, [None if c in link.columns else row[at] for at, c in enumerate(wanted)])
                for row in found
                if tuple(row) not in also_gone
            ]
            batches.append(Batch(link.child, wanted, changes))
    return Forecast(tuple(keys(table.name, first)), batches, is_whole=room > 0)


def _columns_for_facts(db: Database, schema: Schema[Table], table: Table) -> list[str]:
    """The other columns may be large, and are not fetched."""
    hints = db.config.hints
    wanted = {*table.key, activity_column(table, hints)}
    wanted.update(name for link in table.foreign_keys for name in link.columns)
    wanted.update(name for link in schema.referring_to(table.name) for name in link.parent_columns)
    return [
        column.name
        for column in table.columns
        if column.name in wanted
        or is_declared_a_date(column)
        or is_sensitive(column.name)
        or is_named_by(hints.protected, f"{table.name}.{column.name}")
    ]
