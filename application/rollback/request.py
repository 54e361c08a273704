"""The rollback that a caller asks for: check who may ask, then dry-run it or carry it out."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from ...domain.errors import Forbidden, Frozen
from ...domain.principal import Caller
from ...domain.run import Selection
from ..access.calls import CallRecorder
from ..common.lookups import load_caller, load_run
from ..limits.rate_limits import RateLimits
from ..messages.answers import RollbackReport
from ..messages.requests import RollBack
from ..ports.store import Store
from .runner import RollbackRunner


@dataclass(frozen=True)
class Rollbacks:
    store: Store
    calls: CallRecorder
    rate_limits: RateLimits
    runner: RollbackRunner

    def roll_back(self, caller: Caller, run_id: str, request: RollBack) -> RollbackReport:
        selection = Selection(only=request.only, after=request.after)
        with self.calls.recording(caller, "rollback") as subject:
            owner = load_caller(self.store, load_run(self.store, run_id, caller).opened.owner)
            subject.run_id, subject.agent = run_id, owner.name if owner.is_agent else None
            caller.require("agent", "reviewer", to="roll a run back")
            if caller.is_agent and request.on_conflict == "skip":
                raise Forbidden("An agent cannot skip conflicts. Ask a reviewer to roll this back.")
            step = self.runner.dry_run if request.dry_run else self.runner.roll_back
            call = partial(step, caller, run_id, request.on_conflict, selection)
            if caller.is_agent:
                return self._rate_limited(caller.name, call, dry_run=request.dry_run)
            return call()

    def save_report(self, report: RollbackReport) -> str:
        """Returns a reference for `load_report`, which answers a repeat of the same call."""
        return self.store.journal.keep_note(report.run_id, report)

    def load_report(self, ref: str) -> RollbackReport:
        return RollbackReport.model_validate(self.store.journal.read(ref))

    def _rate_limited(
        self, agent: str, call: Callable[[], RollbackReport], *, dry_run: bool
    ) -> RollbackReport:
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
