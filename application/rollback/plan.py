"""What a rollback or a redo would reverse, in which order, and what stands in its way."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...domain.action import Action
from ...domain.action_state import Part
from ...domain.effect import ChangeCount
from ...domain.errors import (
    InvalidOperation,
    InvalidRequest,
    InvalidState,
    ResourceUnavailable,
    StalePreview,
)
from ...domain.merge import Conflict
from ...domain.run import Selection
from ..actions.claims import commit_of
from ..ports.store import Store
from ..resources.registry import Registry
from .job import Job
from .recorded import lasting_changes


@dataclass(frozen=True)
class Result:
    """What reversing one action came to, or would."""

    conflicts: Sequence[Conflict] = ()
    restored: tuple[ChangeCount, ...] = ()
    kept_count: int = 0
    left_count: int = 0
    is_refused: bool = False
    """None of it can be written."""
    fault: str | None = None
    """Why not, if nothing is in its way and another try may succeed."""


@dataclass
class Plan:
    job: Job
    actions: list[Action]
    """In the order of writing: last committed first, or for a redo, first."""
    whole_runs: set[str]
    """Those of which the selection leaves nothing out."""
    results: dict[str, Result] = field(default_factory=dict)
    """Of each action's latest try."""
    written: set[str] = field(default_factory=set)
    """The actions whose results this call has committed."""
    found_undone: set[str] = field(default_factory=set)
    """The resource holds them as undone, though the ledger did not."""
    standing_again: set[str] = field(default_factory=set)
    """The ledger holds them as undone, but their resource was restored to before that."""
    lost_redos: set[str] = field(default_factory=set)
    """The ledger holds them as redone, and their resource does not. Trying them is a conflict."""
    unconfirmed: dict[str, str] = field(default_factory=dict)
    """Undone or redone ones whose resource could not be asked whether they still are, and why."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Those that cannot be verified, whatever their resource finds, and why."""
    notes: list[str] = field(default_factory=list)
    first_digest: str | None = None
    """From before anything was chosen or written."""

    @property
    def left(self) -> list[Action]:
        return [action for action in self.actions if not self.is_done(action)]

    @property
    def has_conflicts(self) -> bool:
        return any(it.conflicts for it in self.results.values())

    def conflicts_of(self, action: Action) -> Sequence[Conflict]:
        return self.results[action.id].conflicts if action.id in self.results else ()

    def fault_of(self, action: Action) -> str | None:
        return self.results[action.id].fault if action.id in self.results else None

    def parts_of(self, action: Action) -> tuple[Part, ...]:
        """What is to be reversed."""
        if self.job.is_redo:
            return action.undone
        return action.whole if action.id in self.standing_again else action.standing

    def is_done(self, action: Action) -> bool:
        if self.job.is_redo:
            return not action.undone and action.id not in self.lost_redos
        return action.status == "compensated" and action.id not in self.standing_again

    def by_resource(self) -> list[list[Action]]:
        return _by_resource(self.left)

    def record(self, action: Action, *, by_this_call: bool = True) -> None:
        """Replace the plan's copy of an action with the one that was saved."""
        self.actions[self._places[action.id]] = action
        self.standing_again.discard(action.id)
        if by_this_call:
            self.written.add(action.id)

    def refuse(self, action: Action, conflicts: Sequence[Conflict]) -> None:
        self.record(action, by_this_call=False)
        self.results[action.id] = Result(conflicts, is_refused=True)

    def postpone(self, action: Action, fault: str) -> None:
        self.actions[self._places[action.id]] = action
        self.results[action.id] = Result(is_refused=True, fault=fault)

    def digest(self) -> str:
        """Conflicts can be met in any order, so their hashes are added up."""
        total = _hash_as_int(self.job.is_redo)
        for action in self.left:
            total += _hash_as_int(action.id, [it.effect for it in self.parts_of(action)])
            if self.fault_of(action):
                total += _hash_as_int(action.id, "unavailable")
            for it in self.conflicts_of(action):
                total += _hash_as_int(action.id, it.collection, it.key, it.fingerprint)
        return f"{total % 2**256:064x}"

    def require_same_digest(self) -> None:
        """Call it once every action has been tried. Later calls reuse the first one's digest."""
        self.first_digest = self.first_digest or self.digest()
        if self.job.digest not in (None, self.first_digest):
            raise StalePreview(
                "The actions or their conflicts have changed since that report, so nothing was "
                "done. Make a new dry run, and look at it."
            )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {action.id: at for at, action in enumerate(self.actions)}


