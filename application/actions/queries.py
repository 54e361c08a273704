"""Reading the ledger: actions, their changes, and events. Each caller sees only what they may."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from ...domain.action import Action
from ...domain.action_events import PreviewSummary
from ...domain.aggregate import Ref
from ...domain.effect import Batch, Change, Image, affected_count, kind_of, shown
from ...domain.errors import Forbidden
from ...domain.principal import Caller
from ..common.lookups import action_ids, full_action_id, load_action, load_run
from ..common.paging import page, page_of_ids, position_in, window
from ..common.secrets import Secrets
from ..common.visibility import VisibleTo
from ..messages.answers import ActionAnswer, ChangeAnswer, EventAnswer, Page
from ..messages.requests import Order
from ..ports.clock import Clock
from ..ports.store import ActionFilter, EventFilter, Facets, LoggedEvent, Store, Window
from .presenting import has_output, present

F = TypeVar("F", bound=Facets)

_ENVELOPE = {"originator_id", "originator_version", "timestamp", "actor"}


@dataclass(frozen=True)
class ActionQueries:
    store: Store
    clock: Clock
    secrets: Secrets

    def present(self, action: Action) -> ActionAnswer:
        answer = present(self.store.read_ahead(_refs_shown([action])), action)
        return self.secrets.in_action(action, answer)

    def present_many(self, ids: Sequence[str]) -> list[ActionAnswer]:
        actions = self.store.load_many(Action, ids)
        outputs = [it.executed.effect for it in actions if it.executed and has_output(it)]
        journal = self.store.read_ahead(_refs_shown(actions), outputs)
        return [self.secrets.in_action(it, present(journal, it)) for it in actions]

    def action(self, caller: Caller, action_id: str) -> ActionAnswer:
        return self.present(load_action(self.store, action_id, caller))

    def actions(
        self, caller: Caller, where: ActionFilter, cursor: str | None, limit: int, order: Order
    ) -> Page[ActionAnswer]:
        if not caller.may_see(where.proposer):
            return Page(items=[])
        where = searchable(
            self.store, caller, replace(where, proposer=caller.agent_name or where.proposer)
        )
        visible = VisibleTo(self.store, caller)
        fetch = partial(self.store.views.find_actions, where)
        rows = visible.ids(fetch, window(cursor, limit, order), visible.action_id)
        found = page_of_ids(rows, limit, str)
        return Page(items=self.present_many(found.items), next_cursor=found.next_cursor)

    def waiting_ids(self, caller: Caller, run_id: str) -> list[str]:
        ids = action_ids(self.store, ("pending",), load_run(self.store, run_id, caller).id)
        return list(filter(VisibleTo(self.store, caller).action_id, ids))

    def changes(
        self,
        caller: Caller,
        action_id: str,
        cursor: str | None,
        limit: int,
        *,
        stale: bool = False,
        readable: bool = False,
    ) -> Page[ChangeAnswer]:
        """The real changes if it has executed, else the preview's, or the `stale` preview's."""
        action = load_with_items(self.store, action_id, caller)
        source = action.stale_preview if stale else action.executed or action.preview
        if source is None:
            return Page(items=[])
        access = caller.access(action.proposed.resource, self.clock.now())
        if caller.is_agent and isinstance(source, PreviewSummary):
            # A statement that was blocked for reading a table may have copied its values.
            reads = self.store.journal.read(source.details)["reads"]
            if lacking := access.lacks_to_read(reads):
                raise Forbidden(f"Its changes need {lacking}, which is outside your grants.")
        start, effect = position_in(cursor) or 0, self.secrets.effect(action, source.effect)
        items = []
        for batch, change in effect.window(start, limit):
            if caller.is_agent and not all(
                access.covers("read", p) for p in _places(batch, change)
            ):
                if readable:
                    continue
                raise Forbidden(f"You have no grant to read what changes in '{batch.collection}'.")
            items.append(change_answer(batch, change))
        more = start + limit < affected_count(source.changes)
        return Page(items=items, next_cursor=str(start + limit) if more else None)

    def events(
        self, caller: Caller, where: EventFilter, cursor: str | None, limit: int, order: Order
    ) -> Page[EventAnswer]:
        rows = events_for(self.store, caller, where, window(cursor, limit, order))
        return page(rows, limit, lambda row: row.position, event_answer)


def searchable(store: Store, caller: Caller, where: F) -> F:
    """The filter, narrowed to what this caller may see."""
    # Keys are contents, and a search by key would tell an agent what its grants hide.
    if where.key is not None:
        caller.require("reviewer", "auditor", to="search by an item's key")
    if not isinstance(where, EventFilter):
        return where
    action_id = where.action_id and full_action_id(store, where.action_id, caller)
    return replace(where, action_id=action_id, owner=caller.agent_name or where.owner)


def events_for(
    store: Store, caller: Caller, where: EventFilter, window: Window
) -> Sequence[LoggedEvent]:
    fetch = partial(store.views.events, searchable(store, caller, where))
    return VisibleTo(store, caller).events(fetch, window)


def load_with_items(store: Store, action_id: str, caller: Caller) -> Action:
    """A person sees their own proposal even if it was blocked for reaching beyond their grants."""
    action = load_action(store, action_id, caller)
    if action.preview and not VisibleTo(store, caller).items_of(action):
        raise Forbidden("What it changes is outside your grants.")
    return action


def _refs_shown(actions: Sequence[Action]) -> list[Ref]:
    """Most of the journal entries that `present` reads, to fetch in one query."""
    refs = [ref for it in actions for ref in (it.proposed.proposal, it.validated.verdict)]
    refs += [it.preview.details for it in actions if it.preview]
    refs += [it.executed.output for it in actions if it.executed and it.executed.output]
    return refs + [it.approval.message for it in actions if it.approval and it.approval.message]


def change_answer(batch: Batch, change: Change) -> ChangeAnswer:
    def state(image: Image | None) -> dict[str, Any] | None:
        return None if image is None else dict(zip(batch.columns, map(shown, image), strict=True))

    key, before, after = change
    return ChangeAnswer(
        collection=batch.collection,
        key=key,
        kind=kind_of(change),
        before=state(before),
        after=state(after),
    )


def event_answer(logged: LoggedEvent) -> EventAnswer:
    event = logged.event
    return EventAnswer(
        position=logged.position,
        type=event.TOPIC,
        stream=event.originator_id,
        version=event.originator_version,
        timestamp=event.timestamp,
        actor=event.actor,
        run_id=logged.run_id,
        action_id=logged.action_id,
        data=event.model_dump(mode="json", exclude=_ENVELOPE),
    )


def _places(batch: Batch, change: Change) -> list[str]:
    if batch.scope_column is None:
        return [batch.collection]
    image = change[1] or change[2] or ()
    return [str(image[batch.columns.index(batch.scope_column)])]
