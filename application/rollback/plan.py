"""What a rollback would undo, in which order, and what stands in its way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...domain.action import Action
from ...domain.effect import affected_count
from ...domain.errors import InvalidOperation, InvalidRequest, ResourceUnavailable
from ...domain.run import RollbackStatus, Selection
from ..actions.claims import commit_of
from ..actions.presenting import counted
from ..messages.answers import ConflictAnswer, RollbackReport, UndoAnswer, UndoOutcome
from ..ports.store import Journal, Store
from ..resources.registry import Registry
from .verification import verification_of


@dataclass
class Plan:
    run_id: str
    actions: list[Action]
    """Last committed first."""
    conflicts: dict[str, list[ConflictAnswer]] = field(default_factory=dict)
    undone: set[str] = field(default_factory=set)
    """By this call."""
    found_undone: set[str] = field(default_factory=set)
    """The resource holds them as undone, though the ledger did not."""
    standing_again: set[str] = field(default_factory=set)
    """The ledger holds them as undone, but their resource was restored to before that."""
    unconfirmed: dict[str, str] = field(default_factory=dict)
    """Undone ones whose resource could not be asked whether they still are, and why."""
    notes: list[str] = field(default_factory=list)

    @property
    def left(self) -> list[Action]:
        return [action for action in self.actions if not self._is_undone(action)]

    def by_resource(self) -> list[list[Action]]:
        return _by_resource(self.left)

    def record(
        self, action: Action, conflicts: list[ConflictAnswer], *, by_this_call: bool = True
    ) -> None:
        """Take in how an action's undo ended."""
        self.actions[self._places[action.id]] = action
        self.standing_again.discard(action.id)
        if action.status != "compensated":
            self.conflicts[action.id] = conflicts
        elif by_this_call:
            self.undone.add(action.id)

    def report(
        self, status: RollbackStatus, journal: Journal, *, dry_run: bool, restoring: bool
    ) -> RollbackReport:
        """`restoring` is false where a conflict stops everything."""
        actions = [self._outcome(action, journal, dry_run) for action in self.actions]
        counts = (a.restored_count for a in actions if a.outcome in ("compensated", "ready"))
        return RollbackReport(
            run_id=self.run_id,
            status=status,
            dry_run=dry_run,
            restored_count=sum(counts) if restoring else 0,
            conflicts=[c for action in self.actions for c in self.conflicts.get(action.id, ())],
            actions=actions,
            notes=self.notes,
        )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {action.id: at for at, action in enumerate(self.actions)}

    def _is_undone(self, action: Action) -> bool:
        return action.status == "compensated" and action.id not in self.standing_again

    def _outcome(self, action: Action, journal: Journal, dry_run: bool) -> UndoAnswer:
        outcome: UndoOutcome = "ready" if dry_run else "not_attempted"
        undo = action.compensated if self._is_undone(action) else None
        if undo or action.id in self.found_undone:
            outcome = "compensated" if action.id in self.undone else "already_compensated"
        elif action.id in self.conflicts:
            outcome = "conflict"
        changes = action.executed.changes if action.executed else ()
        doubt = self.unconfirmed.get(action.id)
        return UndoAnswer(
            action_id=action.id,
            resource=action.proposed.resource,
            outcome=outcome,
            verified=undo is not None and undo.verified and doubt is None,
            restored_count=affected_count(changes) if outcome in ("compensated", "ready") else 0,
            changes=counted(change.inverse() for change in changes),
            verification=doubt or (verification_of(undo, journal) if undo else None),
        )


@dataclass(frozen=True)
class Planner:
    store: Store
    registry: Registry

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
        plan = Plan(run_id, actions[::-1])
        for undone in _by_resource([it for it in actions if it.status == "compensated"]):
            self._confirm(plan, undone)
        return plan

    def _confirm(self, plan: Plan, undone: Sequence[Action]) -> None:
        try:
            resource = self.registry.resource_of(undone[0])
            plan.standing_again |= resource.standing([commit_of(action) for action in undone])
        except (InvalidOperation, ResourceUnavailable) as error:
            why = f"It was undone, but whether it still is could not be checked. {error.detail}"
            plan.unconfirmed |= {action.id: why for action in undone}


def _by_resource(actions: Sequence[Action]) -> list[list[Action]]:
    groups: dict[tuple[str, int], list[Action]] = {}
    for action in actions:
        it = action.proposed
        groups.setdefault((it.resource, it.resource_generation), []).append(action)
    return list(groups.values())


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
