"""Queries over the views."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from itertools import chain
from typing import Any
from uuid import UUID

from pydantic_core import from_json, to_json

from ....application.ports.store import (
    ActionFilter,
    EventFilter,
    Facets,
    LoggedEvent,
    RunFilter,
    Window,
)
from ....domain.action import Status
from ....domain.action_events import Executed, OutcomeUnknown, Proposed
from ....domain.effect import ChangeCount, summed
from ....domain.freeze import Freeze
from ...database.base import Database, marks, micros
from ...eventstore.log import SELECT, Log, decoded, record_of
from ...eventstore.read_cache import ReadCache
from ..followers.search import Search

Conditions = Mapping[str, str | Sequence[str] | None]
"""For each column, the value or values that it must have. None and () ask nothing."""


def paged(db: Database, select: str, conditions: Conditions, window: Window) -> list[Any]:
    """Rows in the order of their `position` column."""
    clauses, parameters = ["1 = 1"], list[Any]()
    for column, wanted in conditions.items():
        if values := [wanted] if isinstance(wanted, str) else wanted:
            clauses.append(f"{column} IN ({marks(values)})")
            parameters += values
    if window.after is not None:
        clauses.append("position < ?" if window.newest_first else "position > ?")
        parameters.append(window.after)
    order = "DESC" if window.newest_first else "ASC"
    limit = "" if window.limit is None else f" LIMIT {window.limit:d}"
    return db.execute(
        f"{select} WHERE {' AND '.join(clauses)} ORDER BY position {order}{limit}", parameters
    )


def _chunks(values: list[Any]) -> Iterator[list[Any]]:
    """Few enough to be one statement's parameters."""
    return (values[at : at + 5_000] for at in range(0, len(values), 5_000))


