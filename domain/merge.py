"""Undo as a three-way merge of one item's states: before the action, after it, and now."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from .effect import Cell
from .moments import is_later

State = Mapping[str, Cell]

Take = Literal["now", "before", "difference"]
"""For an item that has changed since: keep that, overwrite it, or take the action's change off."""


@dataclass(frozen=True)
class Conflict:
    """Why one item cannot be restored without destroying later work."""

    collection: str | None
    key: str | None
    reason: str
    column: str | None = None
    now: State | None = None
    """The item as it stands, to show beside its state before and after."""
    obstacle: tuple[str, str] | None = None
    """The collection and key of another item that is in the way, such as a newer child row."""
    run_id: str | None = None
    """The run whose later work this is, if that is known already."""
    before: State | None = None
    after: State | None = None
    choices: tuple[Take, ...] = ()
    """What a person can choose for it. Nothing, unless it is about one of the action's items."""
    fingerprint: str = ""
    """Identifies the part of `now` that a choice would keep or overwrite."""


def same(one: Cell, other: Cell) -> bool:
    """Equal in value and in type: 1 is not 1.0."""
    return type(one) is type(other) and one == other


def merge_update(
    before: State,
    after: State,
    now: State,
    clocks: Collection[str] = (),
    *,
    accept_restored: bool = False,
) -> dict[str, Cell] | str:
    """The cells to put back, or else the name of a column that someone has changed since.

    Columns that the action left alone keep whatever they hold now, and a clock that has ticked
    again keeps the later time. With `accept_restored`, so does a cell that someone has put back.
    """
    restore: dict[str, Cell] = {}
    for column, written in after.items():
        if same(before[column], written):
            continue
        if column in now and same(now[column], written):
            restore[column] = before[column]
        elif accept_restored and column in now and same(now[column], before[column]):
            continue
        elif not (column in clocks and is_later(now.get(column), written)):
            return column
    return restore


def edited_column(after: State, now: State) -> str | None:
    """A column of an inserted item that someone has changed since, if there is one."""
    for column, written in after.items():
        if column in now and not same(now[column], written):
            return column
    return None
