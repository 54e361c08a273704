"""What one campaign is to do."""

from collections.abc import Sequence
from dataclasses import dataclass

RESOURCES = ("postgres", "sqlite", "folder", "tool")

CLAIM_SECONDS = 2.0
"""How long a living worker's claim lasts. It is short, so that a stalled worker outlives it."""


@dataclass(frozen=True)
class Plan:
    seed: int
    kills: int
    """It goes on past this many until every step and every outage has had its turn."""
    store: str = "postgres"
    resources: tuple[str, ...] = RESOURCES
    steps: tuple[str, ...] | None = None
    """Where to kill. By default, at every step that these resources have."""
    short: bool = False
    """Take each step that all resources have on only one of them, which the seed picks."""
    outages: bool = True
    sabotage: Sequence[str] = ()
    idle_seconds: float = 1.5
    """A run that is quiet for this long moves to the archive, so undo reads from both tiers."""
    overdue_seconds: float = 60
    """How long to wait for the next fault that is owed."""
    recovery_seconds: float = 60
    """How long recovery may take, once the faults have stopped."""

    @property
    def needs_postgres(self):
        return "postgres" in (self.store, *self.resources)
