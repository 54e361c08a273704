"""Turns a plan into the report of a rollback or a redo."""

from collections.abc import Iterator, Sequence
from itertools import chain

from ...domain.action import Action
from ...domain.action_state import counts_of
from ...domain.effect import affected_count
from ..actions.presenting import conflict_answer, counted, left_count
from ..messages.answers import (
    ConflictAnswer,
    RedoReport,
    RewriteReport,
    RollbackReport,
    UnavailableAnswer,
)
from ..ports.store import Store
from .conflict_attribution import Attribution
from .conflict_pages import ConflictPages
from .plan import Plan, Result
from .verification import verification_of

LISTED, LISTED_OF_AN_ACTION = 1_000, 100


class Reporter:
    def __init__(self, store: Store, plan: Plan, *, dry_run: bool) -> None:
        self._store, self._plan, self._dry_run = store, plan, dry_run
        self._is_stopped = plan.job.on_conflict == "stop" and plan.has_conflicts
        self._attribution, self._pages = Attribution(store, plan), ConflictPages(store.journal)
        self._listed: dict[str, list[ConflictAnswer]] = {}
        self._listing = self._pages.keep(self._conflicts())
        self.runs_in_the_way = [] if plan.job.is_redo else self._attribution.runs_in_the_way()

    def report(self, status: str, run_ids: Sequence[str]) -> RewriteReport:
        """For all of the plan's runs, or for one of them."""
        plan, wanted = self._plan, set(run_ids)
        actions = [action for action in plan.actions if action.run_id in wanted]
        answers = [self._answer(action) for action in actions]
        results = {it.id: plan.results.get(it.id, Result()) for it in actions}
        counted_in = {it.id for it in actions if self._takes_effect(it)}
        digest = None
        if len(wanted) == len(plan.job.runs):
            digest = plan.digest() if plan.written else plan.first_digest
        return (RedoReport if plan.job.is_redo else RollbackReport).model_validate(
            {
                "run_id": run_ids[0],
                "run_ids": run_ids,
                "status": status,
                "dry_run": self._dry_run,
                "actions": answers,
                "restored_count": sum(affected_count(results[id].restored) for id in counted_in),
                "kept_count": sum(results[id].kept_count for id in counted_in),
                "left_count": sum(self._left_count(it) for it in actions),
                "restorable_count": sum(
                    affected_count(it.restored)
                    for id, it in results.items()
                    if id not in counted_in and id not in plan.found_undone
                ),
                "conflicts": [*chain(*(self._listed.get(it.id, ()) for it in actions))],
                "conflict_count": sum(len(it.conflicts) for it in results.values()),
                "conflicts_cursor": self._pages.cursor(self._listing, run_ids),
                "runs_in_the_way": self.runs_in_the_way,
                "digest": digest,
                "notes": plan.notes,
                "unavailable": self._unavailable(actions),
            }
        )

    def _unavailable(self, actions: Sequence[Action]) -> list[UnavailableAnswer]:
        found: dict[str, UnavailableAnswer] = {}
        for action in actions:
            if fault := self._plan.fault_of(action):
                name = action.proposed.resource
                new = UnavailableAnswer(resource=name, detail=fault, action_ids=[])
                found.setdefault(name, new).action_ids.append(action.id)
        return list(found.values())

    def _conflicts(self) -> Iterator[tuple[str, ConflictAnswer]]:
        total = 0
        for action in self._plan.actions:
            for number, conflict in enumerate(self._plan.conflicts_of(action)):
                behind = self._attribution.run_behind(action, conflict)
                answer = conflict_answer(action.id, conflict, behind)
                if total < LISTED or number < LISTED_OF_AN_ACTION:
                    self._listed.setdefault(action.id, []).append(answer)
                    total += 1
                yield action.run_id, answer

    def _takes_effect(self, action: Action) -> bool:
        """Whether its result was committed or, in a dry run, would be."""
        plan = self._plan
        if not self._dry_run:
            return action.id in plan.written
        result = plan.results.get(action.id)
        is_new = result and not result.is_refused and action.id not in plan.found_undone
        return bool(is_new) and not self._is_stopped

    def _left_count(self, action: Action) -> int:
        plan = self._plan
        if plan.is_done(action) or action.id in plan.found_undone:
            return 0
        result = plan.results.get(action.id, Result())
        if self._takes_effect(action) or (result.is_refused and result.left_count):
            return result.left_count
        return left_count(action, plan.parts_of(action))

    def _answer(self, action: Action) -> dict[str, object]:
        plan, result = self._plan, self._plan.results.get(action.id, Result())
        is_done, is_written = plan.is_done(action), action.id in plan.written
        outcome = "ready" if self._dry_run and not result.fault else "not_attempted"
        if is_done or action.id in plan.found_undone:
            outcome = ("" if is_written else "already_") + (
                "redone" if plan.job.is_redo else "compensated"
            )
        elif result.conflicts:
            outcome = "conflict"
        is_counted = self._takes_effect(action) or outcome == "ready"
        changes = result.restored if is_counted else counts_of(plan.parts_of(action))
        if outcome.startswith("already_"):
            changes = counts_of(action.whole)
        latest = action.rewritten if is_done or is_written else None
        doubt = plan.unconfirmed.get(action.id)
        as_executed = plan.job.is_redo and outcome.startswith("already_")
        return {
            "action_id": action.id,
            "run_id": action.run_id,
            "resource": action.proposed.resource,
            "outcome": outcome,
            "verified": latest is not None and latest.verified and doubt is None,
            "restored_count": affected_count(changes) if is_counted else 0,
            "left_count": self._left_count(action),
            "changes": counted(it if as_executed else it.inverse() for it in changes),
            "verification": doubt or (latest and verification_of(latest, self._store.journal)),
        }
