"""Refuses work that a freeze covers. `oversight/freezes.py` declares and lifts them."""

from dataclasses import dataclass

from ...domain.errors import Frozen
from ...domain.freeze import Freeze
from ..common.lookups import read_if_kept
from ..ports.clock import Clock
from ..ports.store import Store


@dataclass(frozen=True)
class FreezeCheck:
    store: Store
    clock: Clock

    def standing(self) -> list[Freeze]:
        """Freezes that have not ended or been lifted, including any that start later."""
        ids = self.store.views.freezes(self.clock.now())
        return [freeze for id in ids if (freeze := self.store.load(Freeze, id))]

    def require_none(self, resource: str, principal: str) -> None:
        now = self.clock.now()
        for freeze in self.standing():
            if freeze.stops(resource, principal, now):
                it = freeze.declared
                until = f"until {it.ends_at:%FT%T%z}" if it.ends_at else "until an admin lifts it"
                why = read_if_kept(self.store.journal, it.reason) or "its reason was erased."
                raise Frozen(f"{it.actor} declared a freeze, which holds {until}: {why}")
