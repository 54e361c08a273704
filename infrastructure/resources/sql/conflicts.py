"""The words for each way in which a row cannot be restored."""

from collections.abc import Sequence

from ....domain.merge import Conflict, State
from .schema import ForeignKey

REPLACED = "\0"
"""Ends the name of a recorded column that is gone, and whose name another column has taken."""


def table_gone(table: str) -> Conflict:
    return Conflict(table, None, f"The table '{table}' was dropped or renamed.")


def table_replaced(table: str) -> Conflict:
    reason = f"The table '{table}' is not the one that the action changed. Another has its name."
    return Conflict(table, None, reason)


def not_held() -> Conflict:
    reason = (
        "The database does not hold this action: it has no marker of it. It was probably restored "
        "from an earlier backup, or replaced."
    )
    return Conflict(None, None, reason)


def another_row(table: str, key: str, now: State) -> Conflict:
    reason = f"Row {key} of {table} is probably another row, which was given the same key."
    return Conflict(table, key, reason, now=now)


def out_of_step() -> Conflict:
    reason = (
        "The database and the ledger disagree on how much of this action is undone. One of them "
        "was probably restored from a backup."
    )
    return Conflict(None, None, reason)


def columns_changed(table: str) -> Conflict:
    return Conflict(table, None, f"The columns of {table} changed between two parts of this undo.")


def uncertain(table: str, key: str | None, column: str | None) -> Conflict:
    row = "a new row" if key is None else f"row {key}"
    what = f"'{column}' in {row}" if column else row
    reason = (
        f"A trigger would write {what} of {table} for the restored rows, and it is not certain "
        "whether that should be kept."
    )
    return Conflict(table, key, reason, column)


def index_not_kept(table: str, index: str) -> Conflict:
    reason = (
        f"A trigger of {table} writes to '{index}' and to other tables, so undo cannot keep that "
        "index right. Give the index triggers of its own."
    )
    return Conflict(table, None, reason)


def deleted_by_trigger(table: str, key: str, now: State | None) -> Conflict:
    reason = f"Row {key} of {table} depends on the action's rows: a trigger would delete it."
    return Conflict(table, key, reason, now=now, obstacle=(table, key))


def column_gone(table: str, key: str, column: str) -> Conflict:
    column = column.removesuffix(REPLACED)
    reason = f"The column '{column}' of {table} was dropped or renamed, so row {key} would lose it."
    return Conflict(table, key, reason, column)


def lost_column(table: str, key: str, row: State, stored: Sequence[str]) -> Conflict | None:
    """For a row that is to be put back."""
    lost = (column for column, cell in row.items() if cell is not None and column not in stored)
    return next((column_gone(table, key, column) for column in lost), None)


def row_gone(table: str, key: str) -> Conflict:
    return Conflict(table, key, f"Row {key} of {table} was deleted since, or its key was changed.")


def keyless_row_gone(table: str, key: str) -> Conflict:
    reason = f"Row {key} of {table} was changed or deleted since, and has no key to follow it by."
    return Conflict(table, key, reason)


def edited(table: str, key: str, column: str, now: State) -> Conflict:
    if column not in now:
        return column_gone(table, key, column)
    reason = f"The column '{column}' of row {key} in {table} was changed since."
    return Conflict(table, key, reason, column, now)


def in_use(table: str, key: str, columns: Sequence[str], holder: str | None) -> Conflict:
    what = f"Its '{', '.join(columns)}'" if columns else "One of its unique values"
    by = f", by row {holder}" if holder else ""
    reason = f"Row {key} of {table} cannot be restored. {what} is in use again{by}."
    obstacle = (table, holder) if holder else None
    return Conflict(table, key, reason, ", ".join(columns) or None, obstacle=obstacle)


def refused(table: str, key: str | None, message: str) -> Conflict:
    row = f"Row {key} of {table}" if key else f"Rows of {table}"
    return Conflict(table, key, f"{row} cannot be restored: {message}.")


def parent_gone(table: str, key: str, column: str, parent: str, parent_key: str) -> Conflict:
    reason = f"Row {key} of {table} refers by '{column}' to {parent} {parent_key}, which is gone."
    return Conflict(table, key, reason, column, obstacle=(parent, parent_key))


def without_parent(link: ForeignKey, key: str, parent_key: str) -> Conflict:
    reason = (
        f"Row {key} of {link.child} belongs to {link.parent} {parent_key}, which cannot come back."
    )
    return Conflict(link.child, key, reason, ", ".join(link.columns))


def without_children(table: str, key: str) -> Conflict:
    reason = f"Triggers count the children of row {key} in {table}, and one cannot come back."
    return Conflict(table, key, reason)


def with_parent(link: ForeignKey, key: str, parent_key: str) -> Conflict:
    reason = f"Row {key} of {link.child} belongs to {link.parent} {parent_key}, which has to stay."
    return Conflict(link.child, key, reason, ", ".join(link.columns))


def referred_to(table: str, key: str, child: str, child_key: str, column: str) -> Conflict:
    reason = f"Row {child_key} of {child} now refers by '{column}' to row {key} of {table}."
    return Conflict(table, key, reason, column, obstacle=(child, child_key))


def unverified(table: str) -> Conflict:
    reason = f"Restoring {table} did not give exactly the earlier rows, so it was not committed."
    return Conflict(table, None, reason)
