"""Finds what triggers wrote for an action, and would have written for later work too.

A row that they add only if it is absent, or a flag that they only ever set, looks the same whether
or not later work needed it. Undo takes it back, and must not call that verified.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from .....domain.effect import Cell, Effect
from .....domain.merge import State, same
from .....domain.moments import is_a_day, may_be_a_stamp, moment_of
from ..schema import ForeignKey, Schema, Table
from .merging import MODIFIED_AT
from .probed_rows import (
    ProbedRows,
    Row,
    alike,
    identifying_columns,
    is_empty,
    rows_of,
    triggers_rows,
)
from .trial import Trial
from .triggers import Triggers


@dataclass
class SharedRows:
    effect: Effect
    schema: Schema[Table]
    triggers: Triggers
    trial: Trial
    back: Effect | None = None
    again: Effect | None = None
    """What the probes wrote, if the triggers could be asked: see `derived`."""

    def doubt(self, by_images: Effect, *, has_edited_rows: bool = False) -> str | None:
        """`by_images` is the part of the effect that is reversed just as it was captured."""
        for table in filter(self._may_hold_shared_rows, (it.collection for it in by_images.counts)):
            added = (it for it in triggers_rows(by_images, table) if it.before is None)
            if any(self._is_shared(row, has_edited_rows) for row in added):
                return (
                    f"A trigger adds a row to {table} only if it is not there, so later work may "
                    "have needed one that was removed."
                )
        updated = (it.collection for it in self.effect.counts if it.updated)
        for table in filter(self._may_hold_flags, updated):
            for row in triggers_rows(self.effect, table):
                if column := self._flag_in(row):
                    return (
                        f"A trigger set '{column}' of {table}, and later work would have left it "
                        "looking the same. It has its earlier value."
                    )
        return None

    def _may_hold_shared_rows(self, table: str) -> bool:
        if self.trial.took_back(table) or not self.triggers.may_skip_an_insert(table):
            return False
        counts = self.again.counts if self.again else ()
        return not any(it.collection == table and it.inserted for it in counts)

    def _may_hold_flags(self, table: str) -> bool:
        """A history does not: later work adds a row to it."""
        is_suspect = self.trial.refusal or table in self.trial.misread
        refers = self.schema.tables[table].foreign_keys and not self.triggers.reads
        return bool(is_suspect or refers) and table not in self.trial.logs

    def _is_shared(self, row: Row, has_edited_rows: bool) -> bool:
        table, after = self.schema.tables[row.batch.collection], row.after or {}
        if any({*it.columns} <= {*table.key} for it in self._references_to_new_rows(row)):
            return False
        now, undone, redone = self._states(row)
        if not (now and undone and redone) or self._shows(table.name, now, redone):
            return False
        # A count falls to nothing, where a copy would get the earlier value of its source.
        moved = [
            cell
            for column, cell in undone.items()
            if column in after and not (alike(cell, now[column]) or may_be_a_stamp(cell))
        ]
        return has_edited_rows or not any(map(is_empty, moved))

    def _flag_in(self, row: Row) -> str | None:
        """Or any other value that is set once, or to the same thing each time."""
        table, before, after = row.batch.collection, row.before, row.after
        if before is None or after is None:
            return None
        newest = {column for it in self._references_to_new_rows(row) for column in it.columns}
        changed = [column for column, cell in after.items() if not same(before[column], cell)]
        # Nothing shows whether it is set only once, if the reversal is refused or clears it.
        for column in (it for it in changed if before[it] is None and not MODIFIED_AT.search(it)):
            if self.trial.refusal or (column in newest and not self.triggers.reads):
                return column
        misread = self.trial.misread.get(table, ())
        columns = [it for it in changed if it in misread and it not in newest]
        now, undone, redone = self._states(row) if columns else (None, None, None)
        if not (now and undone and redone):
            return None
        is_as_left = all(same(now.get(column), cell) for column, cell in after.items())
        if is_as_left and self._shows(table, now, redone):
            return None
        for column in (it for it in columns if same(now.get(it), after[it])):
            cell = after[column]
            is_stuck = same(undone[column], cell) and same(redone[column], cell)
            is_a_stamp = MODIFIED_AT.search(column) and not self.triggers.use_the_order_of(column)
            will_tick = _is_this_second(cell) or (is_a_stamp and moment_of(cell))
            if is_a_day(cell) or (is_stuck and not will_tick):
                return column
        return None

    def _shows(self, table: str, now: State, redone: State) -> bool:
        """Whether repeating the action changes the row, as later work would have too."""
        return any(
            not alike(cell, redone[column])
            and (not self._is_stamp(table, column, now) or _is_finer_than_seconds(cell))
            for column, cell in now.items()
        )

    def _is_stamp(self, table: str, column: str, state: State) -> bool:
        return column in self.trial.clocks.get(table, ()) or may_be_a_stamp(state[column])

    def _states(self, row: Row) -> tuple[State | None, State | None, State | None]:
        """The row as it is, after `back`, and after `again`."""
        table, after = row.batch.collection, row.after or {}
        first, second = (it and it.find(table, after) for it in self._probed)
        now = next((it.before for it in (first, second) if it), after)
        undone = first.after if first else now
        return now, undone, second.after if second else undone

    @cached_property
    def _probed(self) -> list[ProbedRows | None]:
        probes = self.back, self.again
        identifying = identifying_columns(self.effect, *filter(None, probes))
        return [None if it is None else ProbedRows(it, identifying) for it in probes]

    def _references_to_new_rows(self, row: Row) -> list[ForeignKey]:
        """No other work can have written such a value, without being a conflict itself."""
        after = row.after or {}
        return [
            it
            for it in self.schema.tables[row.batch.collection].foreign_keys
            if (it, tuple(map(after.get, it.columns))) in self._new_parents
        ]

    @cached_property
    def _new_parents(self) -> set[tuple[ForeignKey, tuple[Cell, ...]]]:
        return {
            (key, tuple(map(after.get, key.parent_columns)))
            for batch in self.effect.batches()
            for key in self.schema.referring_to(batch.collection)
            for row in rows_of(batch)
            if not row.by_trigger and row.before is None and (after := row.after)
        }


def _is_finer_than_seconds(cell: Cell) -> bool:
    """Later work within the same second would leave a coarser stamp as it was."""
    moment = moment_of(cell)
    return moment is not None and moment.microsecond > 0


def _is_this_second(cell: Cell) -> bool:
    """Such a stamp stays as it is because the clock has not moved on."""
    moment = moment_of(cell)
    if moment is None or moment.microsecond:
        return False
    return abs(datetime.now(UTC) - moment) < timedelta(seconds=2)
