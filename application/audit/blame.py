"""Every action that touched one row, file or message."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.action_events import Compensated, PartlyCompensated
from ...domain.audit.record import compact_json
from ...domain.errors import InvalidRequest, NotFound
from ...domain.principal import Caller
from ...domain.registration import Registration
from ..actions.presenting import approvals_of
from ..actions.queries import change_answer
from ..common.lookups import read_if_kept
from ..common.paging import BAD_CURSOR
from ..messages.answers import Page
from ..messages.requests import Order
from ..ports.store import Journal, Store
from .answers import BlameAnswer
from .ports import AuditViews, Item, Touch


@dataclass(frozen=True)
class Blame:
    store: Store
    views: AuditViews

    def of(
        self,
        caller: Caller,
        item: Item,
        cursor: str | None = None,
        limit: int = 100,
        order: Order = "oldest",
        *,
        attempts: bool = False,
    ) -> Page[BlameAnswer]:
        """With `attempts`, also the actions that would have touched it and have not executed."""
        caller.require("reviewer", "auditor", to="see who changed an item")
        if self.store.load(Registration, item.resource) is None:
            raise NotFound(f"There has never been a resource '{item.resource[:80]}'.")
        after, newest = _parsed(cursor), order == "newest"
        for key in _spellings(item.key):
            item = item._replace(key=key)
            if found := self.views.touches(
                item, after, limit + 1, attempts=attempts, newest=newest
            ):
                break
        touches = found[:limit]
        actions = self.store.load_many(Action, [touch.action_id for touch in touches])
        effects = [it.effect for action in actions if (it := action.executed or action.preview)]
        notes = [action.proposed.proposal for action in actions]
        notes += [it.approval.message for it in actions if it.approval and it.approval.message]
        journal = self.store.read_ahead(notes, effects)
        answers = [_answer(journal, item, *pair) for pair in zip(touches, actions, strict=True)]
        return Page(
            items=[answer for answer in answers if answer],
            next_cursor=f"{touches[-1][0]}-{touches[-1][1]}" if len(found) > limit else None,
        )


def _answer(journal: Journal, item: Item, touch: Touch, action: Action) -> BlameAnswer | None:
    """None if the action has had a new preview since the index found it."""
    source = action.executed or action.preview
    changes = journal.read_effect(source.effect).window(touch.place, 1) if source else ()
    change = next((change_answer(*it) for it in changes), None)
    if change is None or (change.collection, change.key) != (item.collection, item.key):
        return None
    proposal = read_if_kept(journal, action.proposed.proposal) or {}
    undos = (
        it for it in reversed(action.history) if isinstance(it, Compensated | PartlyCompensated)
    )
    undone = next(undos, None) if _is_undone(journal, action, item) else None
    undoer = action.undone_by or undone
    return BlameAnswer(
        action_id=action.id,
        run_id=action.run_id,
        status=action.status,
        operation=action.proposed.operation,
        proposer=action.proposed.proposer,
        reason=proposal.get("reason"),
        approvals=approvals_of(journal, action),
        proposed_at=action.proposed.timestamp,
        executed_at=action.executed.timestamp if action.executed else None,
        kind=change.kind,
        before=change.before,
        after=change.after,
        undone=undone is not None,
        undone_at=undone.timestamp if undone else None,
        undone_by=undoer.actor if undone and undoer else None,
    )


def _is_undone(journal: Journal, action: Action, item: Item) -> bool:
    """Of an action that is partly undone, only the items that an undo wrote are."""
    if not action.is_partly_undone:
        return action.compensated is not None
    effects = (journal.read_effect(part.effect) for part in action.undone)
    batches = (batch for effect in effects for batch in effect.batches(item.collection))
    return any(key == item.key for batch in batches for key, _, _ in batch.changes)


def _spellings(key: str) -> list[str]:
    """As typed and, for a composite key or a path, as the ledger would write it."""
    with suppress(ValueError, RecursionError):
        if key.startswith("["):
            return [key, compact_json(json.loads(key))]
    return list(dict.fromkeys([key, key.removeprefix("./")]))


def _parsed(cursor: str | None) -> tuple[int, int] | None:
    if not cursor:
        return None
    if found := re.fullmatch(r"([0-9]{1,17})-([0-9]{1,17})", cursor):
        return int(found[1]), int(found[2])
    raise InvalidRequest(BAD_CURSOR)
