"""An approval with a bound: a reviewer approves a statement, and not only the rows shown."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

from .effect import ChangeKind, Effect
from .merge import same

TERMS = (
    "It may be on any other rows, and its parameters may have any other values. Nobody sees those "
    "rows first. Another statement, another table or column, or a new or higher risk waits for a "
    "person as usual."
)
"""What a reviewer is told, wherever a bound is offered."""


class Footprint(BaseModel):
    """One way in which an action changes one collection."""

    model_config = ConfigDict(frozen=True)

    collection: str
    kind: ChangeKind
    columns: tuple[str, ...] = ()
    """For an update, those that change in any item."""

    def __str__(self) -> str:
        if self.kind == "updated":
            return f"change {', '.join(self.columns)} in {self.collection}"
        verb = "add rows to" if self.kind == "inserted" else "delete rows from"
        return f"{verb} {self.collection}"

    def covers(self, other: "Footprint") -> bool:
        is_alike = (self.collection, self.kind) == (other.collection, other.kind)
        return is_alike and set(other.columns) <= set(self.columns)


class Pattern(BaseModel):
    """All that two actions must share for one approval to serve for both."""

    model_config = ConfigDict(frozen=True)

    resource: str
    resource_generation: int
    statement: str
    """The statement's hash."""
    footprints: tuple[Footprint, ...]
    grounds: tuple[str, ...]
    """See `Verdict.grounds`."""
    approvals_needed: int

    def covers(self, other: "Pattern") -> bool:
        return (
            self.statement == other.statement
            and self.resource == other.resource
            and self.resource_generation == other.resource_generation
            and all(any(it.covers(new) for it in self.footprints) for new in other.footprints)
            and set(other.grounds) <= set(self.grounds)
            and other.approvals_needed <= self.approvals_needed
        )


def footprints_of(effect: Effect) -> Iterator[Footprint]:
    for count in effect.counts:
        name = count.collection
        if count.inserted:
            yield Footprint(collection=name, kind="inserted")
        if count.updated:
            yield Footprint(collection=name, kind="updated", columns=_updated_columns(effect, name))
        if count.deleted:
            yield Footprint(collection=name, kind="deleted")


def _updated_columns(effect: Effect, collection: str) -> tuple[str, ...]:
    found: list[str] = []
    for batch in effect.batches(collection):
        updates = [(old, new) for _, old, new in batch.changes if old and new]
        found += [
            column
            for at, column in enumerate(batch.columns)
            if column not in found and not all(same(old[at], new[at]) for old, new in updates)
        ]
    return tuple(found)
