"""Gives an effect's tables and columns the names that they have now."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from .....domain.effect import Batch, Effect
from ....journal.packing import PackedEffect
from ..conflicts import REPLACED
from .effects import first_batches


@dataclass(frozen=True)
class Names:
    """A recorded table, as it is now."""

    table: str
    columns: Sequence[str]
    """One for each recorded column. For one that is gone, a name that the table does not have."""


def by_position(recorded: Sequence[str], present: Sequence[str]) -> list[str]:
    """Where columns have no numbers that last. New ones come last, so an old one never moves on."""
    return [
        name + REPLACED if name in present and present.index(name) > at else name
        for at, name in enumerate(recorded)
    ]


def in_present_names(effect: Effect, find: Callable[[Batch], Names]) -> Effect:
    """The same object if nothing was renamed."""
    firsts = first_batches(effect)
    names = {batch.collection: find(batch) for batch in firsts}
    if all(
        (it.table, list(it.columns)) == (batch.collection, list(batch.columns))
        for batch, it in zip(firsts, names.values(), strict=True)
    ):
        return effect
    return PackedEffect.of(_renamed(batch, names) for batch in effect.batches())


def _renamed(batch: Batch, names: Mapping[str, Names]) -> Batch:
    found = names[batch.collection]
    new = dict(zip(batch.columns, found.columns, strict=True))
    layout = dict(batch.layout)
    for part in {"key", "clocks", "stamps"} & layout.keys():
        layout[part] = [new.get(column, column) for column in layout[part]]
    return replace(batch, collection=found.table, columns=found.columns, layout=layout)
