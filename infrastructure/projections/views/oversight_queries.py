"""Oversight's queries over the views `tallies` and `alarms`."""

from datetime import datetime
from itertools import pairwise

from ....application.ports.oversight_views import RunMeasure
from ....application.ports.store import Window
from ....domain.oversight.alarm import Alarm
from ....domain.oversight.baseline import Hours
from ....domain.oversight.outage import Outage
from ....domain.oversight.settings import TriggerName
from ....domain.oversight.tally import Tally
from ...database.base import Database, micros, moment_at
from ...eventstore.read_cache import ReadCache
from .queries import paged
from .tallies import BY_RUN, EVER, GRAINS, part_for, seconds, sums_of, total_of

_COLUMNS = ", ".join(Tally._fields)
_PERIOD = "FROM tallies WHERE principal = ? AND grain = '{}' AND start >= ? AND start < ?"
_SINCE = "SELECT {} FROM ({}) AS covered".format(
    ", ".join(f"sum({name})" for name in Tally._fields),
    " UNION ALL ".join(f"SELECT {_COLUMNS} {_PERIOD.format(grain)}" for grain in GRAINS),
)
_TOTAL = (
    f"SELECT {_COLUMNS} FROM tallies "
    f"WHERE principal = ? AND grain = '{EVER}' AND start = 0 AND part = ?"
)
_END_OF_TIME = 2**62


class SqlOversightViews:
    def __init__(self, db: Database, cache: ReadCache) -> None:
        self._db, self._cache = db, cache

    def since(self, principal: str, moment: datetime) -> Tally:
        def fetch() -> Tally:
            edges = [*(start + -start % size for size in GRAINS.values()), _END_OF_TIME]
            periods = [value for period in pairwise(edges) for value in (principal, *period)]
            [sums] = self._db.execute(_SINCE, periods)
            return Tally(*(int(n or 0) for n in sums))

        start = seconds(moment)
        return self._cache.get(sums_of(principal), start, fetch)

    def waiting(self, principal: str) -> int:
        return self._total(principal, "").waiting

    def of_run(self, principal: str, run_id: str, allowance: int | None = None) -> Tally:
        return self._total(principal, part_for(run_id, allowance))

    def hours(self, principal: str, start: datetime, end: datetime) -> Hours:
        rows = self._db.execute(
            f"SELECT start, {_COLUMNS} {_PERIOD.format('hour')}",
            (principal, seconds(start), seconds(end)),
        )
        return {moment_at(at * 1_000_000): Tally(*counts) for at, *counts in rows}

    def runs_with(
        self, principal: str, measure: RunMeasure, start: datetime, end: datetime
    ) -> list[str]:
        rows = self._db.execute(
            f"SELECT part {_PERIOD.format(BY_RUN)} AND {measure} > 0 "
            "GROUP BY part ORDER BY max(start) DESC, part DESC",
            (principal, seconds(start), seconds(end) + 1),
        )
        return [run_id for (run_id,) in rows]

    def last_fired(self, principal: str, trigger: TriggerName) -> tuple[str, datetime] | None:
        rows = paged(
            self._db,
            "SELECT id, fired_at FROM alarms",
            {"principal": principal, "kind": trigger},
            Window(limit=1, newest_first=True),
        )
        return (rows[0][0], moment_at(rows[0][1])) if rows else None

    def alarms(self, principal: str | None, window: Window) -> list[tuple[int, str]]:
        return paged(self._db, "SELECT position, id FROM alarms", {"principal": principal}, window)

    def alarms_due(self, now: datetime) -> list[tuple[str, str]]:
        def fetch() -> list[tuple[int, str, str]]:
            owing = "SELECT due_at, id, principal FROM alarms WHERE due_at IS NOT NULL"
            return self._db.execute(f"{owing} ORDER BY due_at")

        rows = self._cache.get(Alarm.TOPIC, "owing", fetch)
        return [(id, principal) for due_at, id, principal in rows if due_at <= micros(now)]

    def outage(self, resource: str) -> str | None:
        def fetch() -> dict[str, str]:
            return dict(self._db.execute("SELECT resource, id FROM outages"))

        return self._cache.get(Outage.TOPIC, "by resource", fetch).get(resource)

    def drills(self, window: Window) -> list[tuple[int, str]]:
        return paged(self._db, "SELECT position, id FROM drills", {}, window)

    def _total(self, principal: str, part: str) -> Tally:
        def fetch() -> Tally:
            rows = self._db.execute(_TOTAL, (principal, part))
            return Tally(*rows[0]) if rows else Tally()

        return self._cache.get(total_of(principal, part), 0, fetch)
