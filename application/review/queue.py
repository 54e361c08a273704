"""What waits for a person, worst first. An agent sees only its own."""

from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from ...domain.principal import Caller
from ..actions.queries import present_many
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

    def sizes(self, caller: Caller) -> dict[Lane, int]:
        return dict.fromkeys(LANES, 0) | self.view.sizes(caller.agent_name)

    def lane(self, caller: Caller, lane: Lane, start: int, size: int) -> list[ActionAnswer]:
        return present_many(self.store, self.view.ids(lane, caller.agent_name, start, size))
