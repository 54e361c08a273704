"""The rules of an action's life, with no store or resource."""

from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.domain.action import MAX_INTERRUPTIONS, Action
from safety_ledger.domain.action_events import PreviewSummary, Proposed
from safety_ledger.domain.aggregate import Stamp, folded
from safety_ledger.domain.effect import ChangeCount
from safety_ledger.domain.errors import (
    Blocked,
    ConfirmationRequired,
    InvalidState,
    SelfApproval,
    StalePreview,
)
from safety_ledger.domain.routing import Hold
from safety_ledger.domain.verdict import Verdict

START, DAY = datetime(2030, 1, 1, tzinfo=UTC), timedelta(days=1)
CHANGES = (ChangeCount(collection="rows", deleted=2),)


def by(actor="ledger", after=timedelta()):
    return Stamp(actor, START + after)


def check(action, level="approved", digest="digest", **verdict):
    preview = digest and PreviewSummary(
        digest=digest, reversibility="exact", changes=CHANGES, effect="ref", details="ref"
    )
    action.validate(
        by(), preview, Verdict(level=level, reasoning="", policy_version="1", **verdict), "ref"
    )
    return action


def proposed(level="approved", *, by_agent=True, not_before=None, **verdict):
    action = Action("id")
    fields = {"run_id": "run", "resource": "db", "resource_generation": 1, "operation": "sql"}
    action.propose(
        Proposed(
            **action.envelope(by("proposer")),
            **fields,
            proposer="proposer",
            by_agent=by_agent,
            proposal="ref",
            execute="on_approval",
            not_before=not_before,
        )
    )
    return check(action, level, **verdict)


def approve(action, actor="reviewer", digest="digest", *, override=False, after=timedelta()):
    action.approve(by(actor, after), digest, DAY, None, override=override)
    return action


def executing():
    (action := approve(proposed())).start_execution(by(), "attempt")
    return action


def test_its_whole_life_replays_to_the_same_state():
    action, statuses = executing(), []
    for step in (
        lambda: action.finish_execution(by(), CHANGES, "ref", 7),
        lambda: action.start_compensation(by(), "first"),
        lambda: action.refuse_compensation(by(), "ref"),
        lambda: action.start_compensation(by(), "second"),
        lambda: action.finish_compensation(by(), verified=True),
    ):
        step()
        statuses.append(action.status)
    assert statuses == ["executed", "compensating", "executed", "compensating", "compensated"]
    assert (action.executed_in, action.compensated.restored_count) == ("attempt", 2)
    assert folded(action.pending) == action


@pytest.mark.parametrize(
    ("action", "attempt", "refusal"),
    [
        (proposed, lambda it: approve(it, "proposer"), SelfApproval),
        (proposed, lambda it: approve(it, digest="another"), StalePreview),
        (proposed, lambda it: it.start_execution(by(), "attempt"), ConfirmationRequired),
        (proposed, lambda it: it.confirm(by("proposer"), DAY), ConfirmationRequired),
        (lambda: proposed("warning"), lambda it: it.auto_approve(by(), DAY), ConfirmationRequired),
        (lambda: proposed("blocked"), approve, Blocked),
        (lambda: proposed("blocked"), lambda it: it.start_execution(by(), "attempt"), Blocked),
        (
            lambda: proposed("blocked", overridable=False),
            lambda it: approve(it, override=True),
            Blocked,
        ),
        (lambda: proposed(digest=None), lambda it: approve(it, override=True), Blocked),
        (executing, lambda it: it.start_execution(by(), "again"), InvalidState),
        (executing, lambda it: it.cancel(by(), None), InvalidState),
        (executing, lambda it: it.start_compensation(by(), "attempt"), InvalidState),
    ],
)
def test_a_refused_step_records_nothing(action, attempt, refusal):
    version = (action := action()).version
    with pytest.raises(refusal):
        attempt(action)
    assert action.version == version


def test_an_override_is_marked_as_one():
    assert approve(proposed("blocked"), override=True).approval.override
    assert not approve(proposed(), override=True).approval.override


def test_two_approvers_must_be_different_people_within_the_time():
    action = approve(approve(proposed(approvals_needed=2), "first"), "first")
    assert action.status == "pending"
    assert approve(action, "too late", after=DAY).status == "pending"
    assert approve(action, "second", after=DAY).status == "approved"


@pytest.mark.parametrize(("level", "confirms"), [("warning", True), ("requires_review", False)])
def test_a_person_confirms_their_own_action_only_up_to_a_warning(level, confirms):
    action = proposed(level, by_agent=False)
    with nullcontext() if confirms else pytest.raises(ConfirmationRequired):
        action.confirm(by("proposer"), DAY)
    assert (action.status == "approved") == confirms


def test_a_stale_preview_takes_the_approval_with_it():
    (action := executing()).go_stale(by())
    check(action, digest="new")
    assert (action.status, action.approval, action.stale_preview.digest) == (
        "pending",
        None,
        "digest",
    )
    with pytest.raises(StalePreview):
        approve(action)


def test_an_approval_lasts_from_when_the_action_is_due():
    action = approve(proposed(not_before=START + 3 * DAY))
    with pytest.raises(InvalidState, match="not due"):
        action.start_execution(by(), "attempt")
    assert not action.expire_if_due(by(after=3 * DAY))
    assert action.expire_if_due(by(after=4 * DAY))
    assert action.status == "expired"


def test_interruptions_are_retried_ever_later_and_then_left_to_a_person():
    action, pauses = approve(proposed()), []
    for _ in range(50):  # A person may go on trying through a long outage.
        action.start_execution(by(), "attempt")
        action.interrupt(by(), "RESOURCE_UNAVAILABLE")
        pauses.append(action.last.retry_at and (action.last.retry_at - START).total_seconds())
    assert (pauses[:3], action.status) == ([0, 3, 15], "approved")
    assert [it is None for it in pauses] == [n >= MAX_INTERRUPTIONS for n in range(50)]


def test_an_allowance_lifts_a_hold_only_if_it_can_lift_them_all():
    (action := proposed()).hold(by(), Hold("stage", "shown"), Hold("budget", ""))
    assert (action.held.detail, action.held.waivable) == ("shown", True)
    action.hold(by(), Hold("stage", ""), Hold("level", ""))
    assert not action.held.waivable


@pytest.mark.parametrize(("allowance", "unattended"), [(None, True), (3, False)])
def test_an_action_under_an_allowance_is_unseen_but_not_unattended(allowance, unattended):
    (action := proposed()).auto_approve(by(), DAY, allowance)
    assert (action.unseen, action.unattended) == (True, unattended)
