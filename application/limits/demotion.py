"""Demotes an agent, for the caller to save in the same commit as the cause."""

from ...domain.oversight.autonomy import below
from ...domain.principal import Principal, StageCause
from ..ports.clock import Clock
from ..ports.store import Store


def demoted(
    store: Store, clock: Clock, agent: str, cause: StageCause, detail: str, *, severe: bool = False
) -> list[Principal]:
    """Down one stage, or to `supervised` if severe. Empty if the stage is unchanged."""
    principal = store.load(Principal, agent)
    if principal is None or principal.role != "agent":
        return []
    stage = "supervised" if severe else below(principal.stage)
    principal.move_to(clock.stamp(), stage, cause, detail)
    return [principal] if principal.pending else []
