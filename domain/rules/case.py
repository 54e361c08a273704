"""All that the rules may look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..effect import Effect, Reversibility
from ..facts import Facts
from ..operation import Operation
from ..principal import Caller


@dataclass(frozen=True)
class NoPreview:
    cause: Literal["irreversible", "linked", "uncapturable"]
    detail: str


@dataclass(frozen=True)
class Case:
    proposer: Caller
    resource: str
    operation: Operation
    reason: str | None
    confidence: float | None
    facts: Facts
    effect: Effect | NoPreview
    reversibility: Reversibility = "exact"
    unpinned: Sequence[str] = ()
    beyond_grants: str | None = None
    """What the effect needs that the proposer was not granted."""
    acts_outside: bool = False

    @property
    def changes_nothing(self) -> bool:
        is_empty = isinstance(self.effect, Effect) and not self.effect.counts
        is_certain = self.reversibility == "exact" and not self.unpinned
        return is_empty and is_certain and not self.acts_outside
