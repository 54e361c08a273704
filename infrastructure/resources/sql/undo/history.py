"""Reads an action's place in a database's history from its markers."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from .....application.ports.rewrite import Commit

Place = Literal["in step", "as executed", "undone", "other", "missing"]
"""`in step` if the database and the ledger agree on the action's latest undo or redo."""


def place_of(markers: Sequence[Sequence[Any]]) -> Place:
    """For an action that is not in step. Its marker is its `undone_by` and its `rewritten_by`."""
    for undone_by, rewritten_by in markers:
        return "undone" if undone_by else "other" if rewritten_by else "as executed"
    return "missing"


def wanted_names(commits: Sequence[Commit]) -> list[str]:
    """Every attempt and action whose marker bears on these commits."""
    return [it for c in commits for it in (c.action_id, c.attempt, c.undone_in) if it]


def standing(commits: Sequence[Commit], markers: Iterable[Sequence[Any]]) -> set[str]:
    """The actions that are held as not undone.

    A marker is its attempt, action, `undone_by` and `rewritten_by`.
    Release 0.1.0 did not note an undo on the action's marker, so the undo's own counts too.
    """
    undone_by = {name: row[2] for row in markers for name in row[:2] if name}
    return {
        it.action_id
        for it in commits
        if undone_by.get(it.attempt, undone_by.get(it.action_id, "missing")) is None
        and it.undone_in not in undone_by
    }


def lost_redos(commits: Sequence[Commit], markers: Iterable[Sequence[Any]]) -> set[str]:
    """The redone actions that are held neither as they were executed, nor as they were redone."""
    rewritten_by = {name: row[3] for row in markers for name in row[:2] if name}
    return {
        it.action_id
        for it in commits
        if rewritten_by.get(it.attempt, rewritten_by.get(it.action_id, "missing"))
        not in (None, it.rewritten_in)
    }
