"""Undoes or redoes some actions on one resource, once: write, claim, commit with a marker, record.

A dry run is the same writing, thrown away.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from ...domain.action import Action
from ...domain.action_events import Changes, Outcome, RewriteInterrupted
from ...domain.action_state import counts_of
from ...domain.effect import Effect, affected_count
from ...domain.errors import ContentsUnavailable, LedgerError, ResourceUnavailable, StoreUnavailable
from ...domain.merge import Conflict
from ..actions.claims import Claims, commit_of, recorded_conflicts
from ..common.lookups import load_action, load_run
from ..ports.clock import Clock
from ..ports.resource import RewritesLost, UndoConflict, Unknowable
from ..ports.rewrite import Commit, Rewrite, Rewritten, Writer, Written
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from .choices import Choices
from .erased import orphans, write_all_but_erased
from .later_work import LaterWork
from .plan import Plan, Result
from .recorded import INCOMPLETE, doubtful_items
from .undo_data import obstacle, undo_data, with_undo_data_ahead

log = logging.getLogger(__name__)

Done = list[tuple[Action, Rewritten]]

_BROKE_OFF = "The attempt broke off, and changed nothing."


@dataclass(frozen=True)
class Compensation:
    store: Store
    clock: Clock
    registry: Registry
    claims: Claims

    def check(self, plan: Plan, choices: Choices) -> None:
        """Try every action, in order, and note the results in the plan."""
        for actions in plan.by_resource():
            self._rewrite(plan, actions, choices, None, lambda *_: None)

    def carry_out(
        self,
        plan: Plan,
        actions: Sequence[Action],
        choices: Choices,
        actor: str,
        go_ahead: Callable[[], None],
    ) -> None:
        """In one transaction. `go_ahead` is called once it is sure that something will commit."""
        with self.store.leases.attempt() as attempt:

            def commit(writer: Writer, done: Done) -> None:
                must_stop = plan.job.on_conflict == "stop" and any(map(plan.conflicts_of, actions))
                if done and not must_stop:
                    go_ahead()
                    self._commit(plan, writer, done, actor, attempt)

            self._rewrite(plan, actions, choices, attempt, commit)

    def is_atomic(self, action: Action) -> bool:
        try:
            return self.registry.resource_of(action).atomic
        except StoreUnavailable:
            raise
        except LedgerError:
            return False  # It was removed, which the check reports.

    def _rewrite(
        self,
        plan: Plan,
        actions: Sequence[Action],
        choices: Choices,
        attempt: str | None,
        then: Callable[[Writer, Done], None],
    ) -> None:
        """Raises for a resource that is down, unless skipping it lets another one go ahead."""
        is_written = False

        def work(writer: Writer) -> None:
            nonlocal is_written
            done = self._write(plan, writer, actions, choices, later.copy())
            is_written = True
            then(writer, done)

        changes = [it.inverse() for action in actions for it in counts_of(plan.parts_of(action))]
        try:
            resource = self.registry.resource_of(actions[0])
            # A resource that is not atomic was just checked, so a clean action needs no new search.
            must_search = (
                resource.atomic or attempt is None or choices or plan.conflicts_of(actions[0])
            )
            later = (
                LaterWork.since(self.store, resource, plan, actions) if must_search else LaterWork()
            )
            resource.rewrite(changes, work, attempt)
        except LedgerError as error:
            is_down = isinstance(error, ResourceUnavailable)
            if is_written or isinstance(error, StoreUnavailable) or (is_down and _must_stop(plan)):
                raise
            for action in actions:
                if is_down:
                    plan.postpone(action, error.detail)
                else:
                    plan.results[action.id] = Result(
                        obstacle(error.detail).conflicts, is_refused=True
                    )

    def _write(
        self,
        plan: Plan,
        writer: Writer,
        actions: Sequence[Action],
        choices: Choices,
        later: LaterWork,
    ) -> Done:
        done: Done = []
        job, choose = plan.job, choices.for_one_try(later)
        run_named = cache(partial(load_run, self.store))
        for action, journal in with_undo_data_ahead(self.store, actions, plan.parts_of):
            left: list[Written] = []
            try:
                while True:
                    undo_was_lost = action.id in plan.standing_again
                    parts = plan.parts_of(action)
                    left = undo_data(action, parts, run_named(action.run_id), journal)
                    rewrite = Rewrite(
                        left,
                        job.is_redo,
                        skips_items=job.on_conflict != "skip",  # To stop, it counts them all.
                        choose=choose(action),
                        history=Commit(action.id, action.executed_in)
                        if undo_was_lost
                        else commit_of(action),
                        known_conflicts=partial(_known_conflicts, later, action, left, job.is_redo),
                    )
                    try:
                        it = write_all_but_erased(writer, rewrite)
                        break
                    except RewritesLost:  # It was restored from a backup, so undo all of it.
                        if undo_was_lost or job.is_redo:
                            raise
                        plan.standing_again.add(action.id)
                if action.recorded and action.recorded.is_incomplete and not job.is_redo:
                    it = replace(it, unverified=INCOMPLETE)
                restored = counts_of(parts) if it.restored is None else it.restored
                plan.results[action.id] = Result(
                    it.conflicts, restored, it.kept_count, it.left_count
                )
                if it.already_undone:
                    plan.found_undone.add(action.id)
                done.append((action, it))
                later.conversions.note_reversed(action)
                left = [Written(it.left)] if it.left else []
                if it.kept and not job.is_redo and action is not actions[-1]:
                    later.add(action, Written(it.kept))
            except UndoConflict as refusal:
                plan.results[action.id] = Result(
                    refusal.conflicts, left_count=refusal.left_count, is_refused=True
                )
            except ContentsUnavailable as error:
                plan.results[action.id] = Result(obstacle(error.detail).conflicts, is_refused=True)
                left = []
            if left and action is not actions[-1]:
                later.add_left(action, left)
        plan.notes += [note for note in writer.notes if note not in plan.notes]
        return done

    def _commit(self, plan: Plan, writer: Writer, done: Done, actor: str, attempt: str) -> None:
        actions = [action for action, _ in done]
        receipt, fault = self._claim(plan, done, actor, attempt), _BROKE_OFF
        try:
            try:
                marker = writer.commit(receipt)
            except UndoConflict as refusal:
                self._refuse(actions, refusal.conflicts)
            except (ResourceUnavailable, StoreUnavailable) as error:
                for action in actions:
                    action.interrupt_rewrite(self.clock.stamp(), error.code)
                self.store.save(*actions)
                fault = error.detail
                if isinstance(error, StoreUnavailable) or (
                    self.is_atomic(actions[0]) and _must_stop(plan)
                ):
                    raise  # The run stays claimed, for recovery or the next call to finish.
            except LedgerError as error:
                self._refuse(actions, obstacle(error.detail).conflicts)
            except Unknowable as why:
                for action in actions:
                    self.claims.record_unknown(action, why)
            except Exception:
                log.exception("Undoing the run %s ended in doubt.", actions[0].run_id)
                for action in actions:
                    self.claims.settle(action)
            else:
                self.claims.record_undone(actions, marker)
        except VersionConflict:  # Recovery has recorded some of the outcomes first.
            actions = [load_action(self.store, action.id) for action in actions]
            actions = [self.claims.settle(a) if a.status == "compensating" else a for a in actions]
        for action, (_, written) in zip(actions, done, strict=True):
            if conflicts := recorded_conflicts(self.store, action):
                plan.refuse(action, conflicts)
            elif isinstance(action.last, RewriteInterrupted):
                plan.postpone(action, fault)
            else:
                plan.record(action, by_this_call=not written.already_undone)

    def _claim(self, plan: Plan, done: Done, actor: str, attempt: str) -> str:
        """Also journals what was written. Returns the receipt by which recovery would find that."""
        journal, first = self.store.journal, done[0][0]
        contents, outcomes = journal.contents(first.run_id), {}

        def journalled(
            action: Action, effect: Effect | None, *, has_files: bool = False
        ) -> Changes | None:
            if effect is None:
                return None
            if action.run_id == first.run_id and not has_files:
                return Changes(effect=contents.effect(effect), counts=effect.counts)
            ref = journal.keep(action.run_id, effect, action.whole[0].effect)
            return Changes(effect=ref, counts=effect.counts)

        def note(action: Action, words: str) -> str:
            is_own = action.run_id == first.run_id
            return contents.note(words) if is_own else journal.keep_note(action.run_id, words)

        for action, it in done:
            stamp, doubt = self.clock.stamp(actor), it.unverified or plan.doubts.get(action.id)
            if action.id in plan.standing_again:
                action.lose_compensation(stamp)
            (action.start_redo if plan.job.is_redo else action.start_compensation)(stamp, attempt)
            outcomes[action.id] = Outcome(
                restored_count=affected_count(plan.results[action.id].restored),
                verified=doubt is None,
                checks=it.checks,
                unverified=None if doubt is None else note(action, doubt),
                written=journalled(
                    action, it.effect, has_files=bool(it.effect) and not self.is_atomic(action)
                ),
                left=journalled(action, it.left),
                kept=None if plan.job.is_redo else journalled(action, it.kept),
                left_count=it.left_count,
            )
        receipt = contents.note(outcomes)
        self.store.save(*(action for action, _ in done), contents=contents)
        return receipt

    def _refuse(self, actions: Sequence[Action], conflicts: Sequence[Conflict]) -> None:
        for action in actions:
            self.claims.record_undo_refused(action, conflicts)


def _must_stop(plan: Plan) -> bool:
    """Whether a resource that is down ends the call, instead of being skipped."""
    written = (it for it in plan.actions if it.id in plan.written)
    is_alone = len({it.proposed.resource for it in (*written, *plan.left)}) == 1
    return is_alone or plan.job.on_conflict == "stop"


def _known_conflicts(
    later: LaterWork, action: Action, parts: Sequence[Written], is_redo: bool
) -> Iterator[Conflict]:
    if not is_redo:
        yield from doubtful_items(action, parts)
        yield from orphans(parts)
    yield from later.conflicts(action, parts, is_redo=is_redo)
