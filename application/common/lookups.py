"""Loads an aggregate that must exist. To an agent, other principals' work does not."""

from typing import Any

from ...domain.action import Action
from ...domain.aggregate import Ref
from ...domain.errors import ContentsUnavailable, NotFound
from ...domain.principal import Caller, Principal
from ...domain.run import Run
from ..ports.store import Journal, Store

GONE = "The words are no longer in the journal."


def load_action(store: Store, id: str, seen_by: Caller | None = None) -> Action:
    action = store.load(Action, id)
    if action is None or _hidden(action.proposed.proposer, seen_by):
        raise NotFound(f"There is no action '{id[:80]}'.")
    return action


def load_run(store: Store, id: str, seen_by: Caller | None = None) -> Run:
    run = store.load(Run, id)
    if run is None or _hidden(run.opened.owner, seen_by):
        raise NotFound(f"There is no run '{id[:80]}'.")
    return run


def load_principal(store: Store, name: str) -> Principal:
    principal = store.load(Principal, name)
    if principal is None:
        raise NotFound(f"There is no principal '{name[:80]}'.")
    return principal


def load_caller(store: Store, name: str) -> Caller:
    """With the role, grants and stage that they have now."""
    return Caller.built_in(name) or load_principal(store, name).as_caller()


def read_if_kept(journal: Journal, ref: Ref | None) -> Any:
    """None for an entry that has expired or was purged, so that its events stay readable."""
    try:
        return None if ref is None else journal.read(ref)
    except ContentsUnavailable:
        return None


def _hidden(owner: str, caller: Caller | None) -> bool:
    return caller is not None and caller.is_agent and caller.name != owner
