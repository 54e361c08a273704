"""The life of an action: one proposed operation, from proposal to compensation."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Literal

from . import action_events as events
from .action_state import IN_FLIGHT, UNDECIDED, WAITING, ActionState, Status, counts_of
from .aggregate import Envelope, Ref, Stamp
from .effect import ChangeCount, affected_count
from .errors import (
    Blocked,
    ConfirmationRequired,
    InvalidRequest,
    InvalidState,
    SelfApproval,
    StalePreview,
)
from .routing import Hold
from .run import BoundGiven
from .verdict import Verdict

__all__ = ["IN_FLIGHT", "UNDECIDED", "WAITING", "Action", "Status"]

MAX_INTERRUPTIONS = 8
"""After this many interruptions, recovery stops retrying and someone must call execute."""

GiveBound = Callable[[int, tuple[datetime, datetime]], int]
"""Records a bound of so many items, for that period, and returns its version in the run."""


class Action(ActionState):
    def envelope(self, stamp: Stamp) -> Envelope:
        return self._next(stamp)

    def propose(self, proposed: events.Proposed) -> None:
        self._record(proposed)

    def validate(
        self,
        stamp: Stamp,
        preview: events.PreviewSummary | None,
        verdict: Verdict,
        ref: Ref,
        *,
        awaits_opinion: bool = False,
        violation: bool = False,
    ) -> None:
        self._require(*WAITING, to="be checked")
        risks = (events.RiskSummary(**risk.model_dump()) for risk in verdict.risks)
        self._record(
            events.Validated(
                **self._next(stamp),
                preview=preview,
                level=verdict.level if preview else "blocked",
                risks=tuple(risks),
                verdict=ref,
                policy_version=verdict.policy_version,
                overridable=verdict.overridable and preview is not None,
                approvals_needed=verdict.approvals_needed,
                awaits_opinion=awaits_opinion,
                violation=violation and self._is_agents_own_first_check,
            )
        )

    def hold(self, stamp: Stamp, hold: Hold, *others: Hold) -> None:
        """People are shown only `hold` as the reason."""
        self._require("pending", "approved", to="be held")
        waivable = all(it.waivable for it in (hold, *others))
        self._record(
            events.Held(**self._next(stamp), by=hold.by, detail=hold.detail, waivable=waivable)
        )

    def approve(
        self,
        stamp: Stamp,
        digest: str,
        lasts: timedelta,
        message: Ref | None,
        *,
        override: bool,
        up_to_items: int | None = None,
        give_bound: GiveBound | None = None,
    ) -> None:
        """A person's approval. Where a rule asks for several, the last one completes it.

        The bound is then the least that any of them gave, and there is none unless all gave one.
        """
        if stamp.actor == self.proposed.proposer:
            raise SelfApproval("You proposed this action, so someone else must approve it.")
        self._require(*UNDECIDED, to="be approved")
        if self.status == "blocked" and not (override and self.validated.overridable):
            raise self._blocked()
        if self.preview is None or digest != self.preview.digest:
            raise StalePreview(
                "That is not the digest of this action's preview. Review it as it is now.",
                action=self,
            )
        if up_to_items is not None:
            self._require_fit_for_bound(up_to_items, affected_count(self.preview.changes))
        others = {e.actor: e.up_to_items for e in self.endorsements if stamp.at < e.expires_at}
        bounds = (others | {stamp.actor: up_to_items}).values()
        if len(bounds) < self.validated.approvals_needed:
            self._record(
                events.Endorsed(
                    **self._next(stamp),
                    digest=digest,
                    expires_at=stamp.at + lasts,
                    message=message,
                    up_to_items=up_to_items,
                )
            )
        elif give_bound and (items := min(it or 0 for it in bounds)):
            starts_at = self._start_for(stamp)
            version = give_bound(items, (starts_at, starts_at + lasts))
            bound = {"allowance": version, "bound_of": self.id, "up_to_items": items}
            self._approve(stamp, lasts, message, automatic=False, **bound)
        else:
            self._approve(stamp, lasts, message, automatic=False)

    def confirm(self, stamp: Stamp, lasts: timedelta) -> None:
        """A person goes ahead with their own action, despite a warning."""
        self._require("pending", to="be confirmed")
        own = stamp.actor == self.proposed.proposer and not self.proposed.by_agent
        mild = self.validated.level in ("approved", "warning")
        if not (own and mild and self.validated.approvals_needed == 1):
            raise self._unconfirmed()
        self._approve(stamp, lasts, None, automatic=False)

    def auto_approve(self, stamp: Stamp, lasts: timedelta, allowance: int | None = None) -> None:
        """It needs nobody, or nobody beyond the reviewer who gave its run an allowance."""
        self._require("pending", to="run by itself")
        if self.validated.level != "approved":
            raise self._unconfirmed()
        self._approve(stamp, lasts, None, automatic=True, allowance=allowance)

    def approve_as_harmless(self, stamp: Stamp, lasts: timedelta) -> None:
        """Approve it with no person, because it would change nothing."""
        self._require("pending", to="run by itself")
        self._approve(stamp, lasts, None, automatic=True, changes_nothing=True)

    def approve_under(self, bound: BoundGiven, now: datetime) -> None:
        self._require("pending", to="go ahead")
        stamp = Stamp(bound.actor, now)
        self._approve(
            stamp,
            bound.expires_at - self._start_for(stamp),
            None,
            automatic=True,
            allowance=bound.originator_version,
            bound_of=bound.action_id,
            up_to_items=bound.items,
        )

    def reject(self, stamp: Stamp, message: Ref | None) -> None:
        self._require(*WAITING, to="be rejected")
        self._record(events.Rejected(**self._next(stamp), message=message))

    def cancel(self, stamp: Stamp, message: Ref | None) -> None:
        self._require(*WAITING, to="be cancelled")
        self._record(events.Cancelled(**self._next(stamp), message=message))

    def supersede(self, stamp: Stamp, by: str) -> None:
        self._require(*WAITING, to="be edited")
        self._record(events.Superseded(**self._next(stamp), by=by))

    def expire_if_due(self, stamp: Stamp) -> bool:
        due = self.status == "approved" and self.approval and stamp.at >= self.approval.expires_at
        if due:
            self._record(events.Expired(**self._next(stamp)))
        return bool(due)

    def require_executable(self, now: datetime) -> None:
        if self.status in UNDECIDED:
            raise self._blocked() if self.status == "blocked" else self._unconfirmed()
        self._require("approved", to="be executed")
        if self.proposed.not_before and now < self.proposed.not_before:
            raise InvalidState(f"This action is not due until {self.proposed.not_before:%FT%TZ}.")

    def start_execution(self, stamp: Stamp, attempt: str) -> None:
        self.require_executable(stamp.at)
        self._record(events.ExecutionStarted(**self._next(stamp), attempt=attempt))

    def record(
        self,
        stamp: Stamp,
        sequence: int,
        *,
        would_be_held: bool,
        doubt: str | None,
        is_incomplete: bool,
    ) -> None:
        """It has already happened, as its preview shows, whatever the verdict."""
        if not (self.proposed.recorded and self.preview and self.status in UNDECIDED):
            raise InvalidState("Only an action that was seen after it happened can be recorded.")
        self._record(
            events.Recorded(
                **self._next(stamp),
                attempt=self.id,
                would_be_held=would_be_held,
                doubt=doubt,
                is_incomplete=is_incomplete,
            )
        )
        self.finish_execution(stamp, self.preview.changes, self.preview.effect, sequence)

    def confirm_attribution(self, stamp: Stamp) -> None:
        if self.doubt:
            self._record(events.AttributionConfirmed(**self._next(stamp)))

    def go_stale(self, stamp: Stamp) -> None:
        self._require("executing", *UNDECIDED, to="go stale")
        self._record(events.PreviewWentStale(**self._next(stamp)))

    def interrupt(self, stamp: Stamp, code: str) -> None:
        self._require("executing", to="be interrupted")
        retry_at = None
        if self.interruptions < MAX_INTERRUPTIONS:
            retry_at = stamp.at + timedelta(seconds=4**self.interruptions - 1)
        self._record(events.ExecutionInterrupted(**self._next(stamp), code=code, retry_at=retry_at))

    def fail(self, stamp: Stamp, code: str, detail: Ref) -> None:
        self._require("executing", "unknown", to="fail")
        self._record(events.ExecutionFailed(**self._next(stamp), code=code, detail=detail))

    def mark_unknown(self, stamp: Stamp, detail: Ref) -> None:
        self._require(*IN_FLIGHT, to="have an unknown outcome")
        self._record(events.OutcomeUnknown(**self._next(stamp), detail=detail))

    def finish_execution(
        self,
        stamp: Stamp,
        changes: tuple[ChangeCount, ...],
        effect: Ref,
        sequence: int | None,
        message: Ref | None = None,
        output: Ref | None = None,
    ) -> None:
        self._require("executing", "unknown", to="finish executing")
        self._record(
            events.Executed(
                **self._next(stamp),
                changes=changes,
                effect=effect,
                sequence=sequence,
                output=output,
                message=message,
            )
        )

    def settle_deferred_delete(self, stamp: Stamp, action_id: str | None) -> None:
        self._record(events.DeferredDeleteSettled(**self._next(stamp), action_id=action_id))

    def request_compensation(self, stamp: Stamp) -> None:
        self._require("executed", to="be undone")
        self._record(events.CompensationRequested(**self._next(stamp)))

    def lose_compensation(self, stamp: Stamp) -> None:
        self._require("executed", "compensated", to="stand again")
        self._record(events.CompensationLost(**self._next(stamp)))

    def start_compensation(self, stamp: Stamp, attempt: str) -> None:
        self._require("executed", to="be undone")
        self._record(events.CompensationStarted(**self._next(stamp), attempt=attempt))

    def start_redo(self, stamp: Stamp, attempt: str) -> None:
        self._require("executed", "compensated", to="be redone")
        if not self.undone:
            raise InvalidState("Nothing of this action is undone, so it cannot be redone.")
        self._record(events.RedoStarted(**self._next(stamp), attempt=attempt))

    def finish_rewrite(self, stamp: Stamp, outcome: events.Outcome) -> None:
        """Record the outcome of the undo or the redo that was claimed."""
        self._require("compensating", "unknown", to="finish being undone")
        fields = {**self._next(stamp), **dict(outcome)}
        if isinstance(self.claim, events.RedoStarted):
            self._record(events.Redone(**fields))
        else:
            self._record(
                (events.PartlyCompensated if outcome.left else events.Compensated)(**fields)
            )

    def finish_compensation(
        self, stamp: Stamp, *, verified: bool, message: Ref | None = None
    ) -> None:
        """All that stood was undone, and nothing more is known of how."""
        count = affected_count(counts_of(self.standing))
        outcome = events.Outcome(restored_count=count, verified=verified, message=message)
        self.finish_rewrite(stamp, outcome)

    def refuse_compensation(self, stamp: Stamp, conflicts: Ref) -> None:
        """The undo or the redo that was claimed changed nothing."""
        self._require("compensating", "unknown", to="stop being undone")
        if isinstance(self.claim, events.RedoStarted):
            status = self._status_before_claim
            self._record(
                events.RedoRefused(**self._next(stamp), conflicts=conflicts, status=status)
            )
        else:
            self._record(events.CompensationRefused(**self._next(stamp), conflicts=conflicts))

    def interrupt_rewrite(self, stamp: Stamp, code: str) -> None:
        self._require("compensating", to="stop being undone")
        status = self._status_before_claim
        self._record(events.RewriteInterrupted(**self._next(stamp), code=code, status=status))

    @property
    def _status_before_claim(self) -> Literal["executed", "compensated"]:
        return "compensated" if self.compensated else "executed"

    def _approve(self, stamp: Stamp, lasts: timedelta, message: Ref | None, **more: Any) -> None:
        if self.preview is None:
            raise self._blocked()
        self._record(
            events.Approved(
                **self._next(stamp),
                digest=self.preview.digest,
                expires_at=self._start_for(stamp) + lasts,
                override=self.status == "blocked",
                message=message,
                **more,
            )
        )

    def _start_for(self, stamp: Stamp) -> datetime:
        return max(stamp.at, self.proposed.not_before or stamp.at)

    def _require_fit_for_bound(self, items: int, count: int) -> None:
        if self.status == "blocked":
            raise InvalidRequest("An override is for these items alone, so it takes no bound.")
        if items < count:
            raise InvalidRequest(
                f"This action alone changes {count:,} items, so the bound cannot be {items:,}."
            )

    @property
    def _is_agents_own_first_check(self) -> bool:
        """An agent is not blamed for a reviewer's edit, or for a later re-check."""
        it = self.proposed
        return self.last is it and it.by_agent and it.actor == it.proposer

    def _require(self, *statuses: Status, to: str) -> None:
        if self.status not in statuses:
            advice = " Propose it again." if self.status == "expired" else ""
            raise InvalidState(f"This action is {self.status}, so it cannot {to}.{advice}")

    def _blocked(self) -> Blocked:
        way = "An admin can override it." if self.validated.overridable else "It has no override."
        return Blocked(f"This action is blocked. {way} Its verdict says why, and what is safer.")

    def _unconfirmed(self) -> ConfirmationRequired:
        why = f" {self.held.detail}" if self.held else ""
        return ConfirmationRequired(f"Nobody has approved this action, so nothing was done.{why}")
