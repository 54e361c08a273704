"""Finds the items that a resource refuses without naming them, by trying them in halves."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ....application.ports.resource import UndoConflict
from ....domain.effect import affected_count
from ....domain.merge import Conflict
from ...journal.packing import PackedEffect
from .effects import subset
from .items import Items, Try

_MOST_TRIES, _MOST_ITEMS_TRIED = 1_000, 5_000_000
_FEWEST_USEFUL_TRIES = 40


class _Discard(Exception):
    pass


class CulpritSearch:
    def __init__(self, items: Items) -> None:
        self._items, self._tries = items, 0

    def among(self, going: Try) -> Iterator[Conflict]:
        size = affected_count(going.effect.counts)
        most = min(_MOST_TRIES, _MOST_ITEMS_TRIED // max(size, 1))
        if most < _FEWEST_USEFUL_TRIES:
            return
        items = [
            (batch.collection, batch.changes[at][0])
            for batch in going.effect.batches()
            for at in sorted({*range(len(batch.changes))} - {*self._items.by_products(batch)})
        ]
        samples = [[items[0]], [items[len(items) // 2]], [items[-1]]] if len(items) > 50 else []
        if samples and all(self._refusal(going, it) for it in samples):
            return  # It would refuse any of them.
        pending, fitting = [items] if items else [], list[tuple[str, str]]()
        while pending and self._tries < most:
            some = pending.pop()
            if not (why := self._refusal(going, [*fitting, *some])):  # A rule can span rows.
                fitting += some
                continue
            if len(some) > 1:
                pending += [some[len(some) // 2 :], some[: len(some) // 2]]
            elif why.key and why.collection and (why.collection, why.key) != some[0]:
                yield Conflict(*some[0], why.reason, obstacle=(why.collection, why.key))
            else:
                yield Conflict(*some[0], why.reason, why.column)

    def _refusal(self, going: Try, some: Sequence[tuple[str, str]]) -> Conflict | None:
        self._tries += 1
        wanted = self._items.with_companions(going.effect, set(map(hash, some)))
        effect = PackedEffect.of(
            subset(
                b, (n for n, it in enumerate(b.changes) if hash((b.collection, it[0])) in wanted)
            )
            for b in going.effect.batches()
        )
        try:
            with suppress(_Discard), self._items.atomically():
                self._items.reverse(going._replace(effect=effect))
                raise _Discard
        except UndoConflict as refusal:
            unnamed = (c for c in refusal.conflicts if hash((c.collection, c.key)) not in wanted)
            alone = (c for c in refusal.conflicts if len(some) == 1 and not c.obstacle)
            return next(unnamed, None) or next(alone, None)
        return None
