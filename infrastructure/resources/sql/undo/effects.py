"""Effects that are made from other effects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from .....domain.effect import Batch, Effect, Image
from .....domain.merge import State
from ....journal.packing import PackedEffect


def state_of(batch: Batch, image: Image) -> State:
    return dict(zip(batch.columns, image, strict=True))


def first_batches(effect: Effect) -> list[Batch]:
    """One for each table. Its layout holds for the table's other batches too."""
    return [next(effect.batches(count.collection)) for count in effect.counts]


def subset(batch: Batch, places: Iterable[int]) -> Batch:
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
    """What the preview learnt about triggers held for the other direction, and is left out."""
    layout: dict[str, Any] = {**batch.layout, "triggers": None}
    if "rowids" in layout:
        layout["rowids"] = [pair[::-1] for pair in layout["rowids"]]
    changes = [(key, after, before) for key, before, after in batch.changes]
    return replace(batch, changes=changes, layout=layout)


def own_changes(effect: Effect) -> Effect:
    """Those of the statement and its cascades."""

    def batches() -> Iterator[Batch]:
        for batch in effect.batches():
            changed = {at for at, it in enumerate(batch.changes) if repr(it[1]) != repr(it[2])}
            yield subset(batch, sorted(changed.difference(batch.by_trigger)))

    return PackedEffect.of(batches())
