"""How use cases tell oversight that an agent has done something, without depending on it."""

from typing import Literal, Protocol

Occasion = Literal["work", "report", "rollback", "refusal"]


class AgentMonitor(Protocol):
    def check(self, agent: str, occasion: Occasion = "work") -> None:
        """Evaluate the agent's triggers, and act on any that fire. It never raises."""
