"""Undoes one action, once: claim it, undo it with a marker, record the outcome."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.action_events import CompensationRefused, OutcomeUnknown
from ...domain.effect import Effect
from ...domain.errors import LedgerError
from ...domain.merge import Conflict
from ...domain.run import Run
from ..actions.claims import Claims, whole_action_conflict
from ..common.lookups import load_action, load_run
from ..common.retries import poll_with_backoff
from ..messages.answers import ConflictAnswer
from ..ports.clock import Clock
from ..ports.resource import UndoConflict, Unknowable
from ..ports.store import Journal, Store
from ..resources.registry import Registry
from ..settings import Limits
from .conflict_attribution import ConflictAttribution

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


@dataclass(frozen=True)
class Compensation:
    store: Store
    clock: Clock
    limits: Limits
    registry: Registry
    claims: Claims
    attribution: ConflictAttribution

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
        with self.store.leases.attempt() as attempt:
            action.start_compensation(self.clock.stamp(actor), attempt)
            self.store.save(action)
            try:
                with self.store.cached_reads(since_last_save=True):
                    resource = self.registry.resource_of(action)
                    run = load_run(self.store, action.run_id)
                marker = resource.undo(undo_data(action, run, journal), attempt)
            except UndoConflict as refusal:
                return self._refuse(action, refusal.conflicts)
            except LedgerError as error:
                conflicts = self._refuse(action, obstacle(error.detail).conflicts)
                if isinstance(error, raising):
                    raise
                return conflicts
            except Unknowable as why:
                return self._recorded_conflicts(self.claims.record_unknown(action, why))
            except Exception:
                log.exception("Undoing action %s ended in doubt.", action.id)
                return self._recorded_conflicts(self.claims.settle(action))
            self.claims.record_undone(action, marker)
            return []

    def _ask_handler(self, action: Action, actor: str) -> list[ConflictAnswer]:
        """The request outlasts this wait, so a handler that starts later still finds it."""
        if not action.awaits_handler:
            action.request_compensation(self.clock.stamp(actor))
            self.store.save(action)
        for _ in poll_with_backoff(self.limits.handler_wait_seconds):
            action = load_action(self.store, action.id)
            if action.status == "unknown":
                return [
                    whole_action_conflict(
                        action, "Its handler does not know whether it compensated."
                    )
                ]
            if action.status == "compensated" or isinstance(action.last, CompensationRefused):
                return self._recorded_conflicts(action)
        reason = (
            f"The handler of '{action.proposed.operation}' has been asked to compensate, and has "
            "not answered yet. Roll back again once it has."
        )
        return [whole_action_conflict(action, reason)]

    def _refuse(self, action: Action, conflicts: Sequence[Conflict]) -> list[ConflictAnswer]:
        answers = self.attribution.explain(action, conflicts)
        self.claims.record_undo_refused(action, answers)
        return answers

    def _recorded_conflicts(self, action: Action) -> list[ConflictAnswer]:
        if isinstance(action.last, CompensationRefused):
            return [ConflictAnswer(**it) for it in self.store.journal.read(action.last.conflicts)]
        if isinstance(action.last, OutcomeUnknown):
            return [whole_action_conflict(action, self.store.journal.read(action.last.detail))]
        return []
