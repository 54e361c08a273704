"""Tells whether a time that a probe wrote is from the clock, as a stamp or an expiry is.

Such a time gets its earlier value back. One that comes from rows, such as the latest order's day,
gets the probe's.
"""

from dataclasses import dataclass
from functools import cached_property

from .....domain.effect import Cell, Effect
from .....domain.merge import State
from .....domain.moments import is_fresh
from ..schema import Schema, Table
from .probed_rows import all_rows, triggers_rows
from .triggers import Trial, Triggers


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
        return is_suggested or self._only_the_clock_can_differ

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
        for column, cell in made.items():
            is_unclear = (
                is_fresh(cell)
                and self.triggers.may_stamp(self.schema.tables[table], column)
                and not self.may_be_in(table, column)
            )
            if is_unclear and table in self._shrunk and cell not in self._known_times:
                return (
                    f"A row of {table} came back with a new time in '{column}'. It is not certain "
                    "whether the triggers take that from other rows, or from the clock."
                )
        return None

    @cached_property
    def _only_the_clock_can_differ(self) -> bool:
        """A row that the triggers update or delete can pass its values on, to its own triggers."""
        met = (row for row in all_rows(self.back) if row.by_trigger and row.before)
        return self.has_same_rows and not self.triggers.select_rows and not any(met)

    @cached_property
    def _shrunk(self) -> set[str]:
        return {it.collection for it in (*self.effect.counts, *self.back.counts) if it.deleted}

    @cached_property
    def _known_times(self) -> set[Cell]:
        """Those that the action or the probe found in rows, apart from stamps."""
        return {
            cell
            for row in (row for it in (self.effect, self.back) for row in all_rows(it))
            for column, cell in (row.before or {}).items()
            if is_fresh(cell) and not self.may_be_in(row.batch.collection, column)
        }
