"""Totals, exports and the figures behind the metrics, and rebuilding the views they come from."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from ...domain.errors import Forbidden, InvalidRequest
from ...domain.principal import Caller
from ..access.calls import CallRecorder
from ..actions.queries import searchable
from ..common.paging import BAD_CURSOR
from ..common.secrets import Secrets
from ..common.visibility import VisibleTo
from ..messages.answers import Page
from ..ports.clock import Clock
from ..ports.store import EventFilter, Store
from .answers import RebuildAnswer, TotalsAnswer
from .ports import AuditViews, Exporter, Figures, Progress, Shown, unwatched
from .requests import ExportFormat

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reports:
    store: Store
    clock: Clock
    calls: CallRecorder
    views: AuditViews
    exporter: Exporter
    secrets: Secrets

    def totals(
        self,
        caller: Caller,
        principal: str | None = None,
        first_day: date | None = None,
        last_day: date | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Page[TotalsAnswer]:
        if not caller.may_see(principal):
            return Page(items=[])
        principal = caller.agent_name or principal
        after = max(_parsed(cursor), (first_day or date.min, ""))
        visible, rows = VisibleTo(self.store, caller), list[TotalsAnswer]()
        while len(rows) <= limit:
            read = self.views.totals(principal, after, last_day or date.max, limit + 1)
            rows += (it for it in read if visible.principal(it.principal))
            if len(read) <= limit:
                break
            after = read[-1].day, read[-1].principal
        last = rows[limit - 1] if len(rows) > limit else None
        return Page(
            items=rows[:limit], next_cursor=f"{last.day}/{last.principal}" if last else None
        )

    def export(
        self, caller: Caller, where: EventFilter, format: ExportFormat, *, contents: bool = False
    ) -> Iterator[bytes]:
        """Any refusal is raised here, before the first byte is streamed."""
        caller.require("reviewer", "auditor", to="export the record")
        if contents and format != "jsonl":
            raise InvalidRequest("Only JSON Lines can carry the journal's contents.")
        if contents and (caller.is_limited or self.secrets.any_are_set):
            # The journal's entries are exported as they are, or their hashes would not verify.
            caller.require(to="export contents that may be secret, or outside its grants")
        visible = VisibleTo(self.store, caller)
        shown = Shown(None if visible.is_all else visible.event, self.secrets.in_words)
        where = searchable(self.store, caller, where)
        return self.exporter.export(where, format, self.clock.now(), shown, contents=contents)

    def figures(self, caller: Caller) -> Figures:
        caller.require("reviewer", "auditor", to="read the metrics")
        if caller.is_limited:
            raise Forbidden("The metrics are of every resource, and your grants are not.")
        return self.views.figures()

    def rebuild(self, caller: Caller, on_progress: Progress = unwatched) -> RebuildAnswer:
        with self.calls.recording(caller, "rebuild"):
            caller.require(to="rebuild the views")
        events = self.views.rebuild(on_progress)
        log.info("The views were rebuilt.", extra={"principal": caller.name})
        return RebuildAnswer(events=events)


def _parsed(cursor: str | None) -> tuple[date, str]:
    day, _, principal = (cursor or str(date.min)).partition("/")
    try:
        return date.fromisoformat(day), principal
    except ValueError:
        raise InvalidRequest(BAD_CURSOR) from None
