"""Effects that are made from other effects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ....application.ports.rewrite import Written
from ....domain.effect import Batch, Effect, Image, affected_count
from ....domain.merge import State, same
from ...journal.packing import PackedEffect
from .item_store import ItemStore

TRIGGER_COLUMNS = "trigger_columns"
"""In a layout: the places of columns that only triggers changed, in rows that a transaction's
statements updated too."""


def state_of(batch: Batch, image: Image) -> State:
    return dict(zip(batch.columns, image, strict=True))


def trigger_columns(batch: Batch) -> list[str]:
    return [batch.columns[at] for at in batch.layout.get(TRIGGER_COLUMNS, ())]


def first_batches(effect: Effect) -> list[Batch]:
    """One for each table. Its layout holds for the table's other batches too."""
    return [next(effect.batches(count.collection)) for count in effect.counts]


def subset(batch: Batch, places: Iterable[int]) -> Batch:
    """A layout's `rowids` has an entry for each change."""
    kept, layout, by_trigger = list(places), dict(batch.layout), set(batch.by_trigger)
    if "rowids" in layout:
        layout["rowids"] = [layout["rowids"][at] for at in kept]
    return replace(
        batch,
        changes=[batch.changes[at] for at in kept],
        layout=layout,
        by_trigger=[new for new, at in enumerate(kept) if at in by_trigger],
    )


def inverse(batch: Batch) -> Batch:
    layout: dict[str, Any] = {**batch.layout, "inverted": not batch.layout.get("inverted")}
    if "rowids" in layout:
        layout["rowids"] = [pair[::-1] for pair in layout["rowids"]]
    changes = [(key, after, before) for key, before, after in batch.changes]
    return replace(batch, changes=changes, layout=layout)


def own_changes(effect: Effect) -> Effect:
    """Those of the statement and its cascades."""

    def batches() -> Iterator[Batch]:
        for batch in effect.batches():
            changed = {at for at, it in enumerate(batch.changes) if repr(it[1]) != repr(it[2])}
            own = subset(batch, sorted(changed.difference(batch.by_trigger)))
            yield _without_columns(own, kept) if (kept := own.layout.get(TRIGGER_COLUMNS)) else own

    return PackedEffect.of(batches())


def _without_columns(batch: Batch, places: Sequence[int]) -> Batch:
    """Its updates, as if these columns had always held their last values."""
    changes = [
        (key, [new[at] if at in places else cell for at, cell in enumerate(old)], new)
        if old and new
        else (key, old, new)
        for key, old, new in batch.changes
    ]
    changed = (at for at, (_, old, new) in enumerate(changes) if repr(old) != repr(new))
    return subset(replace(batch, changes=changes), changed)


def inverted(effect: Effect) -> Effect:
    return PackedEffect.of(map(inverse, effect.batches()))


def as_made(written: Written) -> Effect:
    return inverted(written.effect) if written.inverted else written.effect


def joined(effects: Sequence[Effect]) -> Effect:
    """Effects that followed each other, as one that has each item once."""
    whole = effects[0]
    for newer in effects[1:]:
        whole = PackedEffect.of(_joined(whole, newer))
    return whole


def _joined(older: Effect, newer: Effect) -> Iterator[Batch]:
    is_older_smaller = affected_count(older.counts) <= affected_count(newer.counts)
    small, large = (older, newer) if is_older_smaller else (newer, older)
    images, merged = ItemStore(), set[int]()
    for batch in small.batches():
        for key, before, after in batch.changes:
            images.put((batch.collection, key), (before, after))
    for batch in large.batches():
        changes = list(batch.changes)
        for at, (key, *own) in enumerate(changes):
            if other := images.get((batch.collection, key)):
                merged.add(hash((batch.collection, key)))
                first, second = (other, own) if is_older_smaller else (own, other)
                if repr(first[1]) == repr(second[0]):
                    changes[at] = key, first[0], second[1]
                elif at in batch.by_trigger:  # Later work came between. The triggers are asked.
                    changes[at] = key, first[0], first[1]
                elif all((*first, *second)):
                    cells = zip(*first, *second, strict=True)
                    pairs = [
                        (c, d) if same(a, b) else (a, b if same(c, d) else d)
                        for a, b, c, d in cells
                    ]
                    changes[at] = key, [old for old, _ in pairs], [new for _, new in pairs]
                else:
                    changes[at] = key, second[0], second[1]
        real = (at for at, (_, before, after) in enumerate(changes) if before or after)
        yield subset(replace(batch, changes=changes), real)
    for batch in small.batches():
        names = (hash((batch.collection, key)) for key, _, _ in batch.changes)
        yield subset(batch, (at for at, name in enumerate(names) if name not in merged))
