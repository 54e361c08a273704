"""When a row was last touched. Any later date in it, such as a due date, keeps it alive."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from ...domain.makers.findings import Item
from ...domain.moments import moment_of
from ..resources.sql.facts.dates import is_declared_a_date
from ..resources.sql.facts.naming import words_in
from ..resources.sql.schema import Table

_TOUCHED = re.compile(
    r"\b(?:updated?|modified|edited|changed|touched|accessed|mtime)\b"
    r"|^last (?!name\b)|^last(?:update|modified|login|seen)"
)
_MADE = re.compile(r"\b(?:created?|creation|inserted|added|ctime)\b")


class RowAges:
    def __init__(self, table: Table, hinted: str | None) -> None:
        self._table, self._hinted = table, hinted
        trust = {it.name: self._trust(it.name) for it in table.columns}
        dates = [it.name for it in table.columns if trust[it.name] or is_declared_a_date(it)]
        if hinted:  # The hint is there because the usual columns mislead.
            dates = [it for it in dates if it == hinted or not _TOUCHED.search(words_in(it))]
        self.columns = dates if any(trust.values()) else []
        """The date columns to read. Empty if none says when a row was touched."""

    def of(
        self, rows: Iterable[tuple[Item, list[Any]]]
    ) -> Iterator[tuple[Item, datetime, str, float]]:
        trust = [self._trust(name) for name in self.columns]
        read = [(item, [_read(cell) for cell in cells]) for item, cells in rows]
        # A column in which nothing is a date, such as `updated_by`, only sounded like one.
        dated = [
            at for at in range(len(trust)) if any(isinstance(it[at], datetime) for _, it in read)
        ]
        timed = [at for at, name in enumerate(self.columns) if at in dated or self._is_time(name)]
        for item, cells in read:
            known = [(cells[at], at) for at in timed if isinstance(cells[at], datetime)]
            confidence = max((trust[at] for _, at in known), default=0)
            # An unreadable date may be recent, so its row is left out.
            if confidence and not any(cells[at] is _UNREADABLE for at in timed):
                moment, at = max(known)
                yield item, moment, self.columns[at], confidence

    def _trust(self, column: str) -> float:
        if self._hinted:
            return 0.8 if column == self._hinted else 0
        words = words_in(column)
        return 0.6 if _TOUCHED.search(words) else 0.5 if _MADE.search(words) else 0

    def _is_time(self, column: str) -> bool:
        declared = re.search("date|time", self._table.column(column).type, re.IGNORECASE)
        return bool(declared) or words_in(column).endswith((" at", " on", " date", " time"))


_UNREADABLE: Any = object()


def _read(cell: Any) -> Any:
    return None if cell in (None, "") else moment_of(cell) or _UNREADABLE
