"""How much an agent may change with no person's approval."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from ..routing import Hold
from .settings import Budgets
from .tally import Tally

Verb = Literal["deleted", "updated", "changed"]
Per = Literal["minute", "hour", "day", "run"]

_SPANS = {"minute": timedelta(minutes=1), "hour": timedelta(hours=1), "day": timedelta(days=1)}


@dataclass(frozen=True)
class Budget:
    verb: Verb
    per: Per
    limit: int

    @property
    def name(self) -> str:
        return f"{self.verb}_per_{self.per}"

    @property
    def span(self) -> timedelta | None:
        """A sliding window, so that no boundary doubles the budget. None for a run's budget."""
        return _SPANS.get(self.per)

    def count_in(self, tally: Tally) -> int:
        counts = {"deleted": tally.deleted, "updated": tally.updated, "changed": tally.unattended}
        return counts[self.verb]

    def hold(self, spent: Tally, cost: Tally) -> Hold | None:
        so_far, more = self.count_in(spent), self.count_in(cost)
        if so_far + more <= self.limit:
            return None
        period = "in this run" if self.per == "run" else f"in the last {self.per}"
        return Hold(
            "budget",
            f"Items {self.verb} unattended {period}: {so_far:,}. This adds {more:,}, and the "
            f"budget is {self.limit:,}, so a person decides.",
        )


def budgets_in(settings: Budgets) -> list[Budget]:
    """Longest period first, so that a hold names the budget that takes longest to recover."""
    every: list[tuple[Verb, Per, int | None]] = [
        ("deleted", "run", settings.deleted_per_run),
        ("updated", "run", settings.updated_per_run),
        ("changed", "run", settings.changed_per_run),
        ("deleted", "day", settings.deleted_per_day),
        ("updated", "day", settings.updated_per_day),
        ("deleted", "hour", settings.deleted_per_hour),
        ("deleted", "minute", settings.deleted_per_minute),
    ]
    return [Budget(verb, per, limit) for verb, per, limit in every if limit is not None]
