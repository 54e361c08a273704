"""Promotes an agent that has earned it, where the settings make that automatic."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from ...domain.oversight.settings import OversightSettings
from ...domain.principal import STAGES, Principal
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from .records import AgentRecords


@dataclass
class Promotions:
    store: Store
    clock: Clock
    settings: OversightSettings
    records: AgentRecords
    _last_round: datetime | None = field(default=None, init=False)

    def promote_if_due(self, name: str) -> None:
        if not self.settings.of(name).autonomy.automatic_promotion:
            return
        agent = self.store.load(Principal, name)
        if agent is None or agent.role != "agent" or agent.stage == STAGES[-1]:
            return
        record = self.records.of(agent)
        if record.eligible and record.next_stage:
            agent.move_to(self.clock.stamp(), record.next_stage, "promotion", record.summary)
            with suppress(VersionConflict):
                self.store.save(agent)

    def promote_all_due(self) -> None:
        """Once a minute, since time alone can make an idle agent eligible."""
        minute = self.clock.now().replace(second=0, microsecond=0)
        if minute != self._last_round:
            for name in self.store.views.principals():
                self.promote_if_due(name)
            self._last_round = minute