class SqlViews:
    def __init__(self, db: Database, log: Log, search: Search, cache: ReadCache) -> None:
        self._db, self._log, self.search, self._cache = db, log, search, cache

    def actions(self, where: ActionFilter, window: Window) -> list[tuple[int, str]]:
        conditions: Conditions = {
            "run_id": where.run_id,
            "status": where.statuses,
            "proposer": where.proposer,
            "resource": where.resource,
        }
        return paged(self._db, "SELECT position, id FROM actions", conditions, window)

    def find_actions(self, where: ActionFilter, window: Window) -> list[tuple[int, str]]:
        facets = {facet.name: getattr(where, facet.name) for facet in fields(Facets)}
        values = [*where.statuses, where.proposer, where.resource]
        one_index_serves = where.run_id is not None or sum(v is not None for v in values) <= 1
        if one_index_serves and Facets(**facets) == Facets():
            return self.actions(where, window)
        # One event stands for each action. With a key, that is the one which names the item.
        events = EventFilter(
            where.run_id,
            statuses=where.statuses,
            resource=where.resource,
            owner=where.proposer,
            types=[Proposed.TOPIC] if where.key is None else [],
            **facets,
        )
        found = self._log.at(self.search.positions(events, window))
        return [(record.position, record.action_id or "") for record in found]

    def actions_beginning(self, prefix: str) -> list[str]:
        # Bounds in the shape of an ID sort alike under every collation.
        ends = [prefix + str(UUID(digit * 32))[len(prefix) :] for digit in "0f"]
        found = self._db.scalars("SELECT id FROM actions WHERE id BETWEEN ? AND ?", *ends)
        return sorted(id for id in found if id.startswith(prefix))

    def due_actions(self, now: datetime) -> list[str]:
        return self._db.scalars(
            "SELECT id FROM actions WHERE due_at <= ? ORDER BY due_at, position", micros(now)
        )

    def executions(self, *run_ids: str) -> list[str]:
        return self._db.scalars(
            f"SELECT id FROM actions WHERE run_id IN ({marks(run_ids)}) "
            "AND executed_position IS NOT NULL AND status <> 'failed' ORDER BY executed_position",
            *run_ids,
        )

    def executed_since(
        self, resource: str, sequence: int, limit: int = 2**62, *, even_undone: bool = False
    ) -> list[str]:
        later = (
            "SELECT id FROM actions WHERE resource = ? AND sequence >= ? AND status <> ? "
            "ORDER BY sequence DESC LIMIT ?"
        )
        unless = "" if even_undone else "compensated"
        return self._db.scalars(later, resource, sequence, unless, limit)

    def undone_since(self, action_id: str, before: int) -> list[str]:
        # CROSS JOIN makes SQLite start from the later events, and not from every undone action.
        return self._db.scalars(
            "SELECT DISTINCT a.id FROM actions since CROSS JOIN events e CROSS JOIN actions a "
            "WHERE since.id = ? AND e.position > since.executed_position AND a.id = e.action_id "
            "AND a.resource = since.resource AND a.status = 'compensated' AND a.sequence < ?",
            action_id,
            before,
        )

    def runs(self, where: RunFilter, window: Window) -> list[tuple[int, str]]:
        select = "SELECT position, id FROM runs"
        own: Conditions = {"owner": where.owner, "status": where.statuses}
        if where == RunFilter(owner=where.owner, statuses=where.statuses):
            return paged(self._db, select, own, window)
        events = EventFilter(
            resource=where.resource,
            owner=where.owner,
            types=[Executed.TOPIC, OutcomeUnknown.TOPIC if where.executed else Proposed.TOPIC],
            collection=where.collection,
            since=where.since,
            until=where.until,
        )
        of_events = "SELECT DISTINCT run_id FROM events WHERE position IN ({})"
        ids = {
            id
            for some in _chunks(self.search.positions(events, Window()))
            for id in self._db.scalars(of_events.format(marks(some)), *some)
        }
        pages = (paged(self._db, select, {**own, "id": it}, window) for it in _chunks([*ids]))
        return sorted(chain.from_iterable(pages), reverse=window.newest_first)[: window.limit]

    def run_changes(self, run_id: str) -> dict[str, tuple[ChangeCount, ...]]:
        rows = self._db.execute(
            "SELECT a.resource, e.state FROM events e JOIN actions a ON a.id = e.action_id "
            "WHERE e.run_id = ? AND e.topic = ? ORDER BY e.position",
            (run_id, Executed.TOPIC),
        )
        # Most of a long run's actions have the same counts, so each kind is parsed only once.
        kinds = Counter(
            (resource, to_json(from_json(state)["changes"])) for resource, state in rows
        )
        found: dict[str, list[ChangeCount]] = {}
        for (resource, changes), times in kinds.items():
            found.setdefault(resource, []).extend(
                ChangeCount(**{k: v if k == "collection" else v * times for k, v in it.items()})
                for it in from_json(changes)
            )
        return {resource: summed(counts) for resource, counts in found.items()}

    def run_counts(self, run_id: str) -> dict[Status, int]:
        counts = "SELECT status, count(*) FROM actions WHERE run_id = ? GROUP BY 1 ORDER BY 1"
        return dict(self._db.execute(counts, (run_id,)))

    def runs_rolling_back(self) -> list[str]:
        busy = "SELECT id FROM runs WHERE status = 'rolling_back' ORDER BY position"
        return self._db.scalars(busy)

    def principals(self) -> list[str]:
        return sorted(self._db.scalars("SELECT name FROM principals"))

    def token_holder(self, token_hash: str) -> str | None:
        holders = self._db.scalars("SELECT principal FROM tokens WHERE hash = ?", token_hash)
        return holders[0] if holders else None

    def resources(self) -> list[str]:
        return sorted(self._db.scalars("SELECT name FROM resources"))

    def freezes(self, now: datetime) -> list[str]:
        at = micros(now)
        hour = at - at % 3_600_000_000

        def fetch() -> list[Any]:
            standing = "SELECT id, ends_at FROM freezes WHERE ends_at IS NULL OR ends_at > ?"
            return self._db.execute(f"{standing} ORDER BY position", (hour,))

        rows = self._cache.get(Freeze.TOPIC, hour, fetch)
        return [id for id, ends_at in rows if ends_at is None or ends_at > at]

    def events(self, where: EventFilter, window: Window) -> list[LoggedEvent]:
        if where == EventFilter(where.run_id, where.action_id):
            subject = {"run_id": where.run_id, "action_id": where.action_id}
            return [decoded(record_of(row)) for row in paged(self._db, SELECT, subject, window)]
        return [decoded(record) for record in self._log.at(self.search.positions(where, window))]
