"""Every action that touched one row, file or message."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches

from ...domain.action import Action
from ...domain.action_events import Compensated, PartlyCompensated
from ...domain.audit.record import compact_json
from ...domain.errors import InvalidRequest, NotFound
from ...domain.principal import Caller
from ...domain.registration import Registration
from ...domain.secret_values import HIDDEN
from ..actions.presenting import approvals_of
from ..actions.queries import change_answer
from ..common.lookups import read_if_kept
from ..common.paging import BAD_CURSOR
from ..common.secrets import Secrets
from ..common.visibility import VisibleTo
from ..messages.answers import Page
from ..messages.requests import Order
from ..ports.store import Journal, Store
from .answers import BlameAnswer
from .ports import AuditViews, Item, Touch


@dataclass(frozen=True)
class Blame:
    store: Store
    views: AuditViews
    secrets: Secrets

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
        if not (caller.knows_of(item.resource) and self.store.load(Registration, item.resource)):
            raise NotFound(f"There has never been a resource '{item.resource[:80]}'.")
        after, newest = _parsed(cursor), order == "newest"
        for spelt in self.spellings(item):
            if found := self.views.touches(
                spelt, after, limit + 1, attempts=attempts, newest=newest
            ):
                break
        touches = found[:limit]
        actions = self.store.load_many(Action, [touch.action_id for touch in touches])
        effects = [it.effect for action in actions if (it := action.executed or action.preview)]
        notes = [action.proposed.proposal for action in actions]
        notes += [it.approval.message for it in actions if it.approval and it.approval.message]
        journal = self.store.read_ahead(notes, effects)
        answers = [
            _answer(journal, self.secrets, spelt, touch, action)
            for touch, action in zip(touches, actions, strict=True)
            if VisibleTo(self.store, caller).items_of(action)
        ]
        return Page(
            items=[answer for answer in answers if answer],
            next_cursor=f"{touches[-1][0]}-{touches[-1][1]}" if len(found) > limit else None,
        )

    def collection_named(self, caller: Caller, typed: str) -> str:
        """As the ledger spells it, if only one collection could be meant."""
        alike = [] if caller.is_agent else self._collections_like(typed)
        return alike[0] if len(alike) == 1 else typed

    def hint_for(self, caller: Caller, typed: str) -> str | None:
        """What to try, if no action has touched a collection of this name."""
        if caller.is_agent or caller.is_limited or self._collections_like(typed):
            return None
        near = get_close_matches(typed.casefold(), self.views.collections(), 3, 0.5)
        advice = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        return f"No action has touched anything called '{typed[:80]}'.{advice}"

    def _collections_like(self, typed: str) -> list[str]:
        return [it for it in self.views.collections() if _plain(it) == _plain(typed)]

    def spellings(self, item: Item) -> Iterator[Item]:
        """As it was typed first, so that an exact name always wins."""
        keys = _key_spellings(item.key)
        yield from (item._replace(key=key) for key in keys)
        for collection in self._collections_like(item.collection):
            if collection != item.collection:
                yield from (Item(item.resource, collection, key) for key in keys)


def _answer(
    journal: Journal, secrets: Secrets, item: Item, touch: Touch, action: Action
) -> BlameAnswer | None:
    """None if the action has had a new preview since the index found it."""
    source = action.executed or action.preview
    changes = (
        secrets.effect(action, source.effect, journal).window(touch.place, 1) if source else ()
    )
    change = next((change_answer(*it) for it in changes), None)
    if not (change and change.collection == item.collection and change.key in (item.key, HIDDEN)):
        return None
    hide = secrets.hiding_for(action)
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
        reason=hide(proposal.get("reason")),
        approvals=[
            it.model_copy(update={"message": hide(it.message)})
            for it in approvals_of(journal, action)
        ],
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


def _key_spellings(key: str) -> list[str]:
    """As typed, as pasted with spaces or quotes, and as the ledger writes a list or a path."""
    bare = key.strip()
    with suppress(ValueError, RecursionError):
        if bare.startswith("["):
            return [key, compact_json(json.loads(bare))]
    return list(dict.fromkeys([key, bare, bare.strip("'\""), bare.removeprefix("./")]))


def _plain(collection: str) -> str:
    return re.sub(r"^(public|main)\.", "", collection.strip().replace('"', "").casefold())


def _parsed(cursor: str | None) -> tuple[int, int] | None:
    if not cursor:
        return None
    if found := re.fullmatch(r"([0-9]{1,17})-([0-9]{1,17})", cursor):
        return int(found[1]), int(found[2])
    raise InvalidRequest(BAD_CURSOR)
