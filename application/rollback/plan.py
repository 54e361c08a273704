"""What a rollback would undo, in which order, and what stands in its way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...domain.action import Action
from ...domain.effect import affected_count
from ...domain.errors import (
    ContentsUnavailable,
    InvalidRequest,
    LedgerError,
    ResourceUnavailable,
    StoreUnavailable,
)
from ...domain.run import OnConflict, RollbackStatus, Selection
from ..actions.presenting import counted
from ..common.lookups import load_run
from ..messages.answers import ConflictAnswer, RollbackReport, UndoAnswer, UndoOutcome
from ..ports.resource import UndoConflict
from ..ports.store import Store
from ..resources.registry import Registry
from .compensate import obstacle, undo_data, with_undo_data_ahead
from .conflict_attribution import ConflictAttribution

WORTH_NO_REHEARSAL = 10_000


@dataclass
class Plan:
    run_id: str
    actions: list[Action]
    """Last committed first."""
    conflicts: dict[str, list[ConflictAnswer]] = field(default_factory=dict)
    undone: set[str] = field(default_factory=set)
    """By this call."""

    @property
    def left(self) -> list[Action]:
        return [action for action in self.actions if action.status != "compensated"]

    @property
    def one_large_action(self) -> Action | None:
        """An undo is all or nothing by itself, so to rehearse this one would only do it twice."""
        match self.left:
            case [Action(status="executed", executed=executed) as action] if executed:
                return action if affected_count(executed.changes) >= WORTH_NO_REHEARSAL else None
        return None

    def report(self, status: RollbackStatus, *, dry_run: bool, restoring: bool) -> RollbackReport:
        """`restoring` is false where a conflict stops everything."""
        actions = [self._outcome(action, dry_run) for action in self.actions]
        counts = (a.restored_count for a in actions if a.outcome in ("compensated", "ready"))
        return RollbackReport(
            run_id=self.run_id,
            status=status,
            dry_run=dry_run,
            restored_count=sum(counts) if restoring else 0,
            conflicts=[c for action in self.actions for c in self.conflicts.get(action.id, ())],
            actions=actions,
        )

    def _outcome(self, action: Action, dry_run: bool) -> UndoAnswer:
        outcome: UndoOutcome = "ready" if dry_run else "not_attempted"
        if action.compensated:
            outcome = "compensated" if action.id in self.undone else "already_compensated"
        elif action.id in self.conflicts:
            outcome = "conflict"
        changes = action.executed.changes if action.executed else ()
        return UndoAnswer(
            action_id=action.id,
            resource=action.proposed.resource,
            outcome=outcome,
            verified=action.compensated is not None and action.compensated.verified,
            restored_count=affected_count(changes) if outcome in ("compensated", "ready") else 0,
            changes=counted(change.inverse() for change in changes),
        )


@dataclass(frozen=True)
class Planner:
    store: Store
    registry: Registry
    attribution: ConflictAttribution

    def plan(self, run_id: str, selection: Selection) -> Plan:
        """Replay the run's actions from their events."""
        ids = self.store.views.executions(run_id)
        actions = list(in_commit_order(self.store.load_many(Action, ids)))
        named = selection.after if selection.only is None else selection.only
        if named is not None:
            at = next((n for n, action in enumerate(actions) if action.id == named), None)
            if at is None:
                raise InvalidRequest(f"'{named}' is not an executed action of the run '{run_id}'.")
            actions = actions[at : at + 1] if selection.only else actions[at + 1 :]
        if selection.unattended_only:
            actions = [action for action in actions if action.unattended]
        if since := selection.since:
            actions = [it for it in actions if not it.executed or it.executed.timestamp >= since]
        return Plan(run_id, actions[::-1])

    def check(self, plan: Plan, on_conflict: OnConflict) -> None:
        """Rehearse every undo, in order, and note the conflicts in the plan."""
        by_resource: dict[tuple[str, int], list[Action]] = {}
        for action in plan.left:
            it = action.proposed
            by_resource.setdefault((it.resource, it.resource_generation), []).append(action)
        for actions in by_resource.values():
            try:
                refusals = self._rehearse(actions)
            except LedgerError as error:
                must_stop = isinstance(error, ResourceUnavailable) and on_conflict == "stop"
                if must_stop or isinstance(error, StoreUnavailable):
                    raise
                refusals = [(action, obstacle(error.detail)) for action in actions]
            for action, refusal in refusals:
                plan.conflicts[action.id] = self.attribution.explain(action, refusal.conflicts)

    def _rehearse(self, actions: Sequence[Action]) -> list[tuple[Action, UndoConflict]]:
        refusals, run = [], load_run(self.store, actions[0].run_id)
        with self.registry.resource_of(actions[0]).rehearsal() as rehearsal:
            for action, journal in with_undo_data_ahead(self.store, actions):
                try:
                    rehearsal.undo(undo_data(action, run, journal))
                except UndoConflict as refusal:
                    refusals.append((action, refusal))
                except ContentsUnavailable as error:
                    refusals.append((action, obstacle(error.detail)))
        return refusals


def in_commit_order(as_recorded: Sequence[Action]) -> Iterator[Action]:
    """On each resource by its markers, which racing workers can record out of order.

    Between resources, which share no sequence, the order of the record stands.
    """
    marked = {
        action.id: action.executed.sequence
        for action in as_recorded
        if action.executed and action.executed.sequence is not None
    }
    queues: dict[str, list[Action]] = {}
    for action in sorted((a for a in as_recorded if a.id in marked), key=lambda a: -marked[a.id]):
        queues.setdefault(action.proposed.resource, []).append(action)
    for action in as_recorded:
        yield queues[action.proposed.resource].pop() if action.id in marked else action
