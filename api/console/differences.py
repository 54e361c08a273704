"""Items before and after, laid out as tables with the changed cells marked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ...application.messages.answers import ChangeAnswer
from ...application.review.file_texts import is_file, with_note_for_text
from ...domain import tool_call
from .values import USUAL, Cell, change_of, value_of

_OF_A_MESSAGE = ("subject", "from", "date", "folder", "flags", "labels", "to", "size")
_MOST_ABREAST = 3
"""With more changed columns than this, some would be off the screen."""
_MOST_IN_A_LINE = 5


@dataclass(frozen=True)
class Row:
    key: str
    kind: str
    cells: list[Cell]


@dataclass(frozen=True)
class Table:
    collection: str
    columns: list[str]
    changed: set[str]
    rows: list[Row]
    has_keys: bool
    """False where the first column already says which item it is."""

    @property
    def is_wide(self) -> bool:
        """Whether each item needs a block of its own, with one column under the other."""
        has_diff = any(cell.diff for row in self.rows for cell in row.cells)
        return has_diff or len(self.changed) > _MOST_ABREAST


@dataclass(frozen=True)
class Remark:
    """A note beside an item, to help a reviewer decide whether to exclude it."""

    title: str
    text: str = ""
    tone: str = "plain"


def tables(changes: Iterable[ChangeAnswer], budget: int = USUAL) -> list[Table]:
    grouped = groupby(map(_with_notes, changes), lambda it: it.collection)
    return [_table(name, list(rows), budget) for name, rows in grouped]


def summary(table: Table) -> str:
    """Its first item's change in a line, to tell similar actions apart."""
    row = table.rows[0]
    cells = list(zip(table.columns, row.cells, strict=True))
    told = [
        f"{name} edited" if it.diff else f"{name} {it.old} → {it.new}"
        for name, it in cells
        if it.old
    ]
    told = told or [f"{name} {it.new}" for name, it in cells if not it.new.is_note]
    if (more := len(told) - _MOST_IN_A_LINE) > 0:
        told[_MOST_IN_A_LINE:] = [f"{more} more"]
    return f"{table.collection} {value_of(row.key)}: {', '.join(told)}"


def side_by_side(
    states: Sequence[Mapping[str, Any] | None], budget: int = USUAL
) -> list[tuple[str, list[Cell | None], bool]]:
    """For each column: its cell in each state (None with no item), and whether they differ.

    A cell is compared with the one before it. The columns that differ come first.
    """
    states = [it and with_note_for_text(it) for it in states]
    rows = []
    for column in dict.fromkeys(name for state in states for name in state or ()):
        cells = [
            change_of((earlier or state).get(column), state.get(column), budget) if state else None
            for earlier, state in zip([None, *states], states, strict=False)
        ]
        rows.append((column, cells, len({repr(it.get(column)) for it in states if it}) > 1))
    return sorted(rows, key=lambda row: not row[2])


def _with_notes(change: ChangeAnswer) -> ChangeAnswer:
    """Where a file gets new contents, a text that is not at hand must not look like NULL."""
    before, after = change.before, change.after
    is_written = after and is_file(after) and after["sha256"] != (before or {}).get("sha256")
    if not (is_written or any("no_text" in it for it in (before, after) if it and is_file(it))):
        return change
    before, after = (it and dict(with_note_for_text(it)) for it in (before, after))
    return change.model_copy(update={"before": before, "after": after})


def _table(collection: str, changes: Sequence[ChangeAnswer], budget: int) -> Table:
    states = [state for it in changes for state in (it.before, it.after) if state]
    columns = list(dict.fromkeys(name for state in states for name in state))
    changed = {name for name in columns if any(_differs(it, name) for it in changes)}
    columns = _worth_showing(columns, changed, states)
    first = columns[:1]
    is_key = all(
        str((it.before or it.after or {}).get(c)) == it.key for it in changes for c in first
    )
    # What changes comes first, so that it is on the screen however wide the table is.
    is_named = is_key or first == ["subject"]
    columns.sort(key=lambda name: (not (is_named and name in first), name not in changed))
    rows = [Row(it.key, it.kind, [_cell(it, name, budget) for name in columns]) for it in changes]
    return Table(
        collection, columns, changed, rows, has_keys=not is_named and first != ["arguments"]
    )


def _worth_showing(
    columns: list[str], changed: set[str], states: Sequence[Mapping[str, Any]]
) -> list[str]:
    """All of a row's columns. For files, messages and calls, internal ones are hidden."""
    filled = {name for it in states for name in columns if it.get(name) not in (None, "", "[]")}
    if {"path", "sha256", "hard_link_to"} <= set(columns):
        # In a preview, None means that the system will choose the value.
        moved = {name for name in changed if all(it[name] is not None for it in states)}
        wanted = {"path", "type", "size", "target", "text"} | (moved - {"modified"})
        if "text" in changed and all(isinstance(it["text"], str) for it in states):
            wanted.discard("sha256")
        wanted |= {"modified"} - changed
    elif {"uidvalidity", "fingerprint", "subject"} <= set(columns):
        return [it for it in _OF_A_MESSAGE if it in filled | changed and it in columns]
    elif tuple(columns) == tool_call.COLUMNS:
        wanted = set(columns)
    else:
        return columns
    return [name for name in columns if name in wanted & filled]


def _differs(change: ChangeAnswer, column: str) -> bool:
    before, after = change.before, change.after
    return bool(before and after and repr(before.get(column)) != repr(after.get(column)))


def _cell(change: ChangeAnswer, column: str, budget: int) -> Cell:
    old, new = change.before or change.after or {}, change.after or change.before or {}
    return change_of(old.get(column), new.get(column), budget)
