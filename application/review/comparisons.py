"""Compares an action's preview with its stale one, and sums up its effect by column."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ...domain.action import Action
from ...domain.effect import Batch, Change, Effect, Image
from ...domain.principal import Caller
from ..actions.queries import change_answer, load_with_items
from ..common.secrets import Secrets
from ..messages.answers import ChangeAnswer
from ..ports.store import Store
from .column_summaries import ColumnSummary, by_column

Item = tuple[str, str]
"""A collection and a key."""

EXAMPLES = 20


@dataclass
class Sample:
    count: int = 0
    changes: list[ChangeAnswer] = field(default_factory=list)
    """The first few."""

    def add(self, batch: Batch, change: Change) -> None:
        self.count += 1
        if len(self.changes) < EXAMPLES:
            self.changes.append(change_answer(batch, change))


@dataclass
class Drift:
    """How a preview differs from the one that went stale."""

    joined: Sample = field(default_factory=Sample)
    left: Sample = field(default_factory=Sample)
    altered: Sample = field(default_factory=Sample)
    earlier: list[ChangeAnswer] = field(default_factory=list)
    """What the stale preview had for each of `altered.changes`."""


@dataclass(frozen=True)
class Comparisons:
    store: Store
    secrets: Secrets

    def drift(self, caller: Caller, action_id: str) -> Drift | None:
        action = self._action(caller, action_id)
        if action.stale_preview is None or action.preview is None:
            return None
        old = self.secrets.effect(action, action.stale_preview.effect)
        new = self.secrets.effect(action, action.preview.effect)
        # Only a hash of each item is held, so that a large effect need not fit in memory.
        unmatched: dict[Item, list[int]] = {}
        for item, _, change in _items(old):
            unmatched.setdefault(item, []).append(_hash(change))
        drift = Drift()
        for item, batch, change in _items(new):
            if not (hashes := unmatched.get(item)):
                drift.joined.add(batch, change)
            elif hashes.pop() != _hash(change):
                drift.altered.add(batch, change)
        for item, batch, change in _items(old) if any(unmatched.values()) else ():
            if unmatched[item]:
                unmatched[item].pop()
                drift.left.add(batch, change)
        altered = [(change.collection, change.key) for change in drift.altered.changes]
        earlier = _picked(old, set(altered))
        drift.earlier = [earlier[item] for item in altered]
        return drift

    def by_column(self, caller: Caller, action_id: str, collection: str) -> list[ColumnSummary]:
        """It reads all of that collection's changes."""
        action = self._action(caller, action_id)
        source = action.executed or action.preview
        return by_column(self.secrets.effect(action, source.effect), collection) if source else []

    def _action(self, caller: Caller, action_id: str) -> Action:
        caller.require("reviewer", "auditor", to="compare an action's items")
        return load_with_items(self.store, action_id, caller)


def _items(effect: Effect, collection: str | None = None) -> Iterator[tuple[Item, Batch, Change]]:
    for batch in effect.batches(collection):
        for change in batch.changes:
            yield (batch.collection, change[0]), batch, change


def _picked(effect: Effect, wanted: Collection[Item]) -> dict[Item, ChangeAnswer]:
    return {
        item: change_answer(batch, change)
        for collection in {collection for collection, _ in wanted}
        for item, batch, change in _items(effect, collection)
        if item in wanted
    }


def _hash(change: Change) -> int:
    def as_text(image: Image | None) -> str:
        return repr(image and list(image))

    return hash((as_text(change[1]), as_text(change[2])))
