"""How a table marks a row as archived."""

from .....domain.facts import Hints
from ..schema import Column, Table
from .naming import is_glob, is_named_by, words_in

USUAL_COLUMNS = ("archived_at", "archived", "is_archived", "deleted_at")


def archive_column(table: Table, hints: Hints) -> Column | None:
    columns = {column.name.casefold(): column for column in table.columns if not column.generated}
    for glob, hinted in hints.archive_columns.items():
        # A glob applies only to tables that have the column. For a plain name, it must exist.
        if is_named_by([glob], table.name) and (hinted.casefold() in columns or not is_glob(glob)):
            return table.column(hinted)
    return next((columns[name] for name in USUAL_COLUMNS if name in columns), None)


def holds_a_time(column: Column) -> bool:
    kind = column.type.casefold()
    return (
        "date" in kind or "time" in kind or words_in(column.name).endswith((" at", " on", " date"))
    )


def missing_column_advice(resource: str, table: Table) -> str:
    return (
        f"'{table.name}' has no column for archiving ({', '.join(USUAL_COLUMNS)}). Name one in "
        f'the settings: [resources.{resource}] archive_columns = {{ "{table.name}" = "COLUMN" }}.'
    )
