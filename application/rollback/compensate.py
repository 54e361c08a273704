"""Undoes some actions on one resource, once: write, claim, commit with a marker, record.

A dry run is the same writing, thrown away.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...domain.action import Action
from ...domain.errors import ContentsUnavailable, LedgerError, ResourceUnavailable, StoreUnavailable
from ...domain.merge import Conflict
from ...domain.run import OnConflict
from ..actions.claims import Claims, UndoResult, commit_of, recorded_conflicts
from ..common.lookups import load_action, load_run
from ..ports.clock import Clock
from ..ports.resource import UndoConflict, Unknowable
from ..ports.rewrite import Rewrite, Rewritten, Writer
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from .conflict_attribution import ConflictAttribution
from .later_work import LaterWork
from .plan import Plan
from .undo_data import obstacle, undo_data, with_undo_data_ahead

log = logging.getLogger(__name__)


@dataclass
class Written:
    """What one pass over the actions came to."""

    done: list[tuple[Action, Rewritten]] = field(default_factory=list)
    refused: list[tuple[Action, Sequence[Conflict]]] = field(default_factory=list)
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Compensation:
    store: Store
    clock: Clock
    registry: Registry
    claims: Claims
    attribution: ConflictAttribution

    def check(self, plan: Plan, on_conflict: OnConflict) -> None:
        """Dry-run every undo, in order, and note the conflicts in the plan."""
        for actions in plan.by_resource():
            written = self._rewrite(actions, on_conflict, None, lambda *_: None)
            self._note(plan, written)

    def undo(
        self,
        plan: Plan,
        actions: Sequence[Action],
        actor: str,
        on_conflict: OnConflict,
        go_ahead: Callable[[], None],
    ) -> None:
        """In one transaction. `go_ahead` is called once it is sure that something will commit."""
        with self.store.leases.attempt() as attempt:

            def commit(writer: Writer, written: Written) -> None:
                if written.done and not (written.refused and on_conflict == "stop"):
                    go_ahead()
                    self._commit(plan, writer, written, actor, attempt)

            self._note(plan, self._rewrite(actions, on_conflict, attempt, commit))

    def is_atomic(self, action: Action) -> bool:
        try:
            return self.registry.resource_of(action).atomic
        except StoreUnavailable:
            raise
        except LedgerError:
            return False  # It was removed, which the check reports.

    def _rewrite(
        self,
        actions: Sequence[Action],
        on_conflict: OnConflict,
        attempt: str | None,
        then: Callable[[Writer, Written], None],
    ) -> Written:
        """A resource that is down is an error, unless conflicts are to be skipped."""
        is_written = False

        def work(writer: Writer) -> Written:
            nonlocal is_written
            written = self._write(writer, actions, later.copy())
            is_written = True
            then(writer, written)
            return written

        changes = (it for action in actions if action.executed for it in action.executed.changes)
        try:
            resource = self.registry.resource_of(actions[0])
            # Any other resource has just had its check, which saw the later work.
            is_new = resource.atomic or attempt is None
            later = LaterWork.since(self.store, resource, actions) if is_new else LaterWork()
            return resource.rewrite([it.inverse() for it in changes], work, attempt)
        except LedgerError as error:
            must_stop = isinstance(error, ResourceUnavailable) and on_conflict == "stop"
            if must_stop or is_written or isinstance(error, StoreUnavailable):
                raise
            return Written(refused=[(it, obstacle(error.detail).conflicts) for it in actions])

    def _write(self, writer: Writer, actions: Sequence[Action], later: LaterWork) -> Written:
        written, run = Written(), load_run(self.store, actions[0].run_id)
        for action, journal in with_undo_data_ahead(self.store, actions):
            effect = None
            try:
                effect = undo_data(action, run, journal)
                known = later.conflicts(action, effect)
                rewrite = Rewrite(effect, undoes=commit_of(action), known_conflicts=known)
                written.done.append((action, writer.write(rewrite)))
            except UndoConflict as refusal:
                written.refused.append((action, refusal.conflicts))
                if effect is not None and action is not actions[-1]:
                    later.add(action, effect)
            except ContentsUnavailable as error:
                written.refused.append((action, obstacle(error.detail).conflicts))
        written.notes = writer.notes
        return written

    def _commit(
        self, plan: Plan, writer: Writer, written: Written, actor: str, attempt: str
    ) -> None:
        actions = [action for action, _ in written.done]
        receipt = self._claim(written, actor, attempt)
        try:
            try:
                marker = writer.commit(receipt)
            except UndoConflict as refusal:
                self._refuse(actions, refusal.conflicts)
            except LedgerError as error:
                self._refuse(actions, obstacle(error.detail).conflicts)
                if isinstance(error, ResourceUnavailable) and self.is_atomic(actions[0]):
                    raise  # The run stays claimed, for recovery or the next call to finish.
            except Unknowable as why:
                for action in actions:
                    self.claims.record_unknown(action, why)
            except Exception:
                log.exception("Undoing the run %s ended in doubt.", plan.run_id)
                for action in actions:
                    self.claims.settle(action)
            else:
                self.claims.record_undone(actions, marker)
        except VersionConflict:  # Recovery has recorded some of the outcomes first.
            actions = [load_action(self.store, action.id) for action in actions]
            actions = [self.claims.settle(a) if a.status == "compensating" else a for a in actions]
        for action, (_, result) in zip(actions, written.done, strict=True):
            conflicts = recorded_conflicts(self.store, action)
            plan.record(action, conflicts, by_this_call=not result.already_undone)

    def _claim(self, written: Written, actor: str, attempt: str) -> str:
        """Also journals what was written. Returns the receipt by which recovery would find that."""
        contents = self.store.journal.contents(written.done[0][0].run_id)
        results = {}
        for action, it in written.done:
            action.start_compensation(self.clock.stamp(actor), attempt)
            results[action.id] = UndoResult(
                checks=it.checks,
                effect=None if it.effect is None else contents.effect(it.effect),
                unverified=None if it.unverified is None else contents.note(it.unverified),
            )
        receipt = contents.note(results)
        self.store.save(*(action for action, _ in written.done), contents=contents)
        return receipt

    def _refuse(self, actions: Sequence[Action], conflicts: Sequence[Conflict]) -> None:
        for action in actions:
            self.claims.record_undo_refused(action, self.attribution.explain(action, conflicts))

    def _note(self, plan: Plan, written: Written) -> None:
        """After the transaction, since finding who is behind a conflict takes time."""
        plan.notes += [note for note in written.notes if note not in plan.notes]
        for action, conflicts in written.refused:
            plan.conflicts[action.id] = self.attribution.explain(action, conflicts)
        plan.found_undone |= {action.id for action, it in written.done if it.already_undone}
