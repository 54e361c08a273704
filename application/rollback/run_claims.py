"""What a rollback or a redo records on its runs: the claim, going ahead, and the end.

Runs that go as one are always saved together.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ...domain.action import WAITING
from ...domain.errors import InvalidState, StalePreview
from ...domain.principal import Caller
from ...domain.run import Run
from ..common.lookups import action_ids, load_action, load_run, read_if_kept
from ..common.retries import poll_with_backoff, retry_on_conflict
from ..messages.answers import RedoReport, RewriteReport, RollbackReport
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from ..settings import Limits
from .choices import Record
from .job import Job
from .plan import Plan


@dataclass(frozen=True)
class RunClaims:
    store: Store
    clock: Clock
    limits: Limits

    def claim(self, caller: Caller, job: Job, attempt: str) -> list[Run]:
        """One rollback of a run goes at a time. The next waits, and takes what is left."""
        for _ in poll_with_backoff(self.limits.claim_minutes * 60):
            runs = [load_run(self.store, run_id) for run_id in job.runs]
            if busy := [run.id for run in runs if self._is_held(run)]:
                continue
            contents, confirmation = self.store.journal.contents(runs[0].id), None
            if job.digest or job.has_choices:
                confirmation = contents.note({"digest": job.digest, "choices": job.has_choices})
            for run in runs:
                run.start_rollback(
                    self.clock.stamp(caller.name),
                    attempt,
                    job.on_conflict,
                    job.runs[run.id],
                    is_redo=job.is_redo,
                    confirmation=confirmation if run is runs[0] else None,
                )
            with suppress(VersionConflict):
                self.store.save(*runs, contents=contents)
                return runs
        name = (busy or [*job.runs])[0]
        raise InvalidState(f"The run '{name}' is still being rolled back.", retry_after=30)

    def take_over(self, run_id: str, attempt: str) -> tuple[str, Job, list[Run]] | None:
        """If its worker has died: who asked, for what, and the runs that go with this one."""
        run = load_run(self.store, run_id)
        if (started := run.rollback) is None or self._is_held(run):
            return None
        claimed = self.store.load_many(Run, self.store.views.runs_rolling_back())
        group = [(it, it.rollback) for it in claimed if it.rollback]
        group = [(it, own) for it, own in group if own.attempt == started.attempt]
        runs = [it for it, _ in group]
        ref = next((it.confirmation for it in runs if it.confirmation), None)
        asked = read_if_kept(self.store.journal, ref) or {"digest": None, "choices": bool(ref)}
        with suppress(VersionConflict):
            if asked["choices"] or not runs:  # Its choices died with the worker, unrecorded.
                self.abandon(runs, StalePreview.code)
                return None
            for it, own in group:
                it.start_rollback(
                    self.clock.stamp(own.actor),
                    attempt,
                    own.on_conflict,
                    own.selection,
                    is_redo=own.is_redo,
                    confirmation=it.confirmation,
                    choices=it.choices,
                )
            self.store.save(*runs)
            selections = {it.id: own.selection for it, own in group}
            job = Job(selections, started.on_conflict, started.is_redo, asked["digest"])
            return started.actor, job, runs
        return None

    def go_ahead(
        self, caller: Caller, plan: Plan, runs: Sequence[Run], records: Mapping[str, Record]
    ) -> None:
        """A selection by time or resource closes a run of which it leaves nothing out."""
        stamp, job = self.clock.stamp(caller.name), plan.job
        for run in runs:
            counts, pages = records.get(run.id, ({}, ()))
            if pages:
                run.settle_conflicts(stamp, counts, pages)
            it = job.runs[run.id]
            is_named = it.only or it.after or it.unattended_only
            run.go_ahead(
                stamp, closes_run=run.id in plan.whole_runs and not (is_named or job.is_redo)
            )
        self.store.save(*runs)

    def cancel_waiting(self, caller: Caller, runs: Sequence[Run]) -> None:
        def cancel(run: Run) -> None:
            actions = [
                load_action(self.store, id) for id in action_ids(self.store, WAITING, run.id)
            ]
            contents = self.store.journal.contents(run.id)
            for action in actions:
                if action.status in WAITING:
                    why = contents.note("Its run was rolled back.")
                    action.cancel(self.clock.stamp(caller.name), why)
            self.store.save(*actions, contents=contents)

        for run in runs:
            retry_on_conflict(partial(cancel, run))

    def abandon(self, claimed: Sequence[Run], code: str) -> None:
        """Give up the claims on these runs, unless another worker has taken them over."""
        runs = self.store.load_many(Run, [run.id for run in claimed])
        for run, own in zip(runs, claimed, strict=True):
            if run.rollback == own.rollback:
                run.abandon_rollback(self.clock.stamp(), code)
        self.store.save(*runs)

    def finish(
        self, caller: Caller, plan: Plan, runs: Sequence[Run], reports: Mapping[str, RewriteReport]
    ) -> None:
        journal, stamp = self.store.journal, self.clock.stamp(caller.name)
        contents = journal.contents(runs[0].id)
        for run in runs:
            it = reports[run.id]
            ref = contents.note(it) if run is runs[0] else journal.keep_note(run.id, it)
            numbers = it.restored_count, it.conflict_count
            if isinstance(it, RedoReport):
                reopens = it.status == "redone" and run.id in plan.whole_runs
                run.finish_redo(stamp, it.status, *numbers, ref, reopens_run=reopens)
            elif isinstance(it, RollbackReport):
                run.finish_rollback(stamp, it.status, *numbers, ref)
        self.store.save(*runs, contents=contents)

    def _is_held(self, run: Run) -> bool:
        return run.rollback is not None and self.store.leases.is_live(run.rollback.attempt)
