"""Tells whether a time that a probe wrote is from the clock, as a stamp or an expiry is.

Such a time gets its earlier value back. One that comes from rows, such as the latest order's day,
gets the probe's.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from .....domain.effect import Cell, Effect
from .....domain.merge import State, same
from .....domain.moments import is_fresh
from ..schema import Schema, Table
from .probed_rows import all_rows, triggers_rows
from .trial import Trial
from .triggers import Triggers


@dataclass(frozen=True)
class Stamps:
    effect: Effect
    back: Effect
    schema: Schema[Table]
    triggers: Triggers
    trial: Trial | None
    """None unless it reversed the effect, with the triggers as they are now."""
    has_same_rows: bool
    """Whether the probe reversed just what the trial did."""

    def may_be_in(self, table: str, column: str) -> bool:
        if not self.triggers.may_stamp(self.schema.tables[table], column):
            return False
        is_suggested = self.trial is None or self.trial.suggests_a_stamp(table, column)
        return is_suggested or (
            self._only_the_clock_can_differ and (table, column) not in self._updated
        )

    def include(self, table: str, column: str, cell: Cell) -> bool:
        return is_fresh(cell) and self.may_be_in(table, column)

    def certain_in(self, table: str) -> list[str]:
        """The columns in which all of the probe's rows have a time that no other row gave them.

        None where such a time may choose the row, as the day does in a daily count.
        """
        if not self._only_the_clock_can_differ or self.triggers.may_skip_an_insert(table):
            return []
        made = [row.after or {} for row in triggers_rows(self.back, table)]
        columns = made[0] if made else ()
        return [c for c in columns if all(self.include(table, c, it[c]) for it in made)]

    def doubt_about(self, table: str, made: State) -> str | None:
        """For cells that undo takes from the probe, in a table whose rows triggers replace."""
        if table not in self._shrunk:
            return None
        for column, cell in made.items():
            is_unclear = (
                is_fresh(cell)
                and self.triggers.may_stamp(self.schema.tables[table], column)
                and not self.may_be_in(table, column)
            )
            if is_unclear and not self._is_known(table, column, cell):
                return (
                    f"A row of {table} came back with a new time in '{column}'. It is not certain "
                    "whether the triggers take that from other rows, or from the clock."
                )
        return None

    def _is_known(self, table: str, column: str, cell: Cell) -> bool:
        """Whether rows had this time already. Many have today's, so not just any will do.

        It is in a column that the triggers may have copied, or they wrote it no more often than
        this column had it.
        """
        sources = self._found.get(cell, Counter())
        was_there = sources[table, column] >= max(self._written[table, column, cell], 1)
        return was_there or any(
            self.triggers.name_in_writing(table, name) for other, name in sources if other != table
        )

    @cached_property
    def _only_the_clock_can_differ(self) -> bool:
        """A row that the triggers update or delete can pass its values on, to its own triggers."""
        met = {row.batch.collection for row in all_rows(self.back) if row.by_trigger and row.before}
        are_passed_on = not met <= self.triggers.dead_ends
        return self.has_same_rows and not self.triggers.select_rows and not are_passed_on

    @cached_property
    def _updated(self) -> set[tuple[str, str]]:
        """By table and column. An update can take its value from the same row."""
        return {
            (row.batch.collection, column)
            for row in all_rows(self.back)
            if row.by_trigger and (before := row.before) and (after := row.after)
            for column in after
            if not same(before[column], after[column])
        }

    @cached_property
    def _shrunk(self) -> set[str]:
        return {it.collection for it in (*self.effect.counts, *self.back.counts) if it.deleted}

    @cached_property
    def _found(self) -> dict[Cell, Counter[tuple[str, str]]]:
        """The times that the action or the probe found in rows, apart from stamps, and where."""
        found = defaultdict[Cell, Counter[tuple[str, str]]](Counter)
        for row in (row for it in (self.effect, self.back) for row in all_rows(it)):
            for column, cell in (row.before or {}).items():
                if is_fresh(cell) and not self.may_be_in(row.batch.collection, column):
                    found[cell][row.batch.collection, column] += 1
        return found

    @cached_property
    def _written(self) -> Counter[tuple[str, str, Cell]]:
        return Counter(
            (row.batch.collection, column, cell)
            for row in all_rows(self.back)
            for column, cell in (row.after or {}).items()
            if row.by_trigger and is_fresh(cell)
        )
