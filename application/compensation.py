"""Undoes one action, once: claim it, undo it with a marker, record the outcome."""

import logging
from collections.abc import Iterator, Sequence

from ..domain.action import Action
from ..domain.action_events import CompensationRefused
from ..domain.effect import Effect
from ..domain.errors import InvalidState, LedgerError
from ..domain.merge import Conflict
from ..domain.run import Run
from .answers import ConflictAnswer
from .claims import lose_track, marker_of
from .culprits import Culprits
from .registry import Registry
from .resource_port import UNDONE, Marker, UndoConflict, Unknowable
from .services import Services, patiently
from .store_port import Journal, Store

log = logging.getLogger(__name__)

ACTIONS_AT_ONCE = 200


def obstacle(reason: str) -> UndoConflict:
    """A conflict that concerns a whole action, and no one item."""
    return UndoConflict([Conflict(None, None, reason)])


def undo_data(action: Action, run: Run, journal: Journal) -> Effect:
    """Raises `UndoConflict` for an action that has none."""
    if action.status == "unknown" or action.executed is None:
        raise obstacle("The outcome of this action is unknown. A person must settle it first.")
    if removed := run.removed:
        when = f"{removed.timestamp:%Y-%m-%d}"
        how = f"was purged by {removed.actor}" if removed.cause == "purged" else "expired"
        raise obstacle(f"Its undo data {how} on {when}.")
    if action.preview and action.preview.reversibility == "irreversible":
        raise obstacle("This action is irreversible.")
    return journal.read_effect(action.executed.effect)


def with_undo_data_ahead(
    store: Store, actions: Sequence[Action]
) -> Iterator[tuple[Action, Journal]]:
    """Each with a journal that has already fetched its undo data, if that is small."""
    for start in range(0, len(actions), ACTIONS_AT_ONCE):
        some = actions[start : start + ACTIONS_AT_ONCE]
        journal = store.read_ahead((), [it.executed.effect for it in some if it.executed])
        yield from ((action, journal) for action in some)


class Compensation:
    def __init__(self, services: Services, registry: Registry) -> None:
        self._services, self._store, self._registry = services, services.store, registry

    def undo(
        self,
        action: Action,
        actor: str,
        journal: Journal,
        raising: tuple[type[LedgerError], ...] = (),
    ) -> list[ConflictAnswer]:
        """Returns why, if the action did not end compensated. All refusals are recorded."""
        if action.proposed.executor == "caller":
            return self._ask_handler(action, actor)
        with self._store.leases.attempt() as attempt:
            action.start_compensation(self._services.stamp(actor), attempt)
            self._store.save(action)
            try:
                with self._store.moment(of_last_save=True):
                    resource = self._registry.resource_of(action)
                    run = self._services.run(action.run_id)
                marker = resource.undo(undo_data(action, run, journal), attempt)
            except UndoConflict as refusal:
                return self._refuse(action, refusal.conflicts)
            except LedgerError as error:
                conflicts = self._refuse(action, obstacle(error.detail).conflicts)
                if isinstance(error, raising):
                    raise
                return conflicts
            except Unknowable as why:
                return self._lose_track(action, why)
            except Exception:
                log.exception("Undoing action %s ended in doubt.", action.id)
                return self.settle(action)
            return self._finish(action, marker)

    def settle(self, action: Action) -> list[ConflictAnswer]:
        """Ask the resource what became of the claimed attempt, and record that."""
        if action.claim is None:
            raise InvalidState("This action was never claimed.")
        try:
            marker = marker_of(self._registry.resource_of(action), action, action.claim.attempt)
        except Unknowable as why:
            return self._lose_track(action, why)
        if marker is None:
            return self._refuse(
                action, obstacle("The undo broke off, and changed nothing.").conflicts
            )
        return self._finish(action, marker)

    def _ask_handler(self, action: Action, actor: str) -> list[ConflictAnswer]:
        """The request outlasts this wait, so a handler that starts later still finds it."""
        if not action.awaits_handler:
            action.request_compensation(self._services.stamp(actor))
            self._store.save(action)
        for _ in patiently(self._services.limits.handler_wait_seconds):
            action = self._services.action(action.id)
            if action.status == "compensated":
                return []
            if isinstance(action.last, CompensationRefused):
                return [
                    ConflictAnswer(**it) for it in self._store.journal.read(action.last.conflicts)
                ]
            if action.status == "unknown":
                return held_up(action, "Its handler does not know whether it compensated.")
        return held_up(
            action,
            f"The handler of '{action.proposed.operation}' has been asked to compensate, and has "
            "not answered yet. Roll back again once it has.",
        )

    def _lose_track(self, action: Action, why: Unknowable) -> list[ConflictAnswer]:
        lose_track(self._services, action, why)
        return held_up(action, f"{why} A person must settle it.")

    def _finish(self, action: Action, marker: Marker) -> list[ConflictAnswer]:
        action.finish_compensation(self._services.stamp(), verified=marker.receipt == UNDONE)
        self._store.save(action)
        return []

    def _refuse(self, action: Action, conflicts: Sequence[Conflict]) -> list[ConflictAnswer]:
        answers = Culprits(self._services).explain(action, conflicts)
        contents = self._store.journal.contents(action.run_id)
        noted = contents.note([answer.model_dump(mode="json") for answer in answers])
        action.refuse_compensation(self._services.stamp(), noted)
        self._store.save(action, contents=contents)
        return answers


def held_up(action: Action, reason: str) -> list[ConflictAnswer]:
    return [ConflictAnswer(action_id=action.id, collection=None, key=None, reason=reason)]
