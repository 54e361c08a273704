"""Against approval fatigue: a reviewer lets the rest of one run go ahead, within bounds.

An allowance is a person's approval of a volume. It lifts the holds of a stage, a budget and an
anomaly, and never that of a verdict.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from ...domain.aggregate import Ref, Stamp
from ...domain.errors import InvalidRequest, InvalidState, NotFound
from ...domain.principal import Caller
from ...domain.run import Run
from ..access.calls import CallRecorder
from ..actions.release import Releases
from ..common.lookups import load_caller, load_run
from ..common.retries import retry_on_conflict
from ..common.visibility import VisibleTo
from ..limits.auto_approval import AutoApproval
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from ..ports.store import Store
from ..settings import Limits
from .messages import Allow, AllowanceAnswer, AllowanceStatus, Withdraw

LASTS = timedelta(hours=1)


@dataclass(frozen=True)
class Allowances:
    store: Store
    clock: Clock
    limits: Limits
    calls: CallRecorder
    oversight_views: OversightViews
    auto_approval: AutoApproval
    releases: Releases

    def allow(self, caller: Caller, request: Allow) -> AllowanceAnswer:
        """Also approves the run's waiting actions, in order, as far as the allowance covers."""

        def allow(run: Run, stamp: Stamp, message: Ref | None) -> None:
            if not load_caller(self.store, run.opened.owner).is_agent:
                raise InvalidRequest(f"The run '{run.id}' is a person's, and needs no allowance.")
            VisibleTo(self.store, caller).require_principal(
                run.opened.owner, "let its run go ahead"
            )
            longest = self.limits.approval_lasts
            expires_at = request.expires_at or stamp.at + min(LASTS, longest)
            if expires_at > stamp.at + longest:
                hours = self.limits.approval_hours
                raise InvalidRequest(f"Like an approval, it can last at most {hours:g} hours.")
            run.allow(stamp, request.items, expires_at, message)

        run = self._change(caller, request, "allow", allow)
        return self._answer(run, self._release(caller, run))

    def withdraw(self, caller: Caller, request: Withdraw) -> AllowanceAnswer:
        def withdraw(run: Run, stamp: Stamp, message: Ref | None) -> None:
            visible = VisibleTo(self.store, caller)
            visible.require_actions(visible.actions_of(run.id), "Ask an admin to withdraw it.")
            run.withdraw_allowance(stamp, message)

        run = self._change(caller, request, "withdraw_allowance", withdraw)
        return self._answer(run)

    def get(self, caller: Caller, run_id: str) -> AllowanceAnswer | None:
        run = load_run(self.store, run_id, caller)
        is_shown = run.allowance and VisibleTo(self.store, caller).whole_run(run_id)
        return self._answer(run) if is_shown else None

    def require(self, caller: Caller, run_id: str) -> AllowanceAnswer:
        if (answer := self.get(caller, run_id)) is None:
            raise NotFound(f"The run '{run_id}' has no allowance.")
        return answer

    def _change(
        self,
        caller: Caller,
        request: Withdraw,
        attempted: str,
        act: Callable[[Run, Stamp, Ref | None], None],
    ) -> Run:
        def change() -> Run:
            run = load_run(self.store, request.run_id, caller)
            subject.run_id, contents = run.id, self.store.journal.contents(run.id)
            caller.require("reviewer", to="decide whether a run goes ahead")
            run.require_open()
            _require_as_seen(run, request.seen)
            message = contents.note(request.message) if request.message else None
            act(run, self.clock.stamp(caller.name), message)
            self.store.save(run, contents=contents)
            return run

        with self.calls.recording(caller, attempted) as subject:
            return retry_on_conflict(change)

    def _release(self, caller: Caller, run: Run) -> list[str]:
        waiting = self.releases.waiting(run.id)
        waivable = (it for it in waiting if it.status == "pending" and it.held and it.held.waivable)
        return self.releases.in_order(caller, waivable, self.auto_approval.approve_under_allowance)

    def _answer(self, run: Run, released: Sequence[str] = ()) -> AllowanceAnswer:
        if (it := run.allowance) is None:
            raise NotFound(f"The run '{run.id}' has no allowance.")
        owner, version = run.opened.owner, it.originator_version
        spent = self.oversight_views.of_run(owner, run.id, version).allowed
        status: AllowanceStatus = "active" if self.clock.now() < it.expires_at else "expired"
        if run.allowance_withdrawn or spent >= it.items:
            status = "withdrawn" if run.allowance_withdrawn else "spent"
        return AllowanceAnswer(
            run_id=run.id,
            by=it.actor,
            items=it.items,
            spent=spent,
            expires_at=it.expires_at,
            status=status,
            released=list(released),
        )


def _require_as_seen(run: Run, seen: str | None) -> None:
    if seen in (None, run.allowance_state):
        return
    if (it := run.allowance) is None:
        raise InvalidRequest("'seen' must be the `state` that this run had when you read it.")
    ended = ", which has been withdrawn" if run.allowance_withdrawn else ""
    raise InvalidState(
        f"The run has changed since you saw it, so nothing was done. {it.actor} gave it an "
        f"allowance of {it.items:,}{ended}."
    )
