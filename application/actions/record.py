"""Makes actions of what a coding agent's tool calls have already done to a folder.

They are checked afterwards, and nobody approves them.
"""

import hashlib
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain, count
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...domain.action import Action
from ...domain.errors import InvalidRequest
from ...domain.principal import Caller
from ...domain.recording import UNFINISHED, Call
from ...domain.run import Run
from ..access.calls import CallRecorder
from ..common.lookups import load_action, load_caller
from ..common.retries import retried_next_round, retry_on_conflict
from ..limits.freeze_check import FreezeCheck
from ..messages.requests import RunId
from ..ports.clock import Clock
from ..ports.recorder import Observed, Recorder
from ..ports.resource import Preview
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from .admission import require_grant_to_change
from .assess import Assessor, summary_of
from .draft import Draft
from .intent import Intent

OPERATION = "command"
_FOLDER = "file"


@dataclass(frozen=True)
class Recordings:
    store: Store
    clock: Clock
    calls: CallRecorder
    registry: Registry
    freeze_check: FreezeCheck
    assessor: Assessor

    def recorders(self) -> Iterator[tuple[str, Recorder]]:
        """Of each guarded folder. Opening any other resource would load its driver."""
        for name in self.store.views.resources():
            if self.registry.registered(name).kind == _FOLDER:
                yield name, self.recorder_of(name)

    def recorder_of(self, name: str) -> Recorder:
        if (recorder := self.registry.resource(name).recorder()) is None:
            raise InvalidRequest(f"'{name}' is not a folder, and only a folder can be recorded.")
        return recorder

    def folder_holding(self, path: Path) -> str | None:
        return next((name for name, it in self.recorders() if path.is_relative_to(it.root)), None)

    def admit(self, caller: Caller, name: str, run_id: str) -> datetime | None:
        """Before a call. Raises if it must not run. Returns when the next freeze starts."""
        with self.calls.recording(caller, "record") as subject:
            subject.run_id, subject.resource = run_id, name
            caller.require("agent", "reviewer", to="record a command")
            recorder = self.recorder_of(name)
            require_grant_to_change(caller, name, self.clock.now())
            self.freeze_check.require_none(name, caller.name)
            require_usable_run_id(run_id)
            if run := self.store.load(Run, run_id):
                run.require_owned_by(caller.name)
        recorder.prepare()
        starts = (it.declared.starts_at for it in self.freeze_check.standing())
        return min((it for it in starts if it > self.clock.now()), default=None)

    def record_observed(self, name: str, run_ids: Set[str] | None = None) -> None:
        """Records every run's changes. Raises only if those of these runs have to wait."""
        failures = self.recorder_of(name).hand_over(partial(self._record, name), self._confirm)
        for run_id, error in failures.items():
            if run_ids is None or run_id in run_ids:
                raise error

    def catch_up(self) -> None:
        """Records what calls that never ended have done, and what a kill left unrecorded."""
        with retried_next_round("Listing the recorded folders"):
            for name, recorder in self.recorders():
                with retried_next_round(f"Recording in {name}"):
                    recorder.close_lapsed()
                    self.record_observed(name)

    def before_rollback(self, run_ids: Set[str] | None) -> None:
        """Records what these runs' calls have done so far, or the rollback would miss it."""
        for name, recorder in self.recorders():
            unsettled = set[str]()
            with retried_next_round(f"Reading the snapshot of {name}"):  # It may not concern them.
                unsettled = recorder.unsettled_runs()
            if unsettled and (run_ids is None or unsettled & run_ids):
                recorder.observe()
                self.record_observed(name, run_ids)

    def _record(self, name: str, seen: Observed, mark: Callable[[str], int]) -> None:
        if self.store.load(Action, seen.action_id) is None:
            retry_on_conflict(lambda: self._save(name, seen, mark))

    def _save(self, name: str, seen: Observed, mark: Callable[[str], int]) -> None:
        proposer = load_caller(self.store, seen.calls[0].principal)
        run = self._run_for(seen.calls[0])
        stamp, journal = self.clock.stamp(proposer.name), self.store.journal
        guard = partial(self._require_unchanged, run, run.version)
        if run.version == 0:
            run.open(stamp, proposer.name)
        run.reopen(stamp)
        run.require_open_for(proposer.name)

        intent = Intent(
            operation_name=OPERATION,
            params={"tool": ", ".join(dict.fromkeys(it.tool for it in seen.calls))},
            reason="\n".join(it.reason for it in seen.calls),
            confidence=None,
        )
        binding, contents = self.registry.registered(name), journal.contents(run.id)
        digest = hashlib.sha256(intent.salt_bytes).hexdigest()
        preview = Preview(seen.effect, digest, notes=seen.notes)
        judged = replace(preview, effect=seen.at_stake)
        verdict, details = self.assessor.check_afterwards(
            proposer, name, self.registry.open(name, binding), intent, judged
        )
        summary = summary_of(preview, details, contents)
        journal.keep(run.id, seen.effect, summary.effect, contents)

        draft = Draft(seen.action_id, run.id, proposer, proposer.name, name, intent, "manual")
        action = replace(draft, recorded=True).new_action(
            stamp, contents, binding.generation, "ledger"
        )
        action.validate(self.clock.stamp(), summary, verdict, contents.note(verdict))
        action.record(
            self.clock.stamp(),
            mark(summary.effect),
            would_be_held=verdict.level != "approved" or seen.is_incomplete,
            doubt=seen.doubt,
            is_incomplete=seen.is_incomplete,
        )
        self.store.save(run, action, contents=contents, guard=guard)

    def _require_unchanged(self, run: Run, loaded_version: int) -> None:
        saved = self.store.load(Run, run.id)
        if saved and saved.version > loaded_version:
            raise VersionConflict(run.id)

    def _confirm(self, action_id: str) -> None:
        def confirm() -> None:
            action = load_action(self.store, action_id)
            if action.doubt == UNFINISHED:
                action.confirm_attribution(self.clock.stamp())
                self.store.save(action)

        retry_on_conflict(confirm)

    def _run_for(self, call: Call) -> Run:
        """A session that outlives its run's contents goes on in `RUN-2`."""
        names = chain([call.run_id], (f"{call.run_id[:190]}-{number}" for number in count(2)))
        runs = (self.store.load(Run, name) or Run(name) for name in names)
        own = (run for run in runs if run.version == 0 or run.opened.owner == call.principal)
        return next(run for run in own if not run.removed)


def require_usable_run_id(run_id: str) -> None:
    try:
        TypeAdapter(RunId).validate_python(run_id)
    except ValidationError as error:
        raise InvalidRequest(f"The run's ID cannot be used: {error.errors()[0]['msg']}.") from None
