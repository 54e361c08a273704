"""Loads aggregates. Raises `NotFound` for one that is missing, or that the caller may not see."""

import re
from collections.abc import Sequence
from typing import Any

from ...domain.action import Action, Status
from ...domain.aggregate import Aggregate, Ref
from ...domain.errors import ContentsUnavailable, InvalidRequest, NotFound
from ...domain.principal import Caller, Principal
from ...domain.run import Run
from ..ports.store import A, ActionFilter, Journal, Store, Window
from .visibility import VisibleTo

GONE = "The words are no longer in the journal."
_SHORT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f-]{0,26})?", re.IGNORECASE)


def load_existing(store: Store, kind: type[A], id: str) -> A:
    if (aggregate := store.load(kind, id)) is None:
        raise not_found(kind, id)
    return aggregate


def load_action(store: Store, id: str, seen_by: Caller | None = None) -> Action:
    action = load_existing(store, Action, id)
    if seen_by and not _may_see(store, seen_by, action):
        raise not_found(Action, id)
    return action


def is_short_id(text: str) -> bool:
    return _SHORT_ID.fullmatch(text) is not None


def full_action_id(store: Store, text: str, caller: Caller) -> str:
    """The ID of the one visible action that begins with `text`, or else `text` itself."""
    if not is_short_id(text):
        return text
    found = [
        action.id
        for action in store.load_many(Action, store.views.actions_beginning(text.lower()))
        if _may_see(store, caller, action)
    ]
    if len(found) > 1:
        raise InvalidRequest(f"'{text}' begins several actions' IDs: {', '.join(found)}. Give one.")
    return found[0] if found else text


def _may_see(store: Store, caller: Caller, action: Action) -> bool:
    return caller.may_see(action.proposed.proposer) and VisibleTo(store, caller).action(action)


def load_run(store: Store, id: str, seen_by: Caller | None = None) -> Run:
    run = load_existing(store, Run, id)
    if seen_by and not (seen_by.may_see(run.opened.owner) and VisibleTo(store, seen_by).run(id)):
        raise not_found(Run, id)
    return run


def action_ids(store: Store, statuses: Sequence[Status], run_id: str | None = None) -> list[str]:
    return [id for _, id in store.views.actions(ActionFilter(run_id, statuses), Window())]


def load_caller(store: Store, name: str) -> Caller:
    """With the role, grants and stage that they have now."""
    return Caller.built_in(name) or load_existing(store, Principal, name).as_caller()


def read_if_kept(journal: Journal, ref: Ref | None) -> Any:
    """None for an entry that has expired or was purged, so that its events stay readable."""
    try:
        return None if ref is None else journal.read(ref)
    except ContentsUnavailable:
        return None


def not_found(kind: type[Aggregate], id: str) -> NotFound:
    return NotFound(f"There is no {kind.TOPIC} '{id[:80]}'.")
