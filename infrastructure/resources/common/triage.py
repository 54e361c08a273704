"""Sorts an effect's items into those that can be reversed and those that cannot, by trying.

Each round tries what is left. The items that conflict are set aside, or changed as a person chose,
and the items that belong with them follow. Only a round with no conflict writes anything, so every
constraint and rule has had its say on exactly the items that are written.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ....application.ports.resource import UndoConflict
from ....application.ports.rewrite import Rewrite, Rewritten
from ....domain.effect import Batch, Change, Effect
from ....domain.merge import Conflict, State, Take, same
from ...journal.packing import PackedEffect
from .culprits import CulpritSearch
from .effects import inverted, state_of, subset
from .item_store import Conflicts
from .items import STAYING, Fate, Indivisible, Items, Try

_ROUNDS = 25


class Triage:
    def __init__(self, items: Items, effect: Effect, rewrite: Rewrite) -> None:
        self._items, self._effect, self._rewrite = items, effect, rewrite
        self._known = Conflicts(rewrite.known_conflicts())
        self._met = Conflicts()
        self._fates: dict[int, Fate] = {}
        self._by_products: set[int] = set()
        """Those among the fates."""
        self._followers: set[int] = set()
        """Those that have no conflict of their own."""
        self._search = CulpritSearch(items)

    def fate_of(self, collection: str | None, key: str | None) -> Fate | None:
        return self._fates.get(hash((collection, key)))

    @property
    def has_met_conflicts(self) -> bool:
        return bool(self._fates)

    def run(self, *, may_have_followers: bool = False) -> Rewritten:
        """Raises `UndoConflict`, after which the caller must throw away what was written."""
        if is_prepared := may_have_followers or bool(self._rewrite.erased):
            self._effect = self._items.prepare(self._effect)
        if may_have_followers:
            self._follow()
        found: Sequence[Conflict] = ()
        with suppress(Indivisible, _Unsettled):
            for turn in range(_ROUNDS):
                try:
                    tried = self._try()
                except UndoConflict as refusal:
                    found = refusal.conflicts
                else:
                    return self._result(*tried)
                if turn == 0 and not is_prepared:
                    self._effect = self._items.prepare(self._effect)
                if not self._take_in(found):
                    break
                found = ()
        left = self._left()
        left.extend(found)
        raise UndoConflict(left or Conflicts(self._met))

    def _try(self) -> tuple[Try, Rewritten]:
        it = self._going()
        known = Conflicts(c for c in self._known if not self.fate_of(c.collection, c.key))
        with self._items.atomically():
            try:
                written = self._items.reverse(it)
            except UndoConflict as refusal:
                if not known:
                    raise
                found = Conflicts(refusal.conflicts)
                found.extend(known)
                raise UndoConflict(found) from None
            if known:
                raise UndoConflict(known)
        return it, written

    def _going(self) -> Try:
        has_erased = bool(self._rewrite.erased)
        if not (self._fates or has_erased):
            return Try(self._effect)
        own = (it for name, it in self._fates.items() if name not in self._by_products)
        is_split = has_erased or any(fate in STAYING for fate in own)
        if not is_split and any(self._fates[it] == "left" for it in self._by_products):
            raise _Unsettled
        going = PackedEffect.of(self._revised(it, is_split) for it in self._effect.batches())
        is_revised = not set(self._fates.values()) <= set(STAYING)
        keeps = has_erased or "now" in self._fates.values()
        return Try(going, is_revised, self._withheld if is_split else None, keeps)

    @cached_property
    def _withheld(self) -> Effect:
        items = self._items
        return PackedEffect.of(subset(it, items.by_products(it)) for it in self._effect.batches())

    def _revised(self, batch: Batch, is_split: bool) -> Batch:
        changes, dropped = (
            list(batch.changes),
            set(self._items.by_products(batch) if is_split else ()),
        )
        for at, change, fate, conflict in self._with_fates(batch):
            if fate == "left" or fate == "now":
                dropped.add(at)
            elif fate == "merged":
                changes[at] = self._items.around(batch, change, conflict) or change
            elif fate != "salvaged":
                changes[at] = self._items.overwriting(batch, change, conflict.now)[fate]
            elif parts := self._items.salvage(batch, change, conflict):
                changes[at] = parts[0]
                if repr(parts[0][1]) == repr(parts[0][2]):
                    dropped.add(at)
        kept = (at for at, it in enumerate(changes) if at not in dropped and (it[1] or it[2]))
        return subset(replace(batch, changes=changes), kept)

    def _remainder(self, batch: Batch, is_split: bool) -> Batch:
        changes, kept = list(batch.changes), set(self._items.by_products(batch) if is_split else ())
        for at, change, fate, conflict in self._with_fates(batch):
            if fate == "salvaged" and (parts := self._items.salvage(batch, change, conflict)):
                changes[at] = parts[1]
            if fate in ("left", "salvaged"):
                kept.add(at)
        return subset(replace(batch, changes=changes), sorted(kept))

    def _kept(self, batch: Batch) -> Batch:
        fates = (self.fate_of(batch.collection, key) for key, _, _ in batch.changes)
        return subset(batch, (at for at, fate in enumerate(fates) if fate == "now"))

    def _with_fates(self, batch: Batch) -> Iterator[tuple[int, Change, Fate, Conflict]]:
        for at, change in enumerate(batch.changes):
            item = batch.collection, change[0]
            if (fate := self.fate_of(*item)) and (conflict := self._met.get(item)):
                yield at, change, fate, conflict

    def _result(self, it: Try, written: Rewritten) -> Rewritten:
        if not (self._fates or self._rewrite.erased):
            return written
        is_split, left = it.withheld is not None, None
        kept_count = sum(fate in ("now", "merged") for fate in self._fates.values())
        left_count = sum(
            fate in ("left", "salvaged") and name not in self._by_products
            for name, fate in self._fates.items()
        )
        if conflicts := self._left(without_by_products=is_split):
            if not (self._rewrite.skips_items and (it.effect.counts or kept_count)):
                raise UndoConflict(conflicts, 0 if it.effect.counts or kept_count else left_count)
            left = PackedEffect.of(self._remainder(b, is_split) for b in self._effect.batches())
        return replace(
            written,
            effect=written.effect or inverted(it.effect),
            restored=it.effect.counts,
            left=left,
            kept=PackedEffect.of(map(self._kept, self._effect.batches())) if it.keeps else None,
            conflicts=conflicts,
            left_count=left_count,
            kept_count=kept_count,
        )

    def _left(self, *, without_by_products: bool = False) -> Conflicts:
        """Settling these settles their followers too, so those are listed only if alone."""

        def other_than(*hidden: set[int]) -> Conflicts:
            return Conflicts(
                it
                for it in self._met
                if self.fate_of(it.collection, it.key) in ("left", "salvaged")
                and not any(hash((it.collection, it.key)) in names for names in hidden)
            )

        by_products = self._by_products if without_by_products else set()
        left = other_than(by_products, self._followers) or other_than(by_products)
        left.extend(self._rewrite.erased)
        return left

    def _take_in(self, found: Sequence[Conflict]) -> bool:
        """Give a fate to each item that conflicts. Returns whether that changed anything."""
        indexed = found if isinstance(found, Conflicts) else Conflicts(found)
        if not self._decide(indexed):
            in_parts = self._going()._replace(withheld=self._withheld)
            if not self._decide(Conflicts(self._search.among(in_parts))):
                return False
        self._follow()
        return True

    def _follow(self) -> None:
        while True:
            found, forced = Conflicts(), dict[int, Fate]()
            for conflict, fate in self._items.followers(self._effect, self.fate_of):
                if self.fate_of(conflict.collection, conflict.key) not in ("now", fate):
                    found.append(conflict)
                    name = hash((conflict.collection, conflict.key))
                    forced[name] = "now" if forced.get(name) == "now" else fate
            if not (found and self._decide(found, forced)):
                return

    def _decide(self, found: Conflicts, forced: Mapping[int, Fate] | None = None) -> bool:
        has_changed = False
        for whole in self._effect.batches() if found else ():
            name = whole.collection
            batch = subset(
                whole, (n for n, it in enumerate(whole.changes) if found.has((name, it[0])))
            )
            now = self._items.read(batch) if batch.changes else {}
            by_products = set(self._items.by_products(batch))
            for at, change in enumerate(batch.changes):
                item = name, change[0]
                earlier, conflict = self.fate_of(*item), found.get(item)
                if conflict is None or (earlier in STAYING and forced is None):
                    continue
                conflict = _described(conflict, batch, change, now.get(at))
                is_first = earlier is None and forced is None
                if is_first or (earlier == "salvaged" and forced is None):
                    conflict = replace(conflict, choices=self._choices(batch, change, conflict))
                fate: Fate = "left"
                if forced and forced[hash(item)] == "now":
                    fate = "now"
                elif (take := self._rewrite.choose(conflict)) and take in conflict.choices:
                    fate = take
                    is_edited = is_first and not (self._known.has(item) or at in by_products)
                    if take == "now" and is_edited and self._items.around(batch, change, conflict):
                        fate = "merged"
                elif is_first and self._items.salvage(batch, change, conflict):
                    fate = "salvaged"
                self._met.put(conflict)
                self._fates[hash(item)], has_changed = fate, True
                if forced or (
                    conflict.obstacle
                    and conflict.obstacle != item
                    and self.fate_of(*conflict.obstacle) in STAYING
                ):
                    self._followers.add(hash(item))
                if at in by_products:
                    self._by_products.add(hash(item))
        return has_changed

    def _choices(self, batch: Batch, change: Change, conflict: Conflict) -> tuple[Take, ...]:
        """Overwriting is no help for an item that is as it was left, with a rule in its way."""
        is_known = self._known.has((batch.collection, change[0]))
        possible = self._items.overwriting(batch, change, conflict.now).items()
        return "now", *(take for take, it in possible if is_known or not _is_same(it, change))


class _Unsettled(Exception):
    """A value that followed from the items is in conflict, and nobody has chosen for it."""


def _described(conflict: Conflict, batch: Batch, change: Change, now: State | None) -> Conflict:
    before, after = (None if it is None else state_of(batch, it) for it in change[1:])
    columns = [c for c in now or () if c not in batch.layout.get("clocks", ())]
    if before and after and not batch.scope_column:  # A row's other cells are not at stake.
        columns = [c for c in columns if c in after and not same(before[c], after[c])]
    shown = ascii(None if now is None else [(c, now[c]) for c in columns])
    fingerprint = hashlib.blake2b(shown.encode(), digest_size=8).hexdigest()
    return replace(
        conflict, before=before, after=after, now=now, choices=("now",), fingerprint=fingerprint
    )


def _is_same(one: Change, other: Change) -> bool:
    return all(
        repr(a and list(a)) == repr(b and list(b)) for a, b in zip(one[1:], other[1:], strict=True)
    )
