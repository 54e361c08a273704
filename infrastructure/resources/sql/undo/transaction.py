"""What undo needs from a transaction that an engine has opened."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from contextlib import AbstractContextManager

from .....application.ports.resource import ResourceConfig
from .....domain.effect import Batch, Cell, Effect
from .....domain.errors import TooLarge
from .....domain.merge import State
from ..schema import Schema, Table
from .identity import Names
from .merging import Merger
from .triggers import Triggers


def held_too_long(config: ResourceConfig) -> TooLarge:
    return TooLarge(
        f"Undoing this would keep rows of '{config.name}' locked for more than "
        f"{config.limits.rollback_seconds:g} seconds, so nothing was done. Roll back fewer actions "
        "at a time, or raise limits.rollback_seconds."
    )


class RowTransaction(ABC):
    locks_rows = True
    """False where the transaction shuts out every other writer."""

    def __init__(self, schema: Schema[Table], config: ResourceConfig) -> None:
        self.schema, self.config = schema, config
        self.notes: list[str] = []
        self.began = time.monotonic()

    @abstractmethod
    def savepoint(self) -> AbstractContextManager[None]:
        """After an error, the transaction is as it was."""

    @abstractmethod
    def find_table(self, batch: Batch) -> Names:
        """Raises `UndoConflict` if it is gone, or another has taken its name."""

    @abstractmethod
    def triggers(self, table: str) -> Triggers: ...

    @abstractmethod
    def read(self, batch: Batch) -> dict[int, State]:
        """Lock the rows that the batch left, and give them as they are now, by their places."""

    @abstractmethod
    def lock_tables(self, names: Set[str]) -> None:
        """Against other writers. The transaction may start again to do that."""

    @abstractmethod
    def probing(self) -> AbstractContextManager[None]:
        """The triggers are on in this block, and all that it writes is thrown away."""

    @abstractmethod
    def probe(self, effect: Effect, merger: Merger) -> Effect:
        """See `Probe`."""

    @abstractmethod
    def touch(self, table: Table, columns: Sequence[str], keys: Sequence[Sequence[Cell]]) -> None:
        """While `probing`, set these rows' columns to what they hold. Raises `Refused`."""

    @abstractmethod
    def restore(self, effect: Effect, merger: Merger) -> None:
        """Reverse the effect with the triggers off, and verify that. Raises `UndoConflict`."""

    @property
    def seconds_left(self) -> float:
        return self.began + self.config.limits.rollback_seconds - time.monotonic()
