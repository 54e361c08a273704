"""Reading runs, and how long each stays undoable. An agent sees only its own."""

from dataclasses import dataclass, replace

from ...domain.principal import Caller
from ..common.lookups import load_run
from ..common.paging import page_of_ids, window
from ..messages.answers import Page, RunAnswer, RunChange
from ..messages.requests import Order
from ..ports.retention import Ages
from ..ports.store import RunFilter, Store
from ..settings import Periods


@dataclass(frozen=True)
class RunQueries:
    store: Store
    periods: Periods
    ages: Ages

    def get(self, caller: Caller, run_id: str) -> RunAnswer:
        run, age = load_run(self.store, run_id, caller), self.ages.of_run(run_id)
        counts, periods = self.store.views.run_counts(run_id), self.periods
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
            state=run.allowance_state,
            changes=[
                RunChange(resource=resource, **vars(count))
                for resource, changes in self.store.views.run_changes(run_id).items()
                for count in changes
            ],
        )

    def undone_count(self, caller: Caller, run_id: str) -> int:
        """For polling, which should not read what each action changed."""
        load_run(self.store, run_id, caller)
        return self.store.views.run_counts(run_id).get("compensated", 0)

    def list(
        self, caller: Caller, cursor: str | None, limit: int, order: Order, where: RunFilter
    ) -> Page[RunAnswer]:
        if where.owner and not caller.may_see(where.owner):
            return Page(items=[])
        where = replace(where, owner=caller.agent_name or where.owner)
        rows = self.store.views.runs(where, window(cursor, limit, order))
        return page_of_ids(rows, limit, lambda id: self.get(caller, id))
