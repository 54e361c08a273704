"""An agent's record, and whether it has earned the next stage."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from ...domain.errors import InvalidRequest, NotFound
from ...domain.oversight.autonomy import Requirement, above, requirements
from ...domain.oversight.settings import OversightSettings
from ...domain.oversight.standing import Standing
from ...domain.oversight.tally import Tally
from ...domain.principal import Caller, Principal, Stage
from ..common.visibility import VisibleTo
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews, just_after
from ..ports.store import Store


@dataclass(frozen=True)
class Record:
    standing: Standing
    since: datetime
    tally: Tally
    lately: Tally
    """Over `clean_days`, whenever the record began."""
    next_stage: Stage | None
    requirements: list[Requirement]
    """For the next stage, or for the current one if it is the highest."""

    @property
    def eligible(self) -> bool:
        return self.next_stage is not None and all(it.met for it in self.requirements)

    @property
    def summary(self) -> str:
        """The reason to record for a promotion."""
        return (
            f"It met every requirement. Since {self.since:%F}: {self.tally.executed:,} executed, "
            f"{self.tally.failed:,} failed, {self.tally.ratings:,} rated."
        )


def agent_named(store: Store, name: str, seen_by: Caller) -> Principal:
    """An agent gets `NotFound` for any name but its own, and a person beyond their grants."""
    principal = store.load(Principal, name)
    if not (principal and seen_by.may_see(name) and VisibleTo(store, seen_by).principal(name)):
        raise NotFound(f"There is no agent '{name[:80]}'. `safety-ledger agent list` has them.")
    if principal.role != "agent":
        raise InvalidRequest(f"'{name}' has the role {principal.role}, and is not an agent.")
    return principal


def standing_of(store: Store, agent: str) -> Standing:
    return store.load(Standing, agent) or Standing(agent)


@dataclass(frozen=True)
class AgentRecords:
    store: Store
    clock: Clock
    settings: OversightSettings
    oversight_views: OversightViews

    def of(self, agent: Principal) -> Record:
        standing, now = standing_of(self.store, agent.id), self.clock.now()
        wanted = self.settings.of(agent.id).autonomy
        restarts = [it.timestamp for it in agent.stage_changes if it.is_demotion]
        restarts += [standing.restart.timestamp] if standing.restart else []
        since = max(restarts, default=agent.created_at)
        tally = self.oversight_views.since(agent.id, just_after(since) if restarts else since)
        lately = self.oversight_views.since(agent.id, now - timedelta(days=wanted.clean_days))
        next_stage = above(agent.stage)
        needed = requirements(next_stage or agent.stage, now - since, tally, lately, wanted)
        return Record(standing, since, tally, lately, next_stage, needed)
