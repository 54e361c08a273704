"""What waits for a person, worst first. An agent sees only its own."""

from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from ...domain.principal import Caller
from ..actions.queries import ActionQueries
from ..common.visibility import VisibleTo
from ..messages.answers import ActionAnswer
from ..ports.store import Store

Lane = Literal["unknown", "undecided", "approved"]
"""An outcome to settle, a decision to make, or an approved action that can still be cancelled."""
LANES: tuple[Lane, ...] = get_args(Lane)


class QueueView(Protocol):
    def ids(self, lane: Lane, proposer: str | None, start: int, size: int) -> list[str]:
        """By level, then highest severity, then items destroyed and changed, then age."""

    def sizes(self, proposer: str | None) -> dict[Lane, int]: ...


@dataclass(frozen=True)
class Queue:
    store: Store
    view: QueueView
    actions: ActionQueries

    def sizes(self, caller: Caller) -> dict[Lane, int]:
        if caller.is_limited:
            return {lane: len(self._visible(caller, lane)) for lane in LANES}
        return dict.fromkeys(LANES, 0) | self.view.sizes(caller.agent_name)

    def lane(self, caller: Caller, lane: Lane, start: int, size: int) -> list[ActionAnswer]:
        if caller.is_limited:
            return self.actions.present_many(self._visible(caller, lane)[start : start + size])
        return self.actions.present_many(self.view.ids(lane, caller.agent_name, start, size))

    def _visible(self, caller: Caller, lane: Lane) -> list[str]:
        every = self.view.ids(lane, None, 0, 2**31)
        return list(filter(VisibleTo(self.store, caller).action_id, every))
