"""Items before and after, laid out as tables with the changed cells marked."""

import base64
import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby
from typing import Any

from ...application.messages.answers import ChangeAnswer
from ...domain import tool_call

LONGEST_SHOWN = 4_000
MOST_LINES_COMPARED = 1_000

_CONTEXT = 200
_OF_A_MESSAGE = ("subject", "from", "date", "folder", "flags", "labels", "to", "size")


@dataclass(frozen=True)
class Value:
    text: str
    is_note: bool = False
    """True for a placeholder such as NULL, which must not look like the string "NULL"."""
    cut: str = ""


@dataclass(frozen=True)
class Cell:
    old: Value | None
    """None if the cell is unchanged."""
    new: Value
    lines: Sequence[tuple[str, str]] = ()
    """For text of several lines: each with its sign, as in a unified diff."""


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


@dataclass(frozen=True)
class Remark:
    """A note beside an item, to help a reviewer decide whether to exclude it."""

    title: str
    text: str = ""
    tone: str = "plain"


def tables(changes: Iterable[ChangeAnswer]) -> list[Table]:
    return [_table(name, list(rows)) for name, rows in groupby(changes, lambda it: it.collection)]


def summary(change: ChangeAnswer) -> str:
    """One item's change in a line, to tell similar actions apart."""
    [table] = tables([change])
    cells = list(zip(table.columns, table.rows[0].cells, strict=True))
    told = [f"{name} {it.old.text[:40]} → {it.new.text[:40]}" for name, it in cells if it.old]
    told = told or [f"{name} {it.new.text[:40]}" for name, it in cells if not it.new.is_note]
    return f"{change.collection} {change.key[:60]}: {', '.join(told[:5])}"


def side_by_side(*states: Mapping[str, Any] | None) -> list[tuple[str, list[Value | None], bool]]:
    """For each column: its value in each state (None with no item), and whether they differ."""
    rows = []
    for column in dict.fromkeys(name for state in states for name in state or ()):
        cells = [state.get(column) for state in states if state is not None]
        values = [None if state is None else value_of(state.get(column)) for state in states]
        rows.append((column, values, len(set(map(repr, cells))) > 1))
    return rows


def value_of(cell: Any, start: int = 0) -> Value:
    match cell:
        case None:
            return Value("NULL", is_note=True)
        case "":
            return Value("empty", is_note=True)
        case {"base64": str(data)}:
            raw = base64.b64decode(data)
            told = f"SHA-256 {sha256(raw).hexdigest()[:12]}" if len(raw) > 16 else raw.hex(" ")
            return Value(f"{len(raw):,} bytes: {told}", is_note=True)
        case {"float": str(name)}:
            return Value(name, is_note=True)
    text = cell if isinstance(cell, str) else json.dumps(cell)
    if len(text) <= LONGEST_SHOWN:
        return Value(text)
    part = text[start : start + LONGEST_SHOWN]
    return Value(part, cut=f"characters {start + 1:,} to {start + len(part):,} of {len(text):,}")


def _table(collection: str, changes: Sequence[ChangeAnswer]) -> Table:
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
    rows = [Row(it.key, it.kind, [_cell(it, name) for name in columns]) for it in changes]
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
        wanted -= {"sha256"} if "text" in changed else set()
        wanted |= {"modified"} - changed
    elif {"uidvalidity", "fingerprint", "subject"} <= set(columns):
        return [it for it in _OF_A_MESSAGE if it in filled]
    elif tuple(columns) == tool_call.COLUMNS:
        wanted = set(columns)
    else:
        return columns
    return [name for name in columns if name in wanted & filled]


def _differs(change: ChangeAnswer, column: str) -> bool:
    before, after = change.before, change.after
    return bool(before and after and repr(before.get(column)) != repr(after.get(column)))


def _cell(change: ChangeAnswer, column: str) -> Cell:
    new = (change.after or change.before or {}).get(column)
    if not _differs(change, column):
        return Cell(None, value_of(new))
    old = (change.before or {}).get(column)
    if not (isinstance(old, str) and isinstance(new, str)):
        before, after = value_of(old), value_of(new)
        if before == after:  # Only the type differs, as with 1 and "1".
            before, after = value_of(json.dumps(old)), value_of(json.dumps(new))
        return Cell(before, after)
    # A long value is shown from where it starts to differ, or the change would be cut off.
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    start = max(0, (min(len(old), len(new)) if same is None else same) - _CONTEXT)
    return Cell(value_of(old, start), value_of(new, start), _lines(old, new))


def _lines(old: str, new: str) -> list[tuple[str, str]]:
    before, after = old.split("\n"), new.split("\n")
    if not 1 < max(len(before), len(after)) <= MOST_LINES_COMPARED:
        return []
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[3:]
    if sum(map(len, lines)) > 4 * LONGEST_SHOWN:
        return []
    return [("@", "⋯") if line[0] == "@" else (line[0], line[1:]) for line in lines]
