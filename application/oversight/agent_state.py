"""Names what a person's decision about an agent rests on, and says how that has changed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from ...domain.errors import InvalidRequest, InvalidState
from ...domain.oversight.standing import Standing
from ...domain.principal import Principal
from ..messages.answers import FreezeAnswer

_STATE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})-([0-9]{1,9})-(\w+)")


@dataclass(frozen=True)
class AgentState:
    """Its stage, complaints, model and pauses. Its ordinary work moves none of them."""

    agent: Principal
    standing: Standing
    pauses: Sequence[FreezeAnswer]

    def __str__(self) -> str:
        moves, complaints = len(self.agent.stage_changes), len(self.standing.complaints)
        return f"{moves}-{complaints}-{self._model}-{self._pauses}"

    def require(self, seen: str | None) -> None:
        if seen in (None, str(self)):
            return
        if not (found := _STATE.fullmatch(seen or "")):
            raise InvalidRequest("'seen' must be the `state` of the report card that you read.")
        news = [
            f"{it.actor} made a {'severe ' if it.severe else ''}complaint."
            for it in self.standing.complaints[int(found[2]) :][-3:]
        ]
        if int(found[3]) != self._model:
            news.append("It has declared another model or version.")
        if moves := self.agent.stage_changes[int(found[1]) :]:
            news.append(f"Its stage went from {moves[0].previous} to {self.agent.stage}.")
        if found[4] != self._pauses:
            paused = [f"{it.by} paused it: {it.reason}" for it in self.pauses[-3:]]
            news += paused or ["It was resumed."]
        raise InvalidState(
            f"'{self.agent.id}' has changed since you saw it, so nothing was done. {' '.join(news)}"
        )

    @property
    def _model(self) -> int:
        return self.standing.declared.originator_version if self.standing.declared else 0

    @property
    def _pauses(self) -> str:
        return sha256(" ".join(sorted(it.id for it in self.pauses)).encode()).hexdigest()[:8]
