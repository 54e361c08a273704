"""Reading runs, and how long each stays undoable. An agent sees only its own."""

from ..domain.principal import Caller
from .answers import Page, RunAnswer
from .paging import page, window
from .requests import Order
from .retention import Ages
from .services import Services


class Runs:
    def __init__(self, services: Services, ages: Ages) -> None:
        self._services, self._views, self._ages = services, services.store.views, ages

    def get(self, caller: Caller, run_id: str) -> RunAnswer:
        run, age = self._services.run(run_id, caller), self._ages.of_run(run_id)
        counts, periods = self._views.run_counts(run_id), self._services.periods
        active_at = age.active_at if age else run.opened.timestamp
        archived = age is not None and age.tier == "archive"
        return RunAnswer(
            run_id=run.id,
            owner=run.opened.owner,
            status=run.status,
            opened_at=run.opened.timestamp,
            action_count=sum(counts.values()),
            counts={str(status): count for status, count in counts.items()},
            tier="removed" if run.removed else "archive" if archived else "journal",
            undoable_until=None if run.removed else active_at + periods.in_archive,
        )

    def list(self, caller: Caller, cursor: str | None, limit: int, order: Order) -> Page[RunAnswer]:
        rows = self._views.runs(
            caller.name if caller.is_agent else None, window(cursor, limit, order)
        )
        return page(rows, limit, lambda row: row[0], lambda row: self.get(caller, row[1]))
