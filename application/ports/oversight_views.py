"""The views that oversight reads. They are written with the events, so never behind them."""

from datetime import datetime, timedelta
from typing import Literal, Protocol

from ...domain.oversight.baseline import Hours
from ...domain.oversight.settings import TriggerName
from ...domain.oversight.tally import Tally
from .store import Window

RunMeasure = Literal["deleted", "failed", "unattended"]


class OversightViews(Protocol):
    """No query's cost grows with the number of actions."""

    def since(self, principal: str, moment: datetime) -> Tally:
        """The principal's totals, from the start of that moment's second."""

    def waiting(self, principal: str) -> int: ...

    def of_run(self, principal: str, run_id: str, allowance: int | None = None) -> Tally:
        """What the run has spent in all, or under one allowance."""

    def hours(self, principal: str, start: datetime, end: datetime) -> Hours:
        """The clock hours that begin in this period."""

    def runs_with(
        self, principal: str, measure: RunMeasure, start: datetime, end: datetime
    ) -> list[str]:
        """The runs that added to this measure in the period, latest first."""

    def last_fired(self, principal: str, trigger: TriggerName) -> tuple[str, datetime] | None:
        """The alarm's ID, and when."""

    def alarms(self, principal: str | None, window: Window) -> list[tuple[int, str]]: ...

    def alarms_due(self, now: datetime) -> list[tuple[str, str]]:
        """The ID and principal of each alarm whose rollback is due."""

    def outage(self, resource: str) -> str | None: ...

    def drills(self, window: Window) -> list[tuple[int, str]]: ...


def just_after(moment: datetime) -> datetime:
    """The next second, so that `since` does not count again what led up to this moment."""
    return moment + timedelta(seconds=1)
