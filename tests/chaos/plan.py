"""What one campaign is to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

RESOURCES = ("postgres", "sqlite", "folder", "tool")
PARTS = (
    "transactions",
    "gateway",
    "schema changes",
    "partial undo",
    "redo",
    "recorded changes",
    "store copy",
    "migration",
    "restores",
)
"""What a campaign can take in, beside single operations and rollbacks of whole actions."""

CLAIM_SECONDS = 2.0
"""How long a living worker's claim lasts. It is short, so that a stalled worker outlives it."""


@dataclass(frozen=True)
class Plan:
    seed: int
    kills: int
    """It goes on past this many until every step and every outage has had its turn."""
    store: str = "postgres"
    resources: tuple[str, ...] = RESOURCES
    parts: Sequence[str] = ()
    steps: tuple[str, ...] | None = None
    """Where to kill. By default, at every step that these resources and parts have."""
    short: bool = False
    """Take each step that all resources have on only one of them, which the seed picks.

    Of a part's attempts, take only the steps on either side of the commit.
    """
    outages: bool = True
    sabotage: Sequence[str] = ()
    enough: Callable = lambda witness: True
    """It also goes on until the witness has seen this much."""
    idle_seconds: float = 1.5
    """A run that is quiet for this long moves to the archive, so undo reads from both tiers."""
    overdue_seconds: float = 60
    """How long to wait for the next fault that is owed."""
    recovery_seconds: float = 60
    """How long recovery may take, once the faults have stopped."""

    @property
    def needs_postgres(self):
        return "postgres" in (self.store, *self.resources) or self.copies_the_store

    @property
    def copies_the_store(self):
        return "store copy" in self.parts and self.store == "sqlite"
