"""Reading runs, and how long each stays undoable. An agent sees only its own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from ...domain.action import Status
from ...domain.effect import ChangeCount, summed
from ...domain.principal import Caller
from ..common.lookups import load_action, load_run
from ..common.paging import page_of_ids, window
from ..common.visibility import VisibleTo
from ..messages.answers import Page, RunAnswer, RunChange
from ..messages.requests import Order
from ..ports.retention import Ages
from ..ports.store import ActionFilter, RunFilter, Store, Window
from ..settings import Periods, RecordingSettings


@dataclass(frozen=True)
class RunQueries:
    store: Store
    periods: Periods
    ages: Ages
    recording: RecordingSettings

    def get(self, caller: Caller, run_id: str) -> RunAnswer:
        run, age = load_run(self.store, run_id, caller), self.ages.of_run(run_id)
        counts, changes = self._sums(caller, run_id)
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
            undoable_until=None if run.removed else active_at + self._kept_for(run_id),
            state=run.allowance_state,
            changes=[
                RunChange(resource=resource, **vars(count))
                for resource, of_resource in changes.items()
                for count in of_resource
            ],
        )

    def _kept_for(self, run_id: str) -> timedelta:
        """A run that began with a recorded action may expire with its folder's snapshots."""
        first = self.store.views.actions(ActionFilter(run_id), Window(limit=1))
        if any(load_action(self.store, id).recorded for _, id in first):
            return min(self.periods.in_archive, timedelta(days=self.recording.keep_days))
        return self.periods.in_archive

    def undone_count(self, caller: Caller, run_id: str) -> int:
        """For polling, which should not read what each action changed."""
        load_run(self.store, run_id, caller)
        counts = (
            self._sums(caller, run_id)[0]
            if caller.is_limited
            else self.store.views.run_counts(run_id)
        )
        return counts.get("compensated", 0)

    def list(
        self, caller: Caller, cursor: str | None, limit: int, order: Order, where: RunFilter
    ) -> Page[RunAnswer]:
        if where.owner and not caller.may_see(where.owner):
            return Page(items=[])
        where = replace(where, owner=caller.agent_name or where.owner)
        if where.resource and not caller.knows_of(where.resource):
            return Page(items=[])
        visible, fetch = VisibleTo(self.store, caller), partial(self.store.views.runs, where)

        def is_shown(id: str) -> bool:
            """A filter must not tell what a run's hidden actions changed."""
            if where.collection is None or visible.whole_run(id):
                return visible.run(id)
            sources = (
                it.executed or it.preview for it in filter(visible.action, visible.actions_of(id))
            )
            return any(c.collection == where.collection for it in sources if it for c in it.changes)

        rows = visible.ids(fetch, window(cursor, limit, order), is_shown)
        return page_of_ids(rows, limit, lambda id: self.get(caller, id))

    def _sums(
        self, caller: Caller, run_id: str
    ) -> tuple[Mapping[Status, int], Mapping[str, Sequence[ChangeCount]]]:
        """Its actions by status, and its changes by resource, as far as the caller may see."""
        if (visible := VisibleTo(self.store, caller)).is_all:
            return self.store.views.run_counts(run_id), self.store.views.run_changes(run_id)
        counts, changes = Counter[Status](), dict[str, tuple[ChangeCount, ...]]()
        for it in filter(visible.action, visible.actions_of(run_id)):
            counts[it.status] += 1
            if it.executed:
                earlier = changes.get(it.proposed.resource, ())
                changes[it.proposed.resource] = summed([*earlier, *it.executed.changes])
        return dict(sorted(counts.items())), changes
