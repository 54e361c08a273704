"""`Resource.rewrite` for a resource with no transactions, which undoes one action at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

from ....application.ports.resource import Resource, UndoConflict
from ....application.ports.rewrite import Marker, Rewrite, Rewritten, Writer
from ....domain.effect import ChangeCount, Effect
from ....domain.errors import InvalidState
from ....domain.merge import Conflict
from .effects import as_made, joined
from .items import Items, Try
from .triage import Triage

T = TypeVar("T")

Planned = tuple[Effect, Rewritten]
"""What to pass to `StepwiseResource.undo`, and what that will come to."""


class Rehearsal(ABC):
    notes: Sequence[str] = ()

    @abstractmethod
    def rewrite(self, rewrite: Rewrite) -> Planned:
        """Act as if it were written, on top of those before it.

        Raises `UndoConflict`, after which the rehearsal goes on as if it had not been asked.
        """


class ItemRehearsal(Rehearsal, Items):
    """For items that can be undone one by one, and redone."""

    _going: Effect

    @abstractmethod
    def plan(self, effect: Effect) -> Effect:
        """What reversing this would write. Raises `UndoConflict`."""

    @abstractmethod
    def assume(self) -> None:
        """Act as if the latest plan were carried out."""

    def reverse(self, it: Try) -> Rewritten:
        self._going = it.effect
        return Rewritten(self.plan(it.effect))

    def rewrite(self, rewrite: Rewrite) -> Planned:
        effect = joined([as_made(it) for it in rewrite.reverses])
        written = Triage(self, effect, rewrite).run()
        self.assume()
        return self._going, written


class CallRehearsal(Rehearsal):
    """For tool calls, which are compensated whole."""

    def check(self, effect: Effect) -> None:
        """As `rewrite`. By default only a handler can see the other system."""

    def rewrite(self, rewrite: Rewrite) -> Planned:
        effect = _call_in(rewrite)
        self.check(effect)
        return effect, Rewritten()


class StepwiseResource(Resource):
    @abstractmethod
    def rehearsal(self) -> AbstractContextManager[Rehearsal]:
        """Try out a series of undos, leaving nothing changed."""

    def prepare(self, rewrite: Rewrite) -> Planned:
        """For a real one. It also keeps whatever reversing that in turn will need."""
        return _call_in(rewrite), Rewritten()

    @abstractmethod
    def undo(self, effect: Effect, attempt: str, receipt: str) -> Marker:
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
        if self.effect is not None:
            raise InvalidState("This resource undoes one action at a time.")
        self.effect, written = self.resource.prepare(rewrite)
        return written

    def commit(self, receipt: str) -> Marker:
        if self.effect is None:
            raise InvalidState("Nothing was written, so there is nothing to commit.")
        return self.resource.undo(self.effect, self.attempt, receipt)


@dataclass
class _DryRun:
    rehearsal: Rehearsal

    @property
    def notes(self) -> Sequence[str]:
        return self.rehearsal.notes

    def write(self, rewrite: Rewrite) -> Rewritten:
        return self.rehearsal.rewrite(rewrite)[1]

    def commit(self, receipt: str) -> Marker:
        raise InvalidState("A dry run cannot commit.")


def _call_in(rewrite: Rewrite) -> Effect:
    if rewrite.is_redo:
        reason = "A tool call cannot be redone. Propose it again."
        raise UndoConflict([Conflict(None, None, reason)])
    return rewrite.reverses[0].effect
