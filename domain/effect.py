"""An effect: the exact items that an operation changes, each with its state before and after."""

import base64
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Cell = None | int | float | str | bytes
Image = Sequence[Cell]
"""One item's state: a cell for each of its batch's columns."""

Change = tuple[str, Image | None, Image | None]
"""An item's key, its image before (None if inserted) and its image after (None if deleted)."""

ChangeKind = Literal["inserted", "updated", "deleted"]
Reversibility = Literal["exact", "compensable", "irreversible"]

SCHEMA = "(schema)"
"""The collection whose items are a database's own objects: its tables, columns and so on."""
HOLDS = "holds"
"""In the layout of the data that a schema change lost, changed or made: what it is the data of."""
CONVERTED = "converted_columns"
"""In the layout of a schema change: each table and column whose values it made into others."""
RELABELLED = "relabelled_columns"
"""In the same: each table and column, with a label of its enum that was renamed."""
OWN_KEY = "own_key"
"""In the layout of one item that `Resource.renaming` gave another key: the key that it had."""
ORPHANS = "orphans"
"""In a layout: the keys of rows whose parent was deleted, and then erased."""


def shown(cell: Cell) -> Any:
    """A cell as JSON, which has neither bytes nor infinity."""
    if isinstance(cell, bytes):
        return {"base64": base64.b64encode(cell).decode()}
    if isinstance(cell, float) and not math.isfinite(cell):
        return {"float": str(cell)}
    return cell


def kind_of(change: Change) -> ChangeKind:
    _, before, after = change
    return "inserted" if before is None else "deleted" if after is None else "updated"


@dataclass(frozen=True)
class Batch:
    """Some changes to one collection. An effect comes in batches so that memory stays bounded."""

    collection: str
    columns: Sequence[str]
    changes: Sequence[Change]
    layout: Mapping[str, Any] = field(default_factory=dict)
    """JSON that the resource will need for undo. Nothing else reads it."""
    scope_column: str | None = None
    """The column that grants' scopes are matched against, such as a path. Else the collection."""
    destructive: bool = False
    """These updates lose what was there, as overwriting a file does, and so count as deletes."""
    attachments: Sequence[str] = ()
    """The hashes of the file contents that undo needs from the vault."""
    by_trigger: Sequence[int] = ()
    """The places in `changes` of the rows that only a trigger wrote, and not the statement."""


class ChangeCount(BaseModel):
    model_config = ConfigDict(frozen=True)

    collection: str
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    overwritten: int = 0
    """How many of the updated items count as deleted. See `Batch.destructive`."""

    @property
    def total(self) -> int:
        return self.inserted + self.updated + self.deleted

    @property
    def destroyed(self) -> int:
        """The data that goes with an object of the schema is counted in its own table."""
        return 0 if self.collection == SCHEMA else self.deleted + self.overwritten

    def inverse(self) -> "ChangeCount":
        return ChangeCount(
            collection=self.collection,
            inserted=self.deleted,
            updated=self.updated,
            deleted=self.inserted,
        )


def affected_count(counts: Iterable[ChangeCount]) -> int:
    return sum(count.total for count in counts)


def summed(counts: Iterable[ChangeCount]) -> tuple[ChangeCount, ...]:
    """One for each collection."""
    sums: dict[str, ChangeCount] = {}
    for count in counts:
        if earlier := sums.get(count.collection):
            numbers = {k: v + getattr(earlier, k) for k, v in count if k != "collection"}
            count = count.model_copy(update=numbers)
        sums[count.collection] = count
    return tuple(sums.values())


def orphans_mark(batch: Batch) -> dict[str, int]:
    """For `Effect.erased`, so that an undo need search no other effect for orphans."""
    return {batch.collection: 0} if batch.layout.get(ORPHANS) else {}


class Effect(ABC):
    erased: Mapping[str, int] = {}
    """By collection, how many of its items were erased. They are in no batch and no count.

    A collection that only has orphans is here with 0.
    """

    @property
    @abstractmethod
    def counts(self) -> tuple[ChangeCount, ...]:
        """One count for each collection that changes, in the order of their first batches."""

    @abstractmethod
    def batches(self, collection: str | None = None) -> Iterator[Batch]:
        """Every batch, or those of one collection. It can be read any number of times."""

    @abstractmethod
    def window(self, start: int, size: int) -> Iterator[tuple[Batch, Change]]:
        """A page of the changes, collection by collection, without reading those before it."""


@dataclass(frozen=True)
class Incomplete(Effect):
    """What an undo left of an effect, with the count of erased items that it could not undo."""

    rest: Effect
    erased: Mapping[str, int] = field(default_factory=dict)

    @property
    def counts(self) -> tuple[ChangeCount, ...]:
        return self.rest.counts

    def batches(self, collection: str | None = None) -> Iterator[Batch]:
        return self.rest.batches(collection)

    def window(self, start: int, size: int) -> Iterator[tuple[Batch, Change]]:
        return self.rest.window(start, size)
