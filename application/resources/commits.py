"""Finds a resource's latest commits in the log, so that a copy can be checked for their markers."""

from collections.abc import Iterator

from ...domain.action_events import (
    Compensated,
    CompensationStarted,
    Executed,
    ExecutionStarted,
    PartlyCompensated,
    Redone,
    RedoStarted,
)
from ..common.lookups import load_action
from ..ports.store import EventFilter, LoggedEvent, Store, Window

_CLAIMS = (ExecutionStarted, CompensationStarted, RedoStarted)
_TOPICS = [it.TOPIC for it in (*_CLAIMS, Executed, Compensated, PartlyCompensated, Redone)]


def latest_commits(store: Store, resource: str, generation: int) -> dict[str, str]:
    """Each attempt that may have been the last to commit, with words that name it.

    Sequences cannot say which that is: the log has none for an undo, and a restore from a backup
    sets them back. But whatever was recorded before an attempt was claimed committed before it,
    so the highest sequence is among those recorded since the last claim that led to a commit.
    """
    commits: dict[str, str] = {}
    for logged in _newest_first(store, resource):
        event = logged.event
        if isinstance(event, _CLAIMS):
            if event.attempt in commits:
                break
            continue
        action = load_action(store, logged.action_id or "")
        if action.proposed.resource_generation != generation:
            break
        earlier = action.history[: action.history.index(event)]
        if claims := [it for it in earlier if isinstance(it, _CLAIMS)]:
            undo = {Executed: "", Redone: "the redo of "}.get(type(event), "the undo of ")
            commits[claims[-1].attempt] = f"{undo}action {action.id}"
    return commits


def _newest_first(store: Store, resource: str) -> Iterator[LoggedEvent]:
    where, after = EventFilter(resource=resource, types=_TOPICS), None
    while page := store.views.events(where, Window(after, limit=50, newest_first=True)):
        yield from page
        after = page[-1].position
