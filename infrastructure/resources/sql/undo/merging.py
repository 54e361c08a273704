"""Decides, for one row that is still there, what undo may write over it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from .....domain.effect import Batch, Cell
from .....domain.merge import Conflict, State, edited_column, merge_update, same
from .....domain.moments import moment_of
from .. import conflicts
from ..schema import Schema, Table

MODIFIED_AT = re.compile(r"updat|modif|chang|edit|touch|^mtime$", re.IGNORECASE)
_CREATED_AT = re.compile(r"creat|insert|^ctime$", re.IGNORECASE)


class RowEdited(Exception):
    """A row is not as the action left it, so its triggers have to be asked."""


@dataclass
class Merger:
    schema: Schema[Table]
    edited_rows: Literal["merge", "raise", "write what merges"] = "merge"
    """The last is for asking triggers, which may turn out to own the cells that do not merge."""
    kept_by_triggers: frozenset[str] = frozenset()
    """Tables in which a value may be a count, which later work can bring back to what it was."""
    deviations: dict[tuple[str, str], tuple[State, State | None]] = field(default_factory=dict)
    """Each row, as it was and as it became, whose undo was not simply the action's inverse."""
    unmerged: set[tuple[str, str]] = field(default_factory=set)
    """The rows, by table and key, in which it left out a cell that someone has changed since."""

    def update(
        self, batch: Batch, at: int, before: State, after: State, now: State
    ) -> dict[str, Cell] | Conflict:
        """The cells to write, in a row that the action updated."""
        key = batch.changes[at][0]
        changed = {name: cell for name, cell in before.items() if not same(cell, after[name])}
        if len(now) >= len(after) and after.items() <= now.items():
            merged = merge_update(before, after, now)
            if not isinstance(merged, str):
                return merged
        if self.edited_rows == "raise":
            raise RowEdited
        if self.edited_rows == "write what merges":
            if any(now.get(c) not in (cell, after[c]) for c, cell in changed.items()):
                self.unmerged.add((batch.collection, key))
            return {c: cell for c, cell in changed.items() if c in now and same(now[c], after[c])}
        table = self.schema.tables[batch.collection]
        if is_another_row(table, before, after, now, batch.layout.get("clocks", ())):
            return conflicts.another_row(batch.collection, key, now)
        is_own = batch.collection not in self.kept_by_triggers and at not in batch.by_trigger
        clocks = _forgivable(batch, changed, after, now)
        merged = merge_update(before, after, now, clocks, accept_restored=is_own)
        if isinstance(merged, str):
            return conflicts.edited(batch.collection, key, merged, now)
        if merged != changed:
            self.deviations[batch.collection, key] = now, {**now, **merged}
        return merged

    def removal(
        self, batch: Batch, key: str, after: State, now: State, filled_in: str | None
    ) -> Conflict | None:
        """For a row that the action inserted. `filled_in` is a newer column that has a value."""
        column = edited_column(after, now) or filled_in
        if column is None or self.edited_rows == "write what merges":
            return None
        return conflicts.edited(batch.collection, key, column, now)

    def is_spent(self, batch: Batch, at: int) -> bool:
        """For a row that is gone: whether a trigger had added it, as to an outbox since emptied."""
        key, before, after = batch.changes[at]
        if before is not None or not batch.layout["key"] or at not in batch.by_trigger:
            return False
        state = dict(zip(batch.columns, after or (), strict=True))
        self.deviations[batch.collection, key] = state, state
        return True


def is_named_like_a_stamp(column: str) -> bool:
    return bool(MODIFIED_AT.search(column) or _CREATED_AT.search(column))


def is_another_row(
    table: Table, before: State, after: State, now: State, clocks: Collection[str] = ()
) -> bool:
    """Whether the row was probably deleted, and its key given to a new one."""
    untouched = [c for c in after if c in now and same(before[c], after[c])]
    telling = [c for c in untouched if c not in table.key and not _is_blank(table, c, after[c])]
    differing = [c for c in telling if not same(after[c], now[c])]
    if any(_CREATED_AT.search(c) and moment_of(after[c]) for c in differing):
        return True
    if not table.reuses_keys:
        return False
    # A value that the action wrote, and that a new row would not have, speaks for the old row.
    written = [c for c in after if c in now and c not in untouched]
    if not all(same(after[c], now[c]) or c in clocks for c in written):
        return False
    if all(_is_blank(table, c, after[c]) or not same(after[c], now[c]) for c in written):
        return 2 * len(differing) > len(telling)
    return len(differing) == len(telling) >= 3


def _forgivable(batch: Batch, changed: State, after: State, now: State) -> list[str]:
    """The clocks that may have ticked again without anyone having redone the action's work.

    A trigger's stamp always may. One that the statement set, such as `paid_at`, is data, unless it
    is a time of modification, and an edit of another column, or one that put a cell back,
    explains the new time.
    """
    stamps = batch.layout.get("stamps", ())
    explained = any(same(cell, now.get(c)) for c, cell in changed.items()) or any(
        c not in changed and not same(cell, after.get(c)) for c, cell in now.items()
    )
    return [
        name
        for name in batch.layout.get("clocks", ())
        if name in stamps or (explained and MODIFIED_AT.search(name))
    ]


def _is_blank(table: Table, column: str, cell: Cell) -> bool:
    default = table.column(column).default or ""
    return cell in (None, "", 0) or str(cell) == default.strip("'")
