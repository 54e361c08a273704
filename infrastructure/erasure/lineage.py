"""Follows one item through changes of its key, moves, and renames of its table.

All that was ever under the key that was given counts. Another key counts only for the item's stay
under it, since other items may have had it before or since.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from ...domain.action_events import Executed, Validated
from ...domain.effect import SCHEMA, Batch, Change
from ...domain.errors import ContentsUnavailable
from ..journal.packing import PackedEffect, unpack
from . import images
from .entries import Entry, Owner

Stay = tuple[str, int]
"""One item's time under a key: the key, and how many handovers of it came before."""
Move = tuple[str, str, int]
"""The old key, the new key, and the position in the log."""


@dataclass(frozen=True)
class KeptEffect:
    entry: Entry
    effect: PackedEffect

    @property
    def is_execution(self) -> bool:
        return bool(self.entry.named_by and isinstance(self.entry.named_by.event, Executed))

    @property
    def is_rewrite(self) -> bool:
        """Whether an undo or a redo wrote it. Its keys are those of the action's own effect."""
        logged = self.entry.named_by
        return not (logged and isinstance(logged.event, Executed | Validated))

    def batches(self, is_wanted: Callable[[str], bool]) -> Iterator[Batch]:
        return (batch for _, batch in self.numbered(is_wanted))

    def numbered(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[int, Batch]]:
        """The wanted collections' batches. One that cannot be read is counted by `Entries`."""
        for number, part in enumerate(self.effect.parts):
            if is_wanted(part.collection):
                with suppress(ContentsUnavailable):
                    yield number, unpack(part.load())


class Lineage:
    def __init__(self, collection: str, key: str, effects: Iterable[KeptEffect]) -> None:
        self._key, self._effects = key, list(effects)
        self.collections = self._names_of(collection)
        self.keys = {key}
        self._fingerprints: set[str] = set()
        self._places: set[str] = set()
        self._handovers: dict[str, list[int]] = {}
        """For each key, the positions in the log at which any item came to it or left it."""
        self._stays: set[Stay] = set()
        self._made: set[tuple[str, int]] = set()
        """Each key and position at which an item was inserted."""
        while self._widen():
            pass

    @cached_property
    def deletions(self) -> set[tuple[str, int]]:
        """The key and the time of each deletion of the item that has not been undone."""
        return {
            (change[0], owner.at)
            for kept in self._effects
            if kept.is_execution and (owner := kept.entry.owner) and owner.stands
            for batch in kept.batches(self.collections.__contains__)
            for change in batch.changes
            if change[2] is None and self.has_change(kept, batch, change)
        }

    def has_change(self, kept: KeptEffect, batch: Batch, change: Change) -> bool:
        if batch.collection not in self.collections:
            return False
        if images.is_of_messages(batch):
            return not self._fingerprints.isdisjoint(images.fingerprints_of(change))
        old, new = images.keys_of(batch, change)
        owner = kept.entry.owner
        if owner is None or kept.is_rewrite:
            return self._key in (old, new) or self.has_key(owner, change[0])
        return self._holds_item(old, owner.at, bisect_left) or self._holds_item(
            new, owner.at, bisect_right
        )

    def has_key(self, owner: Owner | None, key: str) -> bool:
        """Whether the key stood for the item in that action or, with no action, at any time."""
        if owner is None or key in self._places:
            return key in self.keys
        if key in self.keys and (key, owner.at) in self._made:
            return self._holds_item(key, owner.at, bisect_right)
        return self._holds_item(key, owner.at, bisect_left)

    def _holds_item(self, key: str | None, at: int, side: Callable[[list[int], int], int]) -> bool:
        """Just before that position with `bisect_left`, and just after it with `bisect_right`."""
        if key is None or key not in self.keys:
            return False
        return key == self._key or (key, side(self._handovers.get(key, []), at)) in self._stays

    def _widen(self) -> bool:
        """Reads all effects for the keys that are known. Returns whether that led to more."""
        known = len(self.keys), len(self._fingerprints)
        handovers, moves = defaultdict[str, set[int]](set), set[Move]()
        for kept in self._effects:
            owner = kept.entry.owner
            for batch in kept.batches(self.collections.__contains__):
                if images.is_of_messages(batch):
                    self._follow_messages(batch)
                elif owner and kept.is_execution:
                    for old, new in (images.keys_of(batch, it) for it in batch.changes):
                        for key in self.keys & {old, new} if old != new and owner.stands else ():
                            handovers[key].add(owner.at)
                        if old is None and new in self.keys:
                            self._made.add((new, owner.at))
                        elif old and new and old != new and self.keys & {old, new}:
                            moves.add((old, new, owner.at))
            if owner and kept.is_execution:
                found = _recorded_moves(kept.batches(self.collections.__contains__))
                moves.update((old, new, owner.at) for old, new in found if self.keys & {old, new})
        self._handovers = {key: sorted(times) for key, times in handovers.items()}
        self._join(moves)
        return known != (len(self.keys), len(self._fingerprints))

    def _join(self, moves: set[Move]) -> None:
        """Follow the item's moves. A new key waits until the next pass has read its handovers."""
        read, self._stays, size = set(self.keys), set(), -1
        while size != (size := len(self._stays)):
            for old, new, at in moves:
                ends = (old, bisect_left), (new, bisect_right)
                if any(key in read and self._holds_item(key, at, side) for key, side in ends):
                    self.keys |= {old, new}
                    self._stays |= {
                        (key, side(self._handovers.get(key, []), at)) for key, side in ends
                    }

    def _follow_messages(self, batch: Batch) -> None:
        """A message keeps its fingerprint, or changes it in a move that shows both."""
        for change in batch.changes:
            places, prints = images.places_of(change), images.fingerprints_of(change)
            if self._key in places or prints & self._fingerprints:
                self._fingerprints |= prints
                self._places |= {it for it in places if not it.endswith("/0/0")}
                self.keys |= self._places

    def _names_of(self, collection: str) -> set[str]:
        renames = [
            {str(before[2]), str(after[2])}
            for kept in self._effects
            if kept.is_execution
            for batch in kept.batches(SCHEMA.__eq__)
            for _, before, after in batch.changes
            if before and after and before[0] == "table"
        ]
        names = {collection}
        while more := [pair for pair in renames if pair & names and pair - names]:
            names = names.union(*more)
        return names


def _recorded_moves(batches: Iterable[Batch]) -> Iterator[tuple[str, str]]:
    """A command's move is seen as a delete and a create, of contents that only those two have."""
    gone, come = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for batch in batches:
        if not batch.layout.get("recorded"):
            return
        for key, before, after in batch.changes:
            if not (before and after) and (sha256 := images.contents_of(batch, before or after)):
                (gone if before else come)[sha256].append(key)
    for sha256, paths in gone.items():
        if len(paths) == len(come[sha256]) == 1:
            yield paths[0], come[sha256][0]
