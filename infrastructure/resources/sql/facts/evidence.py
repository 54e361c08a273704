"""Reads changed rows one by one, for what the checker's rules should know about them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property

from .....application.ports.resource import ResourceConfig
from .....domain.effect import Batch, Change, Image
from .....domain.merge import same
from .....domain.moments import moment_of
from ..schema import ForeignKey, Table
from .access import access_in, is_of_people
from .archiving import USUAL_COLUMNS
from .dates import DateColumn, Period, date_columns
from .inner_values import InnerValues
from .magnitude import Magnitudes, move_of
from .naming import history_in, is_audit_trail, is_in_the_books, is_named_by, is_sensitive
from .tracing import Address, Mark, Trace, address

_EMPTY = (None, "", b"")
_MANY_VALUES = 10
_LEAST_LOSS = 1_000
"""Characters. A paragraph is often cut by half."""


class Reader:
    """For the rows of one table. `links` are those between the tables that change.

    `table` is only called when it is needed, since most updates are judged without the schema.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        table: Callable[[], Table | None],
        links: Iterable[ForeignKey],
        losing_rows: Collection[str],
        config: ResourceConfig,
        now: datetime,
        assigned: Collection[str],
        loaded: Callable[[str], datetime | None],
    ) -> None:
        self._name, self._columns, self._table = name, columns, table
        self._hints = hints = config.hints
        self._losing_rows, self._assigned = losing_rows, assigned
        self._now, self._recent_days = now, config.limits.recent_days
        place = {column: at for at, column in enumerate(columns)}
        self._outgoing: list[tuple[ForeignKey, list[int]]] = []
        self._incoming: dict[Sequence[str], list[int]] = {}
        for link in links:
            if link.child == name and place.keys() >= set(link.columns):
                self._outgoing.append((link, [place[it] for it in link.columns]))
            if link.parent == name and place.keys() >= set(link.parent_columns):
                self._incoming[link.parent_columns] = [place[it] for it in link.parent_columns]

        self._is_a_trail = is_audit_trail(name, tuple(columns))
        # A trail's rows quote privileges, and grant none.
        self._access = None if self._is_a_trail else access_in(name, tuple(columns))
        self._history, self._loaded = history_in(name, tuple(columns)), loaded
        self._magnitudes = Magnitudes(columns, table)
        self._inner, self._of_people = InnerValues(name, columns), is_of_people(name)
        self._details: dict[Mark, str] = {}

        self._of_any_row: list[Mark] = []
        self._of_old_rows: list[Mark] = []
        self._of_cells: list[tuple[int, Mark]] = []
        if is_named_by(hints.protected, name):
            self._of_any_row.append(("protected", name))
        if is_named_by(hints.integrations, name):
            self._of_old_rows.append(("integration", name))
        if is_named_by(hints.human_made, name):
            self._of_old_rows.append(("human_made", name))
        for at, column in enumerate(columns):
            source = f"{name}.{column}"
            if hints.protected and not self._of_any_row and is_named_by(hints.protected, source):
                self._of_cells.append((at, ("protected", source)))
            if is_sensitive(column):
                self._of_cells.append((at, ("personal", source)))

    @property
    def details(self) -> dict[Mark, str]:
        moves = self._magnitudes.details.items()
        return self._details | {("scaled", f"{self._name}.{it}"): words for it, words in moves}

    def read(self, batch: Batch, trace: Trace, is_target: Callable[[Change], bool | None]) -> None:
        """`is_target` answers None for a target that there was no room to list."""
        by_trigger = set(batch.by_trigger)
        for place, change in enumerate(batch.changes):
            key, before, after = change
            target = is_target(change)
            marks = self._marks(before, after, is_related=target is False)
            marks = self._with_values(marks, before, after, by_trigger=place in by_trigger)
            if target is None or not trace.has_room(for_target=target):
                if marks:
                    trace.count(marks)
            elif marks or self._incoming:
                image = before or after or ()
                known_as = [address(self._name, c, image, at) for c, at in self._incoming.items()]
                causes = self._causes(image, after, target) if self._outgoing else ()
                trace.add(key if target else None, marks, known_as, causes)

    def read_links(self, batch: Batch, trace: Trace) -> None:
        """Only what these rows lose along with a parent, and the way up to a target."""
        for _, before, after in batch.changes:
            if before is None or not trace.has_room(for_target=False):
                continue
            cut = [
                link
                for link, at in self._outgoing
                if after
                and link.parent in self._losing_rows
                and self._is_cut(link, at, before, after)
            ]
            marks: list[Mark] = [("detached", self._name)] if cut else []
            if after is None and any(it.on_delete == "CASCADE" for it, _ in self._outgoing):
                marks.append(("dependants", self._name))
            if marks or (after is None and self._incoming):
                known_as = [address(self._name, c, before, at) for c, at in self._incoming.items()]
                likely, possible = self._causes(before, after, is_target=False)
                trace.add(None, marks, known_as, [likely] if cut else [likely, possible])

    def _marks(self, before: Image | None, after: Image | None, *, is_related: bool) -> list[Mark]:
        marks = self._of_any_row + self._of_old_rows if before else self._of_any_row[:]
        for at, mark in self._of_cells:
            old, new = before[at] if before else None, after[at] if after else None
            if not same(old, new) and (old not in _EMPTY or mark[0] == "protected"):
                marks.append(mark)
        if before is None:
            return marks
        if after is None:
            dates = self._period.read(before, self._dates)
            if self._access and self._access.rows_are == "credential":
                dates.pop("scheduled", None)  # A session's expiry is nothing that anyone awaits.
            if is_related:
                marks.append(("dependants", self._name))
                if "scheduled" in dates:  # Report the row once, as scheduled.
                    dates.pop("recent", None)
            marks += dates.items()
        elif is_related:
            if any(self._is_cut(link, at, before, after) for link, at in self._outgoing):
                marks.append(("linked", self._name))
        else:
            for at, mark in self._blankable:
                if after[at] in _EMPTY and before[at] not in _EMPTY:
                    marks.append(mark)
        return marks

    def _with_values(
        self, marks: list[Mark], before: Image | None, after: Image | None, *, by_trigger: bool
    ) -> list[Mark]:
        """A trigger's updates keep its totals and its history, as they were designed to."""
        if self._access and (found := dict.fromkeys(self._access.marks(before, after))):
            marks = [
                it for it in marks if it[0] != "personal" or ("credential", it[1]) not in found
            ]
            marks += found
        if not (self._is_a_trail or by_trigger):
            marks += dict.fromkeys(self._of_inner_values(before, after))
        if before is None or (after and by_trigger):
            return marks
        if self._is_a_trail or (after is None and is_in_the_books(self._name)):
            marks.append(("trail", self._name))
        elif after:
            for at in self._history:
                if before[at] is not None and before[at] != after[at]:
                    marks.append(("trail", f"{self._name}.{self._columns[at]}"))
            for column in self._magnitudes.moved(before, after):
                marks.append(("scaled", f"{self._name}.{column}"))
            marks += self._shrunk(before, after)
        return marks

    def _of_inner_values(self, before: Image | None, after: Image | None) -> Iterator[Mark]:
        """Each is judged as a column of its name would be."""
        changes = [(it, [it.old]) for it in self._inner.changes(before, after)]
        added = self._inner.in_documents(None, after) if after and not before else ()
        for it, was in (*changes, *((it, None) for it in (added if self._of_people else ()))):
            source = ".".join(filter(None, (self._name, it.column, it.name)))
            if access := access_in(self._name, (it.name,)):
                yield from ((kind, source) for kind, _ in access.marks(was, [it.new]))
            if move := move_of(it.name, it.old, it.new):
                self._details.setdefault(("scaled", source), move[1])
                yield "scaled", source

    def _shrunk(self, before: Image, after: Image) -> Iterator[Mark]:
        for column, old, new in zip(self._columns, before, after, strict=True):
            if isinstance(old, str) and len(old) >= _LEAST_LOSS:
                left = len(new) if isinstance(new, str | bytes) else 0
                if len(old) - left >= max(_LEAST_LOSS, left + 1):
                    mark: Mark = "shrunk", f"{self._name}.{column}"
                    yield mark
                    self._details.setdefault(mark, f"goes from {len(old):,} characters to {left:,}")

    def _is_cut(self, link: ForeignKey, places: list[int], before: Image, after: Image) -> bool:
        """A reference that follows its parent's new key, or is moved to another, is not cut."""
        changed = [after[at] for at in places if not same(before[at], after[at])]
        if (
            None in changed
            or link.on_delete != "SET DEFAULT"
            or link.parent not in self._losing_rows
        ):
            return None in changed
        columns = table.columns if (table := self._table()) else ()
        defaults = " ".join(it.default or "" for it in columns if it.name in link.columns)
        return any(str(cell) in defaults or not self._is_assigned(link) for cell in changed)

    def _is_assigned(self, link: ForeignKey) -> bool:
        return any(column.lower() in self._assigned for column in link.columns)

    def _causes(self, image: Image, after: Image | None, is_target: bool) -> list[list[Address]]:
        likely, possible = [], []
        for link, places in self._outgoing:
            parent = address(link.parent, link.parent_columns, image, places)
            if after is None:
                explains = link.on_delete == "CASCADE"
            else:
                explains = not is_target and any(not same(image[at], after[at]) for at in places)
            if explains:
                likely.append(parent)
            elif not is_target:
                possible.append(parent)
        return [likely, possible]

    @cached_property
    def _period(self) -> Period:
        return Period(self._now, self._recent_days, self._loaded)

    @cached_property
    def _dates(self) -> list[DateColumn]:
        table = self._table()
        return date_columns(table, self._columns, self._hints) if table else []

    @cached_property
    def _blankable(self) -> list[tuple[int, Mark]]:
        """Emptying an archive column brings a row back, and loses nothing."""
        spared = {it.casefold() for it in (*USUAL_COLUMNS, *self._hints.archive_columns.values())}
        return [
            (at, ("blanked", f"{self._name}.{column}"))
            for at, column in enumerate(self._columns)
            if column.casefold() not in spared
        ]


def columns_set_to_one_value(batch: Batch) -> list[str]:
    """Columns whose many different values all become one, as when a filter is too wide.

    A status has few values to lose, and stamping many rows with one time is routine.
    """
    updates = [(before, after) for _, before, after in batch.changes if before and after]
    found = []
    for at, column in enumerate(batch.columns if len(updates) >= _MANY_VALUES else ()):
        changed = [(old[at], new[at]) for old, new in updates if not same(old[at], new[at])]
        written = {new for _, new in changed}
        lost = {old for old, _ in changed} if len(written) == 1 else ()
        if len(lost) >= _MANY_VALUES and moment_of(written.pop()) is None:
            found.append(column)
    return found
