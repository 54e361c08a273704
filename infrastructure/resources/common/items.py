"""What triage needs to know about the items of one kind of resource."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, NamedTuple

from ....application.ports.rewrite import Rewritten
from ....domain.effect import Batch, Change, Effect
from ....domain.merge import Conflict, State, Take

Fate = Take | Literal["left", "salvaged", "merged"]
"""An item that is `salvaged` is reversed as far as it still can be, and the rest of it is left.
One that is `merged` keeps its later work, and its other cells are reversed."""

FateOf = Callable[[str, str], Fate | None]

STAYING = ("left", "now")


class Try(NamedTuple):
    effect: Effect
    is_revised: bool = False
    """A person chose what to write for some of its items."""
    withheld: Effect | None = None
    """If items were set aside: the `by_products` that were too."""
    keeps: bool = False
    """Some were set aside for good."""


class Indivisible(Exception):
    """The effect can only be reversed whole."""


class Items(ABC):
    @abstractmethod
    def reverse(self, it: Try) -> Rewritten:
        """Raises `UndoConflict` or `Indivisible`."""

    def atomically(self) -> AbstractContextManager[None]:
        """After an error, nothing in the block was written."""
        return nullcontext()

    def prepare(self, effect: Effect) -> Effect:
        """Called once, at the first conflict."""
        return effect

    @abstractmethod
    def read(self, batch: Batch) -> Mapping[int, State]:
        """What is now in each item's place, if anything is."""

    @abstractmethod
    def overwriting(self, batch: Batch, change: Change, now: State | None) -> dict[Take, Change]:
        """For each choice that is possible, a change that ends in `now`, for it to reverse."""

    def around(self, batch: Batch, change: Change, why: Conflict) -> Change | None:
        """The part of the change that later work has not touched, if there is one."""
        return None

    def salvage(self, batch: Batch, change: Change, why: Conflict) -> tuple[Change, Change] | None:
        """The part of the change that can be reversed despite this conflict, and the rest."""
        return None

    def by_products(self, batch: Batch) -> Iterable[int]:
        """The places of changes that followed from others, and belong to no one of them."""
        return ()

    def followers(self, effect: Effect, fate_of: FateOf) -> Iterable[tuple[Conflict, Fate]]:
        """Items that must stay because another does, each with that one's fate."""
        return ()

    def with_companions(self, effect: Effect, wanted: set[int]) -> set[int]:
        """These items, by their hashes, and those without which they cannot be reversed."""
        return wanted
