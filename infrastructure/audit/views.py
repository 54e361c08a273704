"""Audit queries over the followers."""

from datetime import date
from typing import Any

from ...application.audit.answers import TotalsAnswer
from ...application.audit.ports import Figures, Item, Progress, Touch
from ...application.ports.store import ActionFilter, LoggedEvent, Window
from ..database.base import Parameters
from ..eventstore.log import decoded
from ..projections.followers import bitmaps, items
from ..projections.followers.follower import Follower
from ..projections.followers.totals import COUNTS
from ..projections.rebuild import rebuild
from ..store.checkpoints import SqlCheckpoints
from ..store.store import SqlStore

STEPS_A_ROUND = 20
"""So that a server with a long backlog can still stop promptly."""


class SqlAuditViews:
    def __init__(self, store: SqlStore) -> None:
        self._store, self._db, self._search = store, store.db, store.views.search

    def size(self) -> int:
        return self._store.log.size()

    def histories(self, streams: list[str]) -> dict[str, list[LoggedEvent]]:
        return self._store.log.histories(streams)

    def touches(
        self, item: Item, after: tuple[int, int] | None, limit: int, *, attempts: bool, newest: bool
    ) -> list[Touch]:
        condition, values = items.condition_for(item.key, item.resource, item.collection)
        if not attempts:
            condition += " AND executed = 1"
        if after:
            condition += f" AND (position, place) {'<' if newest else '>'} (?, ?)"
        order = "DESC" if newest else "ASC"
        rows = self._ask(
            self._search.items,
            "SELECT position, place, (SELECT action_id FROM events WHERE position = it.position) "
            f"FROM item_history AS it WHERE {condition} "
            f"ORDER BY position {order}, place {order} LIMIT {limit:d}",
            (*values, *(after or ())),
        )
        return [Touch(*row) for row in rows if row[2]]

    def collections(self) -> list[str]:
        self._search.index.catch_up()
        return sorted(bitmaps.populations(self._db, "collection"))

    def totals(
        self, principal: str | None, after: tuple[date, str], last_day: date, limit: int
    ) -> list[TotalsAnswer]:
        whose = [] if principal is None else [principal]
        rows = self._ask(
            self._search.index,
            f"SELECT day, principal, waited, longest_wait, {', '.join(COUNTS)} FROM totals "
            f"WHERE (day, principal) > (?, ?) AND day <= ? {'AND principal = ?' * len(whose)} "
            f"ORDER BY day, principal LIMIT {limit:d}",
            (str(after[0]), after[1], str(last_day), *whose),
        )
        return [_totals(*row) for row in rows]

    def figures(self) -> Figures:
        size = self._search.index.catch_up()
        pending = self._store.views.actions(ActionFilter(statuses=["pending"]), Window(limit=1))
        oldest = [decoded(it).event for it in self._store.log.at([at for at, _ in pending])]
        signed, _, signed_at = SqlCheckpoints(self._db).latest() or (0, "", None)
        by_status = self._db.execute("SELECT status, count(*) FROM actions GROUP BY status")
        return Figures(
            events_by_type=bitmaps.populations(self._db, "type"),
            events_by_code=bitmaps.populations(self._db, "code"),
            actions_by_status=dict(by_status),
            oldest_pending_at=oldest[0].timestamp if oldest else None,
            unsigned_events=max(0, size - signed),
            checkpoint_at=signed_at,
        )

    def follow(self) -> None:
        self._search.index.catch_up(steps=STEPS_A_ROUND)
        self._search.items.catch_up(steps=STEPS_A_ROUND)

    def rebuild(self, on_progress: Progress) -> int:
        return rebuild(self._db, self._store.log, self._search, on_progress)

    def _ask(self, view: Follower, sql: str, parameters: Parameters) -> list[Any]:
        return view.read(lambda _: self._db.execute(sql, parameters))


def _totals(day: str, principal: str, waited: int, longest: int, *counted: int) -> TotalsAnswer:
    counts = dict(zip(COUNTS, counted, strict=True))
    approved = counts["approved"]
    return TotalsAnswer(
        day=date.fromisoformat(day),
        principal=principal,
        mean_seconds_to_approval=waited / approved / 1e6 if approved else None,
        max_seconds_to_approval=longest / 1e6 if approved else None,
        **counts,
    )