@dataclass(frozen=True)
class Planner:
    store: Store
    registry: Registry

    def plan(self, job: Job) -> Plan:
        """Replay the runs' actions from their events."""
        ids = self.store.views.executions(*job.runs)
        every = list(in_commit_order(self.store.load_many(Action, ids)))
        by_run: dict[str, list[Action]] = {run_id: [] for run_id in job.runs}
        for action in every:
            by_run[action.run_id].append(action)
        chosen = {
            action.id
            for run_id, selection in job.runs.items()
            for action in _selected(run_id, by_run[run_id], selection)
        }
        actions = [action for action in every if action.id in chosen]
        passed_over = {
            it.run_id for it in every if it.id not in chosen and (it.undone or not job.is_redo)
        }
        whole_runs = job.runs.keys() - passed_over
        if job.is_redo:
            if not (actions := [it for it in actions if it.rewritten]):
                raise InvalidState(
                    "None of that has been rolled back, so there is nothing to redo."
                )
            plan = Plan(job, actions, whole_runs)
        else:
            plan = Plan(job, actions[::-1], whole_runs)
            plan.notes += lasting_changes(self.store.journal, actions)
        for done in _by_resource([it for it in actions if plan.is_done(it)]):
            self._check_still_done(plan, done)
        return plan

    def _check_still_done(self, plan: Plan, done: Sequence[Action]) -> None:
        try:
            resource, commits = self.registry.resource_of(done[0]), [*map(commit_of, done)]
            if plan.job.is_redo:
                plan.lost_redos |= resource.lost_redos(commits)
            else:
                plan.standing_again |= resource.standing(commits)
        except (InvalidOperation, ResourceUnavailable) as error:
            what = "redone" if plan.job.is_redo else "undone"
            why = f"It was {what}, but whether it still is could not be checked. {error.detail}"
            plan.unconfirmed |= {action.id: why for action in done}


def _by_resource(actions: Sequence[Action]) -> list[list[Action]]:
    groups: dict[tuple[str, int], list[Action]] = {}
    for action in actions:
        it = action.proposed
        groups.setdefault((it.resource, it.resource_generation), []).append(action)
    return list(groups.values())


def _selected(run_id: str, actions: list[Action], selection: Selection) -> Iterator[Action]:
    named = selection.after if selection.only is None else selection.only
    if named is not None:
        at = next((n for n, action in enumerate(actions) if action.id == named), None)
        if at is None:
            raise InvalidRequest(f"'{named}' is not an executed action of the run '{run_id}'.")
        actions = actions[at : at + 1] if selection.only else actions[at + 1 :]
    since, until = selection.since, selection.until
    for action in actions:
        ran_at = (action.executed or action.last).timestamp
        if (
            (action.unattended or not selection.unattended_only)
            and selection.resource in (None, action.proposed.resource)
            and (since is None or ran_at >= since)
            and (until is None or ran_at < until)
        ):
            yield action


def _hash_as_int(*values: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(values).encode()).digest())


def commit_order(action: Action) -> tuple[int, int]:
    """Among one resource's actions. Those that one redo wrote keep the order that they had."""
    return action.sequence or 0, (action.executed.sequence if action.executed else None) or 0


def in_commit_order(as_recorded: Sequence[Action]) -> Iterator[Action]:
    """On each resource by its markers, which racing workers can record out of order.

    A redo moves a run's actions behind other runs', and never past each other. Between resources,
    which share no sequence, the order of the record stands.
    """
    marked = [it for it in as_recorded if commit_order(it)[1] > 0]
    turns: dict[str, list[str]] = {}
    for action in sorted(marked, key=commit_order, reverse=True):
        turns.setdefault(action.proposed.resource, []).append(action.run_id)
    queues: dict[tuple[str, str], list[Action]] = {}
    for action in sorted(marked, key=lambda it: -commit_order(it)[1]):
        queues.setdefault((action.proposed.resource, action.run_id), []).append(action)
    for action in as_recorded:
        resource, is_marked = action.proposed.resource, commit_order(action)[1] > 0
        yield queues[resource, turns[resource].pop()].pop() if is_marked else action
