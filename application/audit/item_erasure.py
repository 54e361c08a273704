"""Erases one row, file or message from every run. The events stay, and the log verifies."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from ...domain.action import IN_FLIGHT, WAITING, Action
from ...domain.audit.item_erasure import ONLY, ItemErasures
from ...domain.effect import SCHEMA
from ...domain.errors import InvalidRequest, InvalidState, NotFound
from ...domain.principal import Caller
from ...domain.registration import Registration, ResourceAdded
from ..access.calls import CallRecorder
from ..actions.claims import Claims
from ..actions.record import Recordings
from ..common.lookups import action_ids
from ..ports.clock import Clock
from ..ports.resource import Link
from ..ports.retention import Tiers
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from .answers import ItemErasureAnswer
from .blame import Blame
from .ports import AuditViews, Item, Links, Redaction
from .requests import ForgetItem

LISTED = 1_000
_TRIES = 5
_OF_TOOLS = {"tools", "caller"}
_CANCELLED = "An item in its preview was erased. Propose it again if it is still wanted."
_BUSY = "Nothing was erased: {}. Try again, or freeze the resource first."


@dataclass(frozen=True)
class ItemEraser:
    store: Store
    clock: Clock
    calls: CallRecorder
    views: AuditViews
    blame: Blame
    registry: Registry
    claims: Claims
    recordings: Recordings
    tiers: Tiers
    search: Callable[[Item, Links], Redaction]

    def forget(self, caller: Caller, request: ForgetItem) -> ItemErasureAnswer:
        """No error and no record of a refusal has the key. A repeat finishes what a kill left."""
        with self.calls.recording(caller, "forget_item"):
            caller.require(to="erase an item")
            self._require_items(request.resource)
            self._catch_up(request.resource)
            item = self._as_spelt(caller, Item(request.resource, request.collection, request.key))
            answer = self._erase(caller, item, dry_run=request.dry_run)
        if not request.dry_run:
            self.tiers.tidy()
        return answer

    def _erase(self, caller: Caller, item: Item, *, dry_run: bool) -> ItemErasureAnswer:
        for _ in range(_TRIES):
            found = self.search(item, partial(self._links, item.resource))
            actions = self.store.load_many(Action, sorted(found.altered))
            waiting = [it for it in actions if it.status in WAITING]
            erasure_id = str(uuid4()) if found.replaced and not dry_run else None
            try:
                if erasure_id:
                    self._save(caller, item, erasure_id, found, waiting)
            except VersionConflict:
                continue
            return ItemErasureAnswer(
                erasure_id=erasure_id,
                dry_run=dry_run,
                resource=item.resource,
                collection=item.collection,
                entry_count=sum(map(len, found.replaced.values())),
                run_ids=sorted(filter(None, found.replaced)),
                action_ids=[it.id for it in actions],
                cancelled=[it.id for it in waiting],
                mentions=list(found.mentions[:LISTED]),
                mention_count=len(found.mentions),
                unreadable_count=found.unreadable_count,
            )
        raise InvalidState(_BUSY.format("the item or its runs keep changing"), retry_after=5)

    def _save(
        self, caller: Caller, item: Item, erasure_id: str, found: Redaction, waiting: list[Action]
    ) -> None:
        """A waiting action is cancelled, since nobody could now see all that it would do."""
        stamp = self.clock.stamp(caller.name)
        erasures = self.store.load(ItemErasures, ONLY) or ItemErasures(ONLY)
        for run_id, replaced in found.replaced.items():
            erasures.record(stamp, erasure_id, (item.resource, item.collection), run_id, replaced)
        for action in waiting:
            why = self.store.journal.keep_note(action.run_id, _CANCELLED)
            action.cancel(stamp, why)

        def at_rest() -> None:
            found.check()
            if not found.altered.isdisjoint(action_ids(self.store, IN_FLIGHT)):
                raise InvalidState(_BUSY.format("an action on it is executing"), retry_after=5)
            if found.replaced.keys() & self.store.views.runs_rolling_back():
                raise InvalidState(_BUSY.format("a run of it is rolling back"), retry_after=5)

        self.store.save(*waiting, erasures, guard=at_rest, along_with=found.write)

    def _links(self, resource: str, collections: Collection[str]) -> Sequence[Link]:
        """Empty for a resource that was removed, since nothing can be undone on it."""
        is_guarded = resource in self.store.views.resources()
        return self.registry.resource(resource).links(collections) if is_guarded else ()

    def _require_items(self, resource: str) -> None:
        """Also accepts a resource that was removed, since the journal still has its contents."""
        stream = Registration.stream(resource)
        history = self.views.histories([stream]).get(stream, ())
        kinds = {it.event.kind for it in history if isinstance(it.event, ResourceAdded)}
        if not kinds:
            raise NotFound(f"There has never been a resource '{resource[:80]}'.")
        if kinds <= _OF_TOOLS:
            raise InvalidRequest("A tool call has no items of its own. Purge its run instead.")

    def _catch_up(self, resource: str) -> None:
        """Takes in what a dead worker or a folder's snapshot still holds apart from the journal."""
        self.claims.settle_all_abandoned()
        for name, recorder in self.recordings.recorders():
            if name == resource:
                recorder.refresh()
                self.recordings.record_observed(name)

    def _as_spelt(self, caller: Caller, typed: Item) -> Item:
        if typed.collection == SCHEMA:
            raise InvalidRequest("A schema's objects cannot be erased. Purge their run instead.")
        if hint := self.blame.hint_for(caller, typed.collection):
            raise NotFound(hint)
        for item in self.blame.spellings(typed):
            if self.views.touches(item, None, 1, attempts=True, newest=False):
                return item
        return typed._replace(collection=self.blame.collection_named(caller, typed.collection))
