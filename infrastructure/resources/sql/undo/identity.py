"""Gives an effect's tables and columns the names that they have now."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from .....domain.effect import Batch, Effect
from ....journal.packing import PackedEffect
from ...common.effects import first_batches
from ..conflicts import REPLACED


@dataclass(frozen=True)
class Names:
    """A recorded table, as it is now."""

    table: str
    columns: Sequence[str]
    """One for each recorded column. For one that is gone, a name that the table does not have."""
    doubt: str | None = None
    """Why it cannot be known that this is the same table."""


def may_be_another(table: str) -> str:
    return (
        f"The table '{table}' was rebuilt or restored since, and nothing shows that it holds the "
        "same rows as when the action ran."
    )


def by_position(recorded: Sequence[str], present: Sequence[str]) -> list[str]:
    """Where columns have no numbers that last. New ones come last, so an old one never moves on."""
    return [
        name + REPLACED if name in present and present.index(name) > at else name
        for at, name in enumerate(recorded)
    ]


def in_present_names(effect: Effect, find: Callable[[Batch], Names]) -> tuple[Effect, str | None]:
    """The same object if nothing was renamed. The second is any doubt about a table."""
    firsts = first_batches(effect)
    names = {batch.collection: find(batch) for batch in firsts}
    doubt = next((it.doubt for it in names.values() if it.doubt), None)
    if all(
        (it.table, list(it.columns)) == (batch.collection, list(batch.columns))
        for batch, it in zip(firsts, names.values(), strict=True)
    ):
        return effect, doubt
    return PackedEffect.of(_renamed(batch, names) for batch in effect.batches()), doubt


def _renamed(batch: Batch, names: Mapping[str, Names]) -> Batch:
    found = names[batch.collection]
    new = dict(zip(batch.columns, found.columns, strict=True))
    layout = dict(batch.layout)
    for part in {"key", "clocks", "stamps"} & layout.keys():
        layout[part] = [new.get(column, column) for column in layout[part]]
    return replace(batch, collection=found.table, columns=found.columns, layout=layout)
