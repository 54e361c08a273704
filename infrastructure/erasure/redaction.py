"""All that erasing one item takes. It is worked out with no lock, and written in one commit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...application.audit.answers import Mention
from ...application.audit.ports import Item, Links, Words
from ...application.common.lookups import load_action, read_if_kept
from ...application.ports.store import VersionConflict
from ...domain.aggregate import Ref
from ...domain.errors import ContentsUnavailable
from ..journal.entries import PendingContents
from ..journal.tiers import JournalTiers
from ..projections.followers.items import forget_item_of_action
from ..store.store import SqlStore
from . import images
from .effects import Reducer
from .entries import Entries, Entry, Owner
from .lineage import KeptEffect, Lineage
from .mentions import mention, mentions_in
from .notes import Conflicts, Notes, conflicts_in
from .traces import Traces

_EVENTS_AT_ONCE = 1_000


class JournalRedaction:
    def __init__(
        self, store: SqlStore, tiers: JournalTiers, shown: Words, item: Item, links: Links
    ) -> None:
        self._store, self._tiers, self._shown, self._item = store, tiers, shown, item
        self._position, self._entries = store.log.size(), Entries(store)
        self.replaced: dict[str | None, dict[Ref, Ref]] = {}
        self.altered: set[str] = set()
        self.mentions: list[Mention] = []
        self._contents: dict[str | None, PendingContents] = {}
        self._deleted = defaultdict[str | None, set[Ref]](set)
        self._indexed: set[tuple[str, str, str]] = set()
        """The action, the collection and the key of each change that goes."""
        self._values: set[str] = set()
        self._refusals: set[str] = set()
        self._files = defaultdict[str, set[str]](set)
        """By run, the contents that go."""
        self._owners: dict[str, Owner] = {}
        self._effects: list[KeptEffect] = []
        self._with_conflicts: list[Entry] = []
        self._needed = defaultdict[str, set[str]](set)
        """By run, the contents that other items need."""

        self._read_resource()
        self._lineage = Lineage(item.collection, item.key, self._effects)
        self._reduce_effects(Reducer(self._lineage, links))
        self._reduce_notes()

    @property
    def unreadable_count(self) -> int:
        return len(self._entries.unreadable)

    def check(self) -> None:
        log, size = self._store.log, self._store.log.size()
        runs = {f"run:{run_id}" for run_id in self.replaced}
        for after in range(self._position, size, _EVENTS_AT_ONCE):
            for it in log.events_between(after, min(size, after + _EVENTS_AT_ONCE)):
                stream = it.event.originator_id
                if it.action_id in self.altered or stream in runs or stream in self._refusals:
                    raise VersionConflict(stream)
                if stream.startswith("item_erasure:") or any(
                    self._may_hold_item(it.action_id, ref) for ref in it.event.effect_refs()
                ):
                    raise VersionConflict(stream)

    def write(self) -> None:
        for run_id, refs in self._deleted.items():
            self._tiers.erase_entries(run_id, refs)
            self._store.journal.write(self._contents[run_id])
        for run, hashes in self._files.items():
            self._tiers.erase_files(run, hashes - self._needed[run])
        for action_id, collection, key in self._indexed:
            forget_item_of_action(self._store.db, action_id, collection, key)

    def _read_resource(self) -> None:
        """An effect that no event names is taken to be of this resource. Nothing will undo it."""
        resource, journal = self._item.resource, self._store.journal
        for run_id in self._entries.runs_on(resource):
            owners, entries = self._entries.of_run(run_id)
            self._owners |= {id: it for id, it in owners.items() if it.resource == resource}
            for entry in entries:
                if not entry.is_effect:
                    if any(conflicts_in(entry.value)):
                        self._with_conflicts.append(replace(entry, value=None))
                elif entry.owner is None or entry.owner.resource == resource:
                    self._effects.append(KeptEffect(entry, journal.read_effect(entry.ref)))
                else:
                    self._needed[run_id].update(entry.value["attachments"])

    def _reduce_effects(self, reducer: Reducer) -> None:
        for kept in self._effects:
            entry, run_id = kept.entry, kept.entry.run_id or ""
            it = reducer.reduce(kept, self._new_contents(run_id))
            self._needed[run_id].update(it.attachments if it else kept.effect.attachments)
            if it is None:
                continue
            self._replace(entry, it.ref)
            self._deleted[run_id].update(it.old_parts)
            for batch, change in it.taken:
                self._values.update(images.texts_of(batch, change))
                hashes = (images.contents_of(batch, image) for image in change[1:])
                self._files[run_id].update(filter(None, hashes))
                if entry.owner:
                    self._indexed.add((entry.owner.id, batch.collection, change[0]))

    def _reduce_notes(self) -> None:
        resource, conflicts = self._item.resource, Conflicts(self._lineage, self._owners)
        self._take_values_of(conflicts)
        lineage, touched = self._lineage, {id for id, _, _ in self._indexed}
        traces = Traces(lineage.collections, lineage.keys, self._values, self._others_values())
        notes = Notes(resource, conflicts, traces, touched, self._key_columns(), self._params_of)
        on_resource = {None, *self._entries.runs_on(resource)}
        for entry in self._all_notes():
            value = notes.without_item(entry) if entry.run_id in on_resource else entry.value
            if value != entry.value:
                self._replace(entry, self._new_contents(entry.run_id).note(value))
                if entry.run_id is None and entry.named_by:
                    self._refusals.add(entry.named_by.event.originator_id)
            self.mentions += mentions_in(entry, value, resource, traces, touched, self._shown)
        self.mentions += self._other_items(traces)
        self.mentions.sort(key=lambda it: it.position or 0)

    def _take_values_of(self, conflicts: Conflicts) -> None:
        """A conflict shows the item as someone else left it, which no effect may have."""
        for entry in self._with_conflicts:
            for it in conflicts_in(read_if_kept(self._store.journal, entry.ref)):
                if conflicts.is_about_it(entry, it):
                    self._values.update(images.texts_in(it.get("now") or {}))

    def _all_notes(self) -> Iterator[Entry]:
        for run_id in self._entries.runs():
            yield from (it for it in self._entries.of_run(run_id)[1] if not it.is_effect)
        yield from self._entries.of_no_run()

    def _others_values(self) -> Iterator[tuple[str, str]]:
        for kept in self._effects:
            for batch in kept.batches(self._lineage.collections.__contains__):
                for change in batch.changes:
                    if not self._lineage.has_change(kept, batch, change):
                        yield from ((change[0], it) for it in images.texts_of(batch, change))

    def _other_items(self, traces: Traces) -> Iterator[Mention]:
        """Such as a row that a trigger logged, or a copy of the file."""
        seen: set[tuple[str, str]] = set()
        for kept in self._effects:
            for batch in kept.batches(lambda _: True):
                for change in batch.changes:
                    name = batch.collection, change[0]
                    is_alike = traces.has_value("\n".join(images.texts_of(batch, change)))
                    if (
                        is_alike
                        and name not in seen
                        and not self._lineage.has_change(kept, batch, change)
                    ):
                        seen.add(name)
                        yield mention(kept.entry, "item", " ".join(name))

    def _key_columns(self) -> list[str]:
        is_wanted = self._lineage.collections.__contains__
        layouts = (batch.layout for kept in self._effects for batch in kept.batches(is_wanted))
        return next((it["key"] for it in layouts if "key" in it), [])

    def _params_of(self, action_id: str) -> Any:
        proposal = load_action(self._store, action_id).proposed.proposal
        return (read_if_kept(self._store.journal, proposal) or {}).get("params")

    def _may_hold_item(self, action_id: str | None, ref: Ref) -> bool:
        """For an effect that was written after the search."""
        if load_action(self._store, action_id or "").proposed.resource != self._item.resource:
            return False
        try:
            effect = self._store.journal.read_effect(ref)
            batches = (it for name in self._lineage.collections for it in effect.batches(name))
            keys = (images.keys_of(batch, it) for batch in batches for it in batch.changes)
            return any(self._lineage.keys.intersection(it) for it in keys)
        except ContentsUnavailable:  # Its run was purged.
            return False

    def _new_contents(self, run_id: str | None) -> PendingContents:
        return self._contents.setdefault(run_id, PendingContents(run_id))

    def _replace(self, entry: Entry, ref: Ref) -> None:
        self.replaced.setdefault(entry.run_id, {})[entry.ref] = ref
        self._deleted[entry.run_id].add(entry.ref)
        if entry.owner:
            self.altered.add(entry.owner.id)
