"""The rollback that a caller asks for: check who may ask, then dry-run it or carry it out."""

from dataclasses import dataclass

from ...domain.errors import Forbidden
from ...domain.principal import Caller
from ...domain.run import Selection
from ..access.calls import CallRecorder
from ..common.lookups import load_caller, load_run
from ..messages.answers import RollbackReport
from ..messages.requests import RollBack
from ..ports.store import Store
from .runner import RollbackRunner


@dataclass(frozen=True)
class Rollbacks:
    store: Store
    calls: CallRecorder
    runner: RollbackRunner

    def roll_back(self, caller: Caller, run_id: str, request: RollBack) -> RollbackReport:
        selection = Selection(only=request.only, after=request.after)
        with self.calls.recording(caller, "rollback") as subject:
            owner = load_caller(self.store, load_run(self.store, run_id, caller).opened.owner)
            subject.run_id, subject.agent = run_id, owner.name if owner.is_agent else None
            caller.require("agent", "reviewer", to="roll a run back")
            if caller.is_agent and request.on_conflict == "skip":
                raise Forbidden("An agent cannot skip conflicts. Ask a reviewer to roll this back.")
            if request.dry_run:
                return self.runner.dry_run(caller, run_id, request.on_conflict, selection)
            return self.runner.roll_back(caller, run_id, request.on_conflict, selection)

    def save_report(self, report: RollbackReport) -> str:
        """Returns a reference for `load_report`, which answers a repeat of the same call."""
        return self.store.journal.keep_note(report.run_id, report)

    def load_report(self, ref: str) -> RollbackReport:
        return RollbackReport.model_validate(self.store.journal.read(ref))
