"""Every entry that the journal or the archive keeps, with the event that names it, if one does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...application.ports.store import LoggedEvent
from ...domain.action import Action
from ...domain.action_events import Executed, Validated
from ...domain.aggregate import Ref
from ...domain.audit.erasure import ERASABLE
from ...domain.errors import ContentsUnavailable
from ...domain.refusal import Refused
from ..database.base import among
from ..eventstore.log import SELECT, decoded, record_of
from ..journal.entries import parsed
from ..store.store import SqlStore

_AT_ONCE = 500
_OF_NO_RUN = [it.TOPIC for it in (Refused, *ERASABLE)]
_REFS_OF_A_RUN = """
SELECT ref FROM journal WHERE run_id = ? UNION
SELECT ref FROM journal_archive WHERE name IN (SELECT name FROM archive_files WHERE run_id = ?)
"""


class Owner(NamedTuple):
    """The action that an entry belongs to."""

    id: str
    resource: str
    at: int
    """The position of its execution, or else of its latest preview."""
    stands: bool


@dataclass(frozen=True)
class Entry:
    ref: Ref
    run_id: str | None
    value: Any
    named_by: LoggedEvent | None
    """The latest event that refers to it. None for a page of conflicts, or a failed attempt's."""
    owner: Owner | None

    @property
    def is_effect(self) -> bool:
        it = self.value
        return isinstance(it, dict) and it.keys() >= {"counts", "parts", "attachments"}


class Entries:
    def __init__(self, store: SqlStore) -> None:
        self._store, self._db = store, store.db
        self.unreadable: set[Ref] = set()

    def runs(self) -> list[str]:
        return self._db.scalars(
            "SELECT run_id FROM journal WHERE run_id IS NOT NULL "
            "UNION SELECT run_id FROM archive_files ORDER BY 1"
        )

    def runs_on(self, resource: str) -> list[str]:
        """The runs that acted on the resource and still have contents."""
        acted = self._db.scalars("SELECT DISTINCT run_id FROM actions WHERE resource = ?", resource)
        return sorted(set(acted).intersection(self.runs()))

    def of_run(self, run_id: str) -> tuple[dict[str, Owner], Iterator[Entry]]:
        """Its actions, and its entries other than the parts of effects."""
        rows = self._db.execute(f"{SELECT} WHERE run_id = ? ORDER BY position", (run_id,))
        events = [decoded(record_of(row)) for row in rows]
        owners, refs = _owners(events), self._db.scalars(_REFS_OF_A_RUN, run_id, run_id)
        return owners, self._read(run_id, refs, self._naming(events), owners)

    def of_no_run(self) -> Iterator[Entry]:
        """Refused calls, and what people wrote. A resource's URL is not among them."""
        log = self._store.log
        for after in range(0, size := log.size(), 10 * _AT_ONCE):
            events = log.events_between(after, min(size, after + 10 * _AT_ONCE), _OF_NO_RUN)
            naming = self._naming(events)
            kept = among(self._db, "SELECT ref FROM journal WHERE ref", list(naming))
            yield from self._read(None, [ref for (ref,) in kept], naming, {})

    def _naming(self, events: Sequence[LoggedEvent]) -> dict[Ref, LoggedEvent]:
        named = {ref: logged for logged in events for ref in logged.event.refs()}
        latest = self._store.journal.replacements.latest(named)
        return {latest[ref]: logged for ref, logged in named.items()}

    def _read(
        self,
        run_id: str | None,
        refs: Sequence[Ref],
        naming: Mapping[Ref, LoggedEvent],
        owners: Mapping[str, Owner],
    ) -> Iterator[Entry]:
        for start in range(0, len(refs), _AT_ONCE):
            journal = self._store.read_ahead(some := refs[start : start + _AT_ONCE])
            for ref in some:
                try:
                    body = journal.body(ref)
                except ContentsUnavailable:
                    self.unreadable.add(ref)
                    continue
                if not body.startswith(
                    b"x"
                ):  # The zlib header of an effect's part. Others are JSON.
                    logged = naming.get(ref)
                    owner = owners.get(logged.action_id or "") if logged else None
                    yield Entry(ref, run_id, parsed(body), logged, owner)


def _owners(events: Sequence[LoggedEvent]) -> dict[str, Owner]:
    actions: dict[str, Action] = {}
    times: dict[str, int] = {}
    for logged in events:
        if (id := logged.action_id) and logged.event.originator_id == Action.stream(id):
            actions.setdefault(id, Action(id)).replay(logged.event)
            if isinstance(logged.event, Validated | Executed):
                times[id] = logged.position
    return {
        id: Owner(
            id, it.proposed.resource, times.get(id, 0), bool(it.executed and not it.compensated)
        )
        for id, it in actions.items()
    }
