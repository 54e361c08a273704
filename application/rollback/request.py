"""The rollback or redo that a caller asks for: check who may, then dry-run it or carry it out."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import cast

from ...domain.action import WAITING
from ...domain.errors import Forbidden, Frozen, InvalidRequest, NotFound
from ...domain.principal import Caller
from ...domain.run import Selection
from ..access.calls import CallRecorder, Subject
from ..actions.record import Recordings
from ..common.lookups import full_action_id, load_caller, load_run
from ..common.secrets import Secrets
from ..common.visibility import VisibleTo
from ..limits.rate_limits import RateLimits
from ..messages.answers import ConflictAnswer, Page, RedoReport, RewriteReport, RollbackReport
from ..messages.requests import MOST_RUNS, RollBack, RollbackOptions, RollBackRuns
from ..ports.clock import Clock
from ..ports.store import RunFilter, Store, Window
from .conflict_pages import ConflictPages
from .job import Job
from .report import LISTED
from .runner import RollbackRunner


@dataclass(frozen=True)
class Rollbacks:
    store: Store
    clock: Clock
    calls: CallRecorder
    rate_limits: RateLimits
    runner: RollbackRunner
    recordings: Recordings
    secrets: Secrets

    def roll_back(self, caller: Caller, run_id: str, request: RollBack) -> RollbackReport:
        with self.calls.recording(caller, "rollback") as subject:
            self.recordings.before_rollback({run_id, *request.with_runs})
            runs = {run_id: self._selection(caller, request)}
            return cast(RollbackReport, self._run(caller, subject, runs, request))

    def roll_back_runs(
        self, caller: Caller, request: RollBackRuns, among: Sequence[str] = ()
    ) -> RollbackReport:
        """Many runs as one. A filter takes only matching actions, from the runs `among` if any."""
        with self.calls.recording(caller, "rollback") as subject:
            caller.require("agent", "reviewer", to="roll a run back")
            named = request.run_ids and {*request.run_ids, *request.with_runs}
            self.recordings.before_rollback(named or None)
            runs = self._matching(caller, request, among)
            return cast(RollbackReport, self._run(caller, subject, runs, request))

    def redo(self, caller: Caller, run_id: str, request: RollBack) -> RedoReport:
        with self.calls.recording(caller, "redo") as subject:
            runs = {run_id: self._selection(caller, request)}
            return cast(RedoReport, self._run(caller, subject, runs, request, is_redo=True))

    def conflicts(self, caller: Caller, cursor: str, limit: int) -> Page[ConflictAnswer]:
        """All of a report's conflicts, as they were then."""
        caller.require("reviewer", "auditor", to="list a report's conflicts")
        found = ConflictPages(self.store.journal).page(cursor, limit)
        visible = VisibleTo(self.store, caller)
        if not all(visible.action_id(it.action_id) for it in found.items):
            raise NotFound("There is no such report.")
        items = [self.secrets.in_conflict(visible.conflict(it)) for it in found.items]
        return found.model_copy(update={"items": items})

    def save_report(self, report: RewriteReport) -> str:
        """Returns a reference for `load_report`, which answers a repeat of the same call."""
        if len(report.run_ids) > 1:  # One run's contents must not be kept with another's.
            report = report.model_copy(update={"conflicts": []})
        return self.store.journal.keep_note(report.run_id, report)

    def load_report(self, ref: str) -> RollbackReport:
        return self.secrets.in_report(RollbackReport.model_validate(self._stored(ref)))

    def load_redo_report(self, ref: str) -> RedoReport:
        return self.secrets.in_report(RedoReport.model_validate(self._stored(ref)))

    def report_for(self, caller: Caller, ref: str, *, is_redo: bool) -> RewriteReport:
        """One that someone else may have asked for."""
        report = self.load_redo_report(ref) if is_redo else self.load_report(ref)
        if not all(
            map(VisibleTo(self.store, caller).action_id, (it.action_id for it in report.actions))
        ):
            raise NotFound("There is no such report.")
        return self._within_grants(caller, report)

    def _within_grants(self, caller: Caller, report: RewriteReport) -> RewriteReport:
        visible = VisibleTo(self.store, caller)
        narrowed = {
            "conflicts": [*map(visible.conflict, report.conflicts)],
            "runs_in_the_way": [*filter(visible.run, report.runs_in_the_way)],
        }
        return report.model_copy(update=narrowed)

    def _require_to_close_only_their_own(self, caller: Caller, job: Job) -> None:
        """A filter that leaves no executed action out closes the run, and cancels what waits."""
        visible = VisibleTo(self.store, caller)
        filtered = (
            id for id, it in job.runs.items() if not (it.only or it.after or it.is_whole_run)
        )
        shared = {
            id
            for id in filtered
            if any(
                it.status in WAITING and not visible.items_of(it) for it in visible.actions_of(id)
            )
        }
        if shared and (closed := shared & self.runner.planner.plan(job).whole_runs):
            raise Forbidden(
                f"That would close the run '{min(closed)}', in which work outside your grants is "
                "waiting. Take one action at a time with --only."
            )

    def _stored(self, ref: str) -> object:
        fields = self.store.journal.read(ref)
        if not (isinstance(fields, dict) and "conflicts" in fields):
            raise NotFound("There is no such report.")
        if (cursor := fields.get("conflicts_cursor")) and not fields["conflicts"]:
            fields["conflicts"] = ConflictPages(self.store.journal).page(cursor, LISTED).items
        return fields

    def _selection(self, caller: Caller, request: RollBack) -> Selection:
        only, after = (
            text and full_action_id(self.store, text, caller)
            for text in (request.only, request.after)
        )
        return Selection(only=only, after=after)

    def _matching(
        self, caller: Caller, request: RollBackRuns, among: Sequence[str]
    ) -> dict[str, Selection]:
        if request.run_ids:
            return dict.fromkeys(request.run_ids, Selection())
        if request.principal and not caller.may_see(request.principal):
            raise Forbidden("An agent can roll back only its own runs.")
        shared = {"resource": request.resource, "since": request.since, "until": request.until}
        selection = Selection.model_validate(shared)
        where = RunFilter(
            owner=caller.agent_name or request.principal,
            resource=request.resource,
            since=request.since,
            until=request.until,
            executed=True,
        )
        visible, fetch = VisibleTo(self.store, caller), partial(self.store.views.runs, where)
        found = visible.ids(fetch, Window(limit=None if among else MOST_RUNS + 1), visible.run)
        if not (found := [it for it in found if not among or it[1] in among]):
            given = {"principal": request.principal, **shared}.items()
            raise InvalidRequest(
                "No executed action matches "
                f"{', '.join(f'{name} {value}' for name, value in given if value)}, so nothing "
                "was done. `safety-ledger runs` takes the same filters."
            )
        if len(found) > MOST_RUNS:
            raise InvalidRequest(
                f"Over {MOST_RUNS:,} runs match. Take the latest first, with 'since'."
            )
        return {run_id: selection for _, run_id in found}

    def _run(
        self,
        caller: Caller,
        subject: Subject,
        selected: Mapping[str, Selection],
        request: RollbackOptions,
        *,
        is_redo: bool = False,
    ) -> RewriteReport:
        runs = {**selected, **dict.fromkeys(request.with_runs, Selection())}
        for run_id in reversed(runs):
            owner = load_caller(self.store, load_run(self.store, run_id, caller).opened.owner)
            subject.run_id, subject.agent = run_id, owner.name if owner.is_agent else None
        full_id = cache(lambda text: full_action_id(self.store, text, caller))
        job = Job(
            runs,
            request.on_conflict,
            is_redo,
            request.digest,
            tuple(
                it.model_copy(update={"action_id": full_id(it.action_id)})
                for it in request.resolutions
            ),
            request.resolve_all,
        )
        if is_redo:
            caller.require("reviewer", to="redo a run")
        caller.require("agent", "reviewer", to="roll a run back")
        if caller.is_limited and not is_redo:
            self._require_to_close_only_their_own(caller, job)
        step = self.runner.dry_run if request.dry_run else self.runner.carry_out
        if caller.is_agent:
            if job.on_conflict != "stop" or job.has_choices:
                raise Forbidden(
                    "An agent cannot skip or settle conflicts. Ask a reviewer to roll this back."
                )
            call = partial(step, caller, job)
            return self.secrets.in_report(
                self._rate_limited(caller.name, call, dry_run=request.dry_run)
            )
        if job.has_choices and job.digest is None:
            job = replace(job, digest=self._last_digest(caller, job))
            if job.resolve_all and not (job.digest or request.dry_run):
                raise InvalidRequest("Look at the conflicts in a dry run, and send its digest.")
        report = step(caller, job)
        if report.digest and (report.conflict_count or job.has_choices):
            self._remember_digest(caller, job, report.digest)
        return self.secrets.in_report(self._within_grants(caller, report))

    def _last_digest(self, caller: Caller, job: Job) -> str | None:
        """A choice that comes with no digest is bound to the caller's latest report.

        That report's digest is kept as the outcome of an idempotency key, which this creates.
        """
        keys = self.store.idempotency_keys
        return keys.begin(_digest_key(caller, job), "", "", self.clock.now()).outcome

    def _remember_digest(self, caller: Caller, job: Job, digest: str) -> None:
        if self._last_digest(caller, job) != digest:
            self.store.idempotency_keys.finish(_digest_key(caller, job), digest)

    def _rate_limited(
        self, agent: str, call: Callable[[], RewriteReport], *, dry_run: bool
    ) -> RewriteReport:
        """A rollback that ends in a conflict has taken the same locks as a dry run."""
        with self.rate_limits.only_dry_run(agent) if dry_run else nullcontext():
            refund = self.rate_limits.count_dry_run(agent)
            try:
                report = call()
            except (Forbidden, Frozen):  # These come before any lock is taken.
                refund()
                raise
        if not dry_run and (report.restored_count or not report.conflicts):
            refund()
        return report


def _digest_key(caller: Caller, job: Job) -> str:
    runs = [(run_id, it.only, it.after, it.resource) for run_id, it in sorted(job.runs.items())]
    return hashlib.sha256(ascii(("shown", caller.name, job.is_redo, runs)).encode()).hexdigest()
