"""Joins an action's events with its journal contents, for a caller to read."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ...domain import action_events as events
from ...domain.action import Action
from ...domain.action_state import Part, counts_of
from ...domain.effect import ChangeCount, affected_count, shown
from ...domain.errors import ContentsUnavailable
from ...domain.merge import Conflict, State
from ...domain.tool_call import result_in
from ...domain.verdict import Risk, Verdict
from ..common.lookups import GONE, read_if_kept
from ..messages.answers import (
    ActionAnswer,
    ApprovalAnswer,
    ConflictAnswer,
    Count,
    ErrorAnswer,
    PreviewAnswer,
    ResultAnswer,
    ValidationAnswer,
)
from ..ports.store import Journal
from .seen_state import state_of


def counted(changes: Iterable[ChangeCount]) -> list[Count]:
    return [Count(**vars(change)) for change in changes]


def present(journal: Journal, action: Action) -> ActionAnswer:
    proposed, last = action.proposed, action.last
    proposal = read_if_kept(journal, proposed.proposal) or {}
    held = action.held if action.status == "pending" else None
    declined = last.message if isinstance(last, events.Rejected | events.Cancelled) else None
    return ActionAnswer(
        id=action.id,
        run_id=action.run_id,
        status=action.status,
        proposer=proposed.proposer,
        resource=proposed.resource,
        operation=proposed.operation,
        params=proposal.get("params"),
        reason=proposal.get("reason"),
        confidence=proposal.get("confidence"),
        execute=proposed.execute,
        preview=_preview(journal, action.preview),
        validation=_validation(journal, action.validated, proposed.recorded),
        held_by=held.by if held else None,
        held_detail=held.detail if held else None,
        approvals=approvals_of(journal, action),
        message=read_if_kept(journal, declined),
        result=_result(journal, action),
        error=_error(journal, action),
        stale_preview=_preview(journal, action.stale_preview),
        replaces=proposed.replaces,
        superseded_by=last.by if isinstance(last, events.Superseded) else None,
        follows=proposed.follows,
        followed_by=action.deferred_delete_id,
        executor=proposed.executor,
        not_before=proposed.not_before,
        proposed_at=proposed.timestamp,
        updated_at=last.timestamp,
        via_gateway=proposal.get("via_gateway", False),
        intended=_intended(journal, action.validated),
        state=state_of(action),
        recorded=proposed.recorded,
        would_be_held=bool(action.recorded and action.recorded.would_be_held),
        attribution_doubt=action.doubt,
    )


def _intended(journal: Journal, validated: events.Validated) -> Count | None:
    kept = None if validated.preview else read_if_kept(journal, validated.verdict)
    if not (it := (kept or {}).get("intended")):
        return None
    return Count(collection=it["collection"], inserted=0, updated=0, deleted=it["count"])


def _preview(journal: Journal, preview: events.PreviewSummary | None) -> PreviewAnswer | None:
    if preview is None:
        return None
    details = read_if_kept(journal, preview.details) or {}
    return PreviewAnswer(
        digest=preview.digest,
        reversibility=preview.reversibility,
        affected_count=affected_count(preview.changes),
        changes=counted(preview.changes),
        unpinned=details.get("unpinned", []),
        notes=details.get("notes", []),
        target=details.get("target"),
        can_exclude=details.get("can_exclude", False),
        schema_changes=details.get("schema_changes", []),
        footprints=details.get("footprints"),
    )


def _validation(
    journal: Journal, validated: events.Validated, is_recorded: bool
) -> ValidationAnswer:
    kept = read_if_kept(journal, validated.verdict)
    verdict = (
        Verdict.model_validate(kept)
        if kept
        else Verdict(
            level=validated.level,
            reasoning=GONE,
            policy_version=validated.policy_version,
            risks=tuple(Risk(**risk.model_dump(), description=GONE) for risk in validated.risks),
        )
    )
    return ValidationAnswer(
        approved=validated.level in ("approved", "warning") and not is_recorded,
        validation_level=validated.level,
        requires_confirmation=validated.level != "approved",
        risks=list(verdict.risks),
        suggested_alternative=next(iter(verdict.alternatives), None),
        alternatives=list(verdict.alternatives),
        reasoning=verdict.reasoning,
        overridable=validated.overridable,
        approvals_needed=validated.approvals_needed,
        policy_version=validated.policy_version,
    )


def approvals_of(journal: Journal, action: Action) -> list[ApprovalAnswer]:
    given: list[events.Endorsed | events.Approved] = [*action.endorsements]
    if action.approval:
        given.append(action.approval)
    return [
        ApprovalAnswer(
            by=event.actor,
            at=event.timestamp,
            expires_at=event.expires_at,
            automatic=isinstance(event, events.Approved) and event.automatic,
            override=action.validated.level == "blocked",
            message=read_if_kept(journal, event.message),
            allowance=isinstance(event, events.Approved)
            and event.allowance is not None
            and event.bound_of is None,
            up_to_items=event.up_to_items,
            bound_of=event.bound_of if isinstance(event, events.Approved) else None,
        )
        for event in given
    ]


def has_output(action: Action) -> bool:
    return action.preview is not None and action.preview.reversibility != "exact"


def _result(journal: Journal, action: Action) -> ResultAnswer | None:
    if (executed := action.executed) is None:
        return None
    output = read_if_kept(journal, executed.output)
    if has_output(action):
        with suppress(ContentsUnavailable):
            output = result_in(journal.read_effect(executed.effect))
    return ResultAnswer(
        affected_count=affected_count(executed.changes),
        changes=counted(executed.changes),
        executed_at=executed.timestamp,
        output=output,
        left_count=left_count(action, action.standing) if action.is_partly_undone else None,
    )


def _error(journal: Journal, action: Action) -> ErrorAnswer | None:
    match action.last:
        case events.ExecutionFailed(code=code, detail=detail):
            return ErrorAnswer(code=code, detail=read_if_kept(journal, detail) or GONE)
        case events.OutcomeUnknown(detail=detail):
            return ErrorAnswer(code="OUTCOME_UNKNOWN", detail=read_if_kept(journal, detail) or GONE)
        case events.ExecutionInterrupted(code=code):
            return ErrorAnswer(
                code=code, detail="The last attempt changed nothing. It can run again."
            )
    return None


def conflict_answer(
    action_id: str, conflict: Conflict, run_id: str | None = None
) -> ConflictAnswer:
    """`run_id` is that of the run that caused it."""

    def cells(state: State | None) -> dict[str, Any] | None:
        return {c.rstrip("\0"): shown(cell) for c, cell in state.items()} if state else None

    return ConflictAnswer(
        action_id=action_id,
        collection=conflict.collection,
        key=conflict.key,
        reason=conflict.reason + (f" The run '{run_id}' did that." if run_id else ""),
        column=conflict.column,
        other_run_id=run_id,
        now=cells(conflict.now),
        before=cells(conflict.before),
        after=cells(conflict.after),
        choices=list(conflict.choices),
    )


def left_count(action: Action, parts: tuple[Part, ...]) -> int:
    """The items in these parts, without the rows that triggers added for items that are left."""
    latest = action.rewritten
    if latest and latest.left and [it.effect for it in parts] == [latest.left.effect]:
        return latest.left_count
    return affected_count(counts_of(parts))
