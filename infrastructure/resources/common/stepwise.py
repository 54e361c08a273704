"""`Resource.rewrite` for a resource with no transactions, which undoes one action at a time."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ....application.ports.resource import Resource, UndoConflict
from ....application.ports.rewrite import Marker, Rewrite, Rewritten, Writer
from ....domain.effect import ChangeCount, Effect
from ....domain.errors import InvalidOperation, InvalidState

T = TypeVar("T")


class Rehearsal(Protocol):
    def undo(self, effect: Effect) -> None:
        """Act as if this effect were undone, on top of those before it.

        Raises `UndoConflict`, after which the rehearsal goes on as if it had not been asked.
        """


class StepwiseResource(Resource):
    @abstractmethod
    def rehearsal(self) -> AbstractContextManager[Rehearsal]:
        """Try out a series of undos, leaving nothing changed."""

    @abstractmethod
    def undo(self, effect: Effect, attempt: str) -> Marker:
        """All or nothing: merge, restore, verify, and write a marker. Raises `UndoConflict`."""

    def rewrite(
        self, expected: Iterable[ChangeCount], work: Callable[[Writer], T], attempt: str | None
    ) -> T:
        if attempt is not None:
            return work(_OneUndo(self, attempt))
        with self.rehearsal() as rehearsal:
            return work(_DryRun(rehearsal))


@dataclass
class _OneUndo:
    resource: StepwiseResource
    attempt: str
    effect: Effect | None = None
    notes: Sequence[str] = ()

    def write(self, rewrite: Rewrite) -> Rewritten:
        _require_plain_undo(rewrite)
        if self.effect is not None:
            raise InvalidState("This resource undoes one action at a time.")
        if rewrite.known_conflicts:
            raise UndoConflict(rewrite.known_conflicts)
        self.effect = rewrite.effect
        return Rewritten()

    def commit(self, receipt: str) -> Marker:
        if self.effect is None:
            raise InvalidState("Nothing was written, so there is nothing to commit.")
        return self.resource.undo(self.effect, self.attempt)


@dataclass
class _DryRun:
    rehearsal: Rehearsal
    notes: Sequence[str] = ()

    def write(self, rewrite: Rewrite) -> Rewritten:
        _require_plain_undo(rewrite)
        if rewrite.known_conflicts:
            raise UndoConflict(rewrite.known_conflicts)
        self.rehearsal.undo(rewrite.effect)
        return Rewritten()

    def commit(self, receipt: str) -> Marker:
        raise InvalidState("A dry run cannot commit.")


def _require_plain_undo(rewrite: Rewrite) -> None:
    if rewrite.direction != "backward" or rewrite.choices:
        raise InvalidOperation("This resource can only undo whole actions.")
