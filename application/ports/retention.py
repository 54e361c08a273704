"""How old each run's contents are, and moving them between the journal and the archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from ...domain.aggregate import Ref

Tier = Literal["journal", "copied", "archive", "removed"]
"""The tier "copied" is in both the journal and the archive."""


@dataclass(frozen=True)
class Age:
    active_at: datetime
    tier: Tier
    written: int
    """The position of the last event that added contents."""


class Ages(Protocol):
    def of_run(self, run_id: str) -> Age | None: ...

    def runs_idle_since(self, moment: datetime, tiers: Sequence[Tier]) -> list[str]: ...

    def refusals_before(self, moment: datetime) -> list[str]: ...

    def refusals_in(self, run_id: str) -> list[str]: ...


class Tiers(Protocol):
    """Moves contents. `evict` and `erase` are called inside the commit that records them."""

    def copy(self, run_id: str) -> None:
        """Make sure that the archive has an intact copy of what the journal holds."""

    def evict(self, run_id: str) -> None:
        """Take out of the journal what the archive has."""

    def erase(self, run_id: str | None, refs: Sequence[Ref]) -> None: ...

    def tidy(self) -> None:
        """Remove the files, and the traces in the store's own log, that nothing names any more."""
