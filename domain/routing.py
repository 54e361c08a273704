"""Who decides: whether an action runs by itself, or waits for a person and why."""

from dataclasses import dataclass
from typing import Literal

from .principal import Caller, Stage
from .verdict import Severity, Verdict

HeldBy = Literal["level", "stage", "budget", "anomaly", "allowance", "model", "stale", "maker"]

_RUNS_UNATTENDED: dict[Stage, tuple[Severity, ...]] = {
    "supervised": (),
    "monitored": ("low",),
    "autonomous": ("low", "medium"),
}


@dataclass(frozen=True)
class Hold:
    by: HeldBy
    detail: str
    """The ledger's own words and figures. It goes in an event, so it quotes nobody's data."""

    @property
    def waivable(self) -> bool:
        """An allowance lifts holds about the agent, and never those about the action."""
        return self.by in ("stage", "budget", "anomaly", "allowance")

    @property
    def yields_to_a_bound(self) -> bool:
        """A bound is a person's decision about the statement, whatever its verdict asked for."""
        return self.waivable or self.by in ("level", "stale")


STALE = Hold("stale", "The data changed after the last preview.")


def hold_for(verdict: Verdict, proposer: Caller) -> Hold | None:
    """None means that it needs nobody."""
    if verdict.approvals_needed > 1:
        return Hold("level", f"A rule asks for {verdict.approvals_needed} approvers.")
    if verdict.level == "warning" and not proposer.is_agent:
        return Hold("level", "The verdict is a warning. Execute it with confirm.")
    if verdict.level != "approved":
        return Hold("level", f"The verdict is {verdict.level}, so a person decides.")
    if proposer.is_agent and verdict.risk in ("high", "critical"):
        return Hold("level", f"The risk is {verdict.risk}, so a person decides.")
    return stage_hold(verdict.risk, proposer)


def stage_hold(risk: Severity, proposer: Caller) -> Hold | None:
    if proposer.is_agent and risk not in _RUNS_UNATTENDED[proposer.stage]:
        return Hold("stage", f"The agent is {proposer.stage}, and the risk is {risk}.")
    return None
