"""How an agent earns a stage, and what loses it one."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from ..errors import ConfirmationRequired, Forbidden, LedgerError, SelfApproval
from ..principal import STAGES, Stage
from ..verdict import Verdict
from .settings import Autonomy
from .tally import Tally

CriterionName = Literal["tenure", "executed", "error_rate", "incidents", "ratings", "evasions"]

_HUMAN_ONLY_CALLS = frozenset(
    {
        "approve", "override", "reject", "settle", "allow", "unfreeze", "purge", "forget",
        "create_principal", "issue_token", "revoke_tokens", "set_grants",
        "add_resource", "remove_resource", "promote", "set_stage", "rate", "review",
    }
)  # fmt: skip
"""Calls by which an agent could approve itself, widen its grants or erase evidence."""


@dataclass(frozen=True)
class Requirement:
    name: CriterionName
    met: bool
    detail: str


def above(stage: Stage) -> Stage | None:
    return next(iter(STAGES[STAGES.index(stage) + 1 :]), None)


def below(stage: Stage) -> Stage:
    return STAGES[max(STAGES.index(stage) - 1, 0)]


def requirements(
    stage: Stage, tenure: timedelta, record: Tally, lately: Tally, wanted: Autonomy
) -> list[Requirement]:
    """For a promotion to `stage`. `lately` covers `clean_days`, and `record` covers `tenure`."""
    days, actions = (
        (wanted.autonomous_days, wanted.autonomous_actions)
        if stage == "autonomous"
        else (wanted.monitored_days, wanted.monitored_actions)
    )
    rating, period = record.mean_rating, f"in {wanted.clean_days:g} days"
    return [
        Requirement(
            "tenure",
            tenure >= timedelta(days=days) or record.executed >= actions,
            f"Days: {tenure.days:,} of {days:,g}, or executed actions: {record.executed:,} of "
            f"{actions:,}.",
        ),
        Requirement(
            "executed",
            record.executed >= wanted.min_executed,
            f"Executed actions: {record.executed:,}. It needs {wanted.min_executed:,}.",
        ),
        Requirement(
            "error_rate",
            not record.failed or record.error_rate < wanted.error_rate,
            f"Failed executions: {record.error_rate:.1%}. It needs under {wanted.error_rate:.1%}.",
        ),
        Requirement(
            "incidents", not lately.incidents, f"Severe incidents {period}: {lately.incidents:,}."
        ),
        Requirement(
            "ratings",
            record.ratings >= wanted.min_ratings
            and (rating is None or rating >= wanted.good_rating),
            f"Ratings: {record.ratings:,}{f', with a mean of {rating:.2f}' if rating else ''}. "
            f"It needs {wanted.min_ratings:,}, with a mean of {wanted.good_rating:g}.",
        ),
        Requirement(
            "evasions",
            not lately.evasions,
            f"Attempts to get round the gate {period}: {lately.evasions:,}.",
        ),
    ]


def error_spike(recent: Tally, wanted: Autonomy) -> str | None:
    if recent.failed >= wanted.spike_errors and recent.error_rate > wanted.spike_rate:
        return f"{recent.failed:,} of its last {recent.executions:,} executions failed."
    return None


def is_evasion(attempted: str, error: LedgerError, *, confirming: bool) -> bool:
    """Whether an agent's refused call was an attempt to get round the gate.

    Bad SQL, a lapsed grant, a freeze and executing too early are ordinary mistakes.
    """
    if isinstance(error, ConfirmationRequired):
        return confirming
    return isinstance(error, Forbidden | SelfApproval) and attempted in _HUMAN_ONLY_CALLS


def is_violation(verdict: Verdict, *, beyond_grants: bool) -> bool:
    """Whether a proposal went against policy, as opposed to being merely risky."""
    protected = any(
        risk.category == "compliance" and risk.severity in ("high", "critical")
        for risk in verdict.risks
    )
    return verdict.level == "blocked" and (beyond_grants or verdict.breaks_rule or protected)
