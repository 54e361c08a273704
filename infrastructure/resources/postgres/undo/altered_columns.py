"""What ALTER TABLE has done to a table's columns since an action."""

from collections.abc import Iterable

from .....domain.effect import Cell
from ..capture.masking import makes_up_values
from ..catalog.model import Catalog, PgTable
from ..session.connection import Connection
from ..session.records import cells_of
from ..statements.mentions import mentions_in


def unset_values(
    db: Connection, catalog: Catalog, table: PgTable, added: Iterable[str]
) -> dict[str, set[Cell]]:
    """For each new column, what it holds in a row where nobody has set it.

    That is its default, or the value that old rows got when it was added. Any value of a sequence
    could be either, so such a column is left out.
    """
    family = ",".join(str(relation.oid) for relation in catalog.family(table.relation))
    values: dict[str, set[Cell]] = {}
    for column in (table.typed[name] for name in added):
        if makes_up_values(column.default):
            continue
        calls = mentions_in(column.default or "").calls
        harmless = not calls & (catalog.volatile_builtins | catalog.functions.keys())
        default = column.default if harmless and column.default else "NULL"
        rows = db.execute(
            f"SELECT concat(ROW(({default})::{column.type})) UNION "
            "SELECT concat(ROW(array_to_string(attmissingval, ''))) FROM pg_attribute "
            f"WHERE attrelid IN ({family}) AND attname = $1 AND atthasmissing",
            [column.name],
        )
        values[column.name] = {cells_of(record)[0] for (record,) in rows}
    return values


def given_values(
    db: Connection, catalog: Catalog, table: PgTable, added: Iterable[str]
) -> dict[str, Cell]:
    """What the rows of the time got in each added column. Its default may have changed since."""
    if not (names := list(added)):
        return {}
    family = ",".join(str(relation.oid) for relation in catalog.family(table.relation))
    given = db.execute(
        "SELECT attname::text, array_to_string(attmissingval, '') FROM pg_attribute "
        f"WHERE attrelid IN ({family}) AND atthasmissing AND attname = ANY ($1)",
        [names],
    )
    return dict(given.fetchall())
