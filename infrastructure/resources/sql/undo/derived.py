"""Works out what the values that triggers keep should be once an action is undone.

The triggers have been run twice, and all of it thrown away: `back` reversed the statement's own
changes, and `again` made them once more. A value is derived from the rows, such as a count or a
maximum, if `again` brought it back to what it is now. It then gets what `back` gave it. Anything
else, such as a stamp or a log, is restored from the action's images like any other change.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch, Cell, Effect
from .....domain.merge import Conflict, State, same
from .....domain.moments import is_near_the_present, may_be_a_stamp
from ....journal.packing import PackedEffect
from ...common.effects import first_batches, inverse, subset, trigger_columns
from ...common.item_store import Conflicts
from .. import conflicts
from .edited_rows import misread_columns
from .merging import Merger
from .probed_rows import (
    LostParents,
    ProbedRows,
    Row,
    alike,
    all_rows,
    identifying_columns,
    is_empty,
    rows_of,
)
from .quiet_tables import quiet_tables
from .shared_rows import SharedRows
from .stamps import Stamps
from .trial import Trial, have_changed
from .triggers import Triggers


@dataclass(frozen=True)
class Revised:
    effects: list[Effect]
    """To be reversed in turn. A second is for tables that have other columns by now."""
    new_columns: list[tuple[Batch, dict[int, State]]]
    """Rows that the probe put back, each with what the triggers put in columns added since."""
    doubt: str | None
    """Why a value that is restored from its image may not be right."""
    edited: set[tuple[str, str]]
    """By table and key, the statement's own rows that are not as it left them."""
    stamps: Stamps


class Revision:
    def __init__(
        self,
        effect: Effect,
        back: Effect,
        again: Effect | None,
        merger: Merger,
        triggers: Triggers,
        trial: Trial | None,
        is_as_tried: bool,
        unmerged: Collection[tuple[str, str]],
    ) -> None:
        """`is_as_tried` unless the statement's own changes are not all those of the trial.

        `unmerged` rows have a cell that does not merge. `back` lacks those that have no other.
        """
        self._effect, self._merger, self._triggers = effect, merger, triggers
        self._trial = trial or Trial()
        self._are_new = have_changed(triggers, since=trial)
        self._is_tried = trial is not None and trial.refusal is None and not self._are_new
        identifying = identifying_columns(effect, back)
        self._back = ProbedRows(back, identifying)
        self._counterparts, self._edited = _match(effect, self._back, unmerged)
        self._has_same_rows = is_as_tried and not self._edited
        """Whether the probe reversed just what the trial did."""
        tried = trial if self._is_tried else None
        self._stamps = Stamps(effect, back, merger.schema, triggers, tried, self._has_same_rows)
        self._again = None if again is None else ProbedRows(again, identifying)
        self._lost_parents = LostParents(back, merger.schema)
        self._shared = SharedRows(effect, merger.schema, triggers, self._trial, back, again)
        self._quiet = quiet_tables(effect, back, tried, self._stamps) if tried else set()
        """Tables in which the triggers did just what they did at the trial."""
        self._passed_over: set[str] = set()
        """Tables with a row that they took back at the trial, and do not touch now."""
        self._trigger_deleted: dict[str, list[State]] = {}
        self._targets: dict[int, tuple[Batch, dict[int, State | None]]] = {}
        self._new_columns: list[tuple[Batch, dict[int, State]]] = []
        self._conflicts = Conflicts()
        self._doubt: str | None = None
        self._is_revised = False
        self._uncounted: str | None = None
        """A table with a sum that they changed for the action, and leave alone for its reversal."""

    def result(self) -> Revised:
        """The action's effect as it must be reversed now. Raises `UndoConflict` if uncertain."""
        seen = iter(self._counterparts)
        kept = PackedEffect.of(
            subset(batch, [it.at for it in rows_of(batch) if not self._supersedes(it, next(seen))])
            for batch in self._effect.batches()
        )
        for row in self._back.left():
            if row.by_trigger and row.batch.collection not in self._quiet:
                self._only_in_probe(row)
        if self._conflicts:
            raise UndoConflict(self._conflicts)
        doubt = self._doubt or self._doubt_about_columns() or self._doubt_about_sums()
        doubt = doubt or self._shared.doubt(kept, has_edited_rows=bool(self._edited))
        if not self._is_revised:
            return Revised([self._effect], self._new_columns, doubt, self._edited, self._stamps)
        columns = {batch.collection: list(batch.columns) for batch in first_batches(kept)}
        new = list(self._corrections())
        fit = [it for it in new if columns.get(it.collection, [*it.columns]) == [*it.columns]]
        together = PackedEffect.of(it for part in (kept.batches(), fit) for it in part)
        apart = PackedEffect.of(it for it in new if not any(it is other for other in fit))
        effects: list[Effect] = [it for it in (together, apart) if it.counts]
        return Revised(effects, self._new_columns, doubt, self._edited, self._stamps)

    def _doubt_about_columns(self) -> str | None:
        """Without one of them, later work and the triggers' own rows cannot be told apart."""
        for name, columns in self._trial.columns.items():
            table = self._merger.schema.tables.get(name)
            if name not in self._quiet and not (table and {*columns} <= {*table.stored}):
                return (
                    f"Triggers replace rows of {name}, which has lost or renamed a column since, "
                    "so it is not certain that it has the rows that it should."
                )
        return None

    def _doubt_about_sums(self) -> str | None:
        table = self._uncounted
        if table and self._has_same_rows and self._triggers.may_choose_other_rows(table):
            return f"The triggers counted the action in {table}, and do not count its reversal."
        return None

    def _supersedes(self, row: Row, seen: Row | None) -> bool:
        """Whether what the triggers did to this row replaces the action's own change to it."""
        table, before, after = row.batch.collection, row.before, row.after
        if row.by_trigger:
            self._note_doubt(row)
            if table in self._quiet:
                return False
        if seen is None:
            return row.by_trigger and self._is_left_alone(row)
        now, probed = seen.before, seen.after
        if before is not None and after is not None and now is not None and probed is not None:
            return self._updated(row, seen)
        if not row.by_trigger:
            if before and probed and now is None:
                self._put_back(row, seen)
            return False
        if before is not None and after is None and now is None and probed is not None:
            if self._is_another_entry(before, seen):
                return self._write(seen, probed)
            # The triggers made the row again, and later work may belong in it.
            cells = {c: probed[c] for c in probed if self._is_derived(seen, c) or c not in before}
            if all(c in before and alike(before[c], cell) for c, cell in cells.items()):
                return False
            return self._write(seen, {**probed, **before, **cells})
        if probed is None:
            return self._removed(row, seen)
        if self._is_rebuilt(table):
            return self._write(seen, probed)
        if now is None:  # It has been emptied and removed since, and they start it afresh.
            second = self._again and self._again.find(table, probed)
            is_derived = second and (before is not None or self._empties(second))
            return bool(is_derived) and self._write(seen, probed)
        cells = self._derived_cells(seen)
        if before is None and after is not None and self._is_emptied(seen, after, cells):
            return False
        # They had made or deleted the row, and later work has a part in what is there now.
        return bool(cells or self._keeps(seen)) and self._write(seen, {**now, **cells})

    def _is_another_entry(self, before: State, seen: Row) -> bool:
        """Whether a row of the probe's has only its made-up key in common with the action's."""
        table, probed = self._merger.schema.tables[seen.batch.collection], seen.after or {}
        shared = (c for c in before.keys() & probed.keys() if not self._is_stamp(seen, c))
        differs = any(not alike(before[column], probed[column]) for column in shared)
        return differs and table.makes_up_keys and self._is_rebuilt(table.name)

    def _removed(self, row: Row, seen: Row) -> bool:
        """The triggers took out a row that they had made, or that is now empty."""
        table, is_as_left = row.batch.collection, seen.before == row.after
        comes_back = self._comes_back(seen)  # First, so that it answers for no one else's twin.
        if is_as_left and row.before is None:
            return False
        if table in self._trial.drops or (is_as_left and not self._is_tried):
            self._doubt_removal(table)
        elif comes_back:
            return self._write(seen, None)
        elif row.before and row.after:  # Its image might merge, and leave a row that should go.
            self._conflicts.append(conflicts.deleted_by_trigger(table, row.key, seen.before))
        return False

    def _is_left_alone(self, row: Row) -> bool:
        """For a row that the triggers wrote for the action, and do not write for its reversal.

        If they did at the trial, later work is the reason, and the row is right as it is.
        """
        table, before, after = row.batch.collection, row.before, row.after
        if before is not None and after is not None:
            ignored = set(self._trial.misread.get(table, ()))
            changed = {column for column in after if not same(before[column], after[column])}
            were_kept = bool(changed - ignored) and table in self._trial.residuals
            if were_kept and self._is_tried and not self._triggers.compares:
                self._uncounted = table
        else:
            were_kept = self._trial.took_back(table)
        if were_kept and self._is_tried:
            self._passed_over.add(table)
            self._is_revised = True
            return True
        if before is None and table in self._trial.leftovers:
            self._passed_over.add(table)
        if self._are_new and table in self._triggers.writes and before and after:
            self._conflicts.append(conflicts.uncertain(table, row.key, None))
        if after is None and before is not None:
            self._trigger_deleted.setdefault(table, []).append(before)
        return False

    def _note_doubt(self, row: Row) -> None:
        columns = misread_columns(row, self._trial)
        if self._triggers.may_hide_later_work and (column := next(columns, None)):
            self._doubt = (
                f"The triggers do not take back '{column}' of {row.batch.collection}, so it has "
                "its earlier value, which may leave later work out."
            )
        elif row.before and row.batch.collection in self._trial.drops:
            self._doubt_removal(row.batch.collection)

    def _doubt_removal(self, table: str) -> None:
        if self._triggers.may_hide_later_work:
            self._doubt = (
                f"The triggers would delete a row of {table} that was there before the action. It "
                "has its earlier values, which may leave later work out."
            )

    def _put_back(self, row: Row, seen: Row) -> None:
        """One of the statement's own rows, as the triggers would fill it in now."""
        table, before, probed = row.batch.collection, row.before or {}, seen.after or {}
        if added := probed.keys() - before.keys():
            if not self._new_columns or self._new_columns[-1][0] is not seen.batch:
                self._new_columns.append((seen.batch, {}))
            self._new_columns[-1][1][seen.at] = {column: probed[column] for column in added}
        # A copy of its parent's name should follow that, and a copy of the day's price should not.
        is_own_making = self._trial.is_for_redo and not self._triggers.reads  # Such as a token.
        for column in before if (self._is_tried and not is_own_making) or self._are_new else ():
            differs = column in probed and not alike(before[column], probed[column])
            if not differs or column in self._trial.clocks.get(table, ()):
                continue
            if not self._is_made_afresh(table, column, probed[column], before[column]):
                self._conflicts.append(conflicts.uncertain(table, row.key, column))

    def _updated(self, row: Row, seen: Row) -> bool:
        before, after = dict(row.before or {}), row.after or {}
        now, probed = seen.before or {}, seen.after or {}
        cells: dict[str, Cell] = {}
        changed_by_triggers = {
            it for it in trigger_columns(row.batch) if not same(before[it], after[it])
        }
        for column in probed:
            is_as_left = column in after and same(now[column], after[column])
            written = before[column] if is_as_left and not row.by_trigger else now[column]
            moved = not same(probed[column], written)
            is_kept = self._is_tried and (row.by_trigger or column in changed_by_triggers)
            if moved and not is_as_left and self._lost_parents.include_that_of(seen, column):
                self._conflicts.append(conflicts.uncertain(seen.batch.collection, row.key, column))
            elif (moved or is_kept) and self._is_derived(seen, column):
                quiet = is_as_left and alike(probed[column], before[column])
                cells[column] = before[column] if quiet else probed[column]
            elif (moved and row.by_trigger and same(before.get(column), after.get(column))) or (
                moved and is_as_left and not alike(probed[column], before[column])
            ):
                self._unexplained(seen, column)
        is_edited = any(not same(now[c], after[c]) for c in after if c in now)
        if not is_edited and all(same(cell, before.get(c, now[c])) for c, cell in cells.items()):
            return False
        clocks = row.batch.layout.get("clocks", ())
        if row.by_trigger:  # Its time stamp or version stands for the later work too.
            is_recounted = any(not same(cell, now[c]) for c, cell in cells.items())
            moved_too = {c for c in now if is_recounted and not same(now[c], probed[c])}
            stamps = [c for c in now if c in clocks or c in moved_too]
            cells = {c: now[c] for c in stamps if is_edited} | cells
        elif not cells:
            return False
        if row.by_trigger:  # A recount is no sign that it is another row.
            after = {column: cell for column, cell in after.items() if column not in cells}
            before = {column: before[column] for column in after}
        else:
            before |= {column: after[column] for column in cells if column in after}
        merged = self._merger.update(row.batch, row.at, before, after, now)
        if isinstance(merged, Conflict):
            self._conflicts.append(merged)
            return False
        self._merger.deviations.pop((row.batch.collection, row.key), None)
        return self._write(seen, {**now, **merged, **cells})

    def _only_in_probe(self, seen: Row) -> None:
        """The action did not change this row, but its reversal does."""
        table, now, probed = seen.batch.collection, seen.before, seen.after
        if table in self._passed_over and now != probed and self._has_same_rows:
            # The same rows now count elsewhere, as under another day.
            self._conflicts.append(conflicts.uncertain(table, seen.lasting_key, None))
        elif now is not None and probed is not None:
            cells = self._derived_cells(seen)
            for column in (it for it in now if not same(now[it], probed[it])):
                if self._lost_parents.include_that_of(seen, column):
                    self._conflicts.append(conflicts.uncertain(table, seen.key, column))
                elif column not in cells:
                    self._unexplained(seen, column)
            if cells:
                self._write(seen, {**now, **cells})
        elif table in self._trial.logs and not self._are_new:
            return
        elif probed is not None and self._is_rebuilt(table):
            self._write(seen, probed)
        elif probed is not None:
            if not (self._triggers.look_beyond_the_row or self._are_new):
                return  # They only add to a log.
            if self._again is None:
                self._conflicts.append(conflicts.uncertain(table, seen.lasting_key, None))
            elif self._again.find(table, probed) and not self._is_put_back(seen):
                self._write(seen, probed)
        elif self._comes_back(seen):
            self._write(seen, None)
        elif self._are_new or self._is_tried:
            self._conflicts.append(conflicts.deleted_by_trigger(table, seen.key, now))

    def _is_put_back(self, seen: Row) -> bool:
        """Whether the action's images have this row already, under another generated key."""
        ignored = {*seen.batch.layout["key"]}
        new = {
            c: it
            for c, it in (seen.after or {}).items()
            if c not in ignored and not self._is_stamp(seen, c)
        }
        deleted = self._trigger_deleted.get(seen.batch.collection, [])
        for at, old in enumerate(deleted):
            if new and all(alike(old.get(column), cell) for column, cell in new.items()):
                del deleted[at]
                return True
        return False

    def _derived_cells(self, seen: Row) -> dict[str, Cell]:
        now, probed = seen.before or {}, seen.after or {}
        return {
            column: cell
            for column, cell in probed.items()
            if not same(cell, now[column]) and self._is_derived(seen, column)
        }

    def _is_rebuilt(self, table: str) -> bool:
        return self._is_tried and self._trial.took_back(table)

    def _keeps(self, seen: Row) -> bool:
        """Whether the triggers looked at the row, and found it right as it is."""
        return self._is_tried and seen.before == seen.after

    def _is_derived(self, seen: Row, column: str) -> bool:
        table, now, probed = seen.batch.collection, seen.before, seen.after or {}
        if column in self._trial.misread.get(table, ()):
            return False
        if self._again is None:
            return self._is_tried and not self._is_stamp(seen, column)
        second = self._again.find(table, probed)
        if now is None:
            return second is not None and self._is_tried and not self._is_stamp(seen, column)
        last = second.after if second else probed
        return last is not None and alike(last[column], now[column])

    def _is_stamp(self, seen: Row, column: str) -> bool:
        return self._stamps.include(seen.batch.collection, column, (seen.after or {})[column])

    def _comes_back(self, seen: Row) -> bool:
        """Whether the triggers make a row that they removed again. If not, it is another's work."""
        table = self._merger.schema.tables[seen.batch.collection]
        if self._again is None or table.name in self._trial.drops:
            return False
        return self._again.remakes(table, seen.before or {}, self._trial.clocks.get(table.name, ()))

    def _empties(self, second: Row) -> bool:
        """Whether `again` removed a row or left nothing in it, as it would not a queue's entry."""
        if second.after is None:
            return True
        first, leftovers = second.before, self._trial.leftovers.get(second.batch.collection, {})
        return any(
            repr(cell) in leftovers.get(column, ()) if self._is_tried else is_empty(cell)
            for column, cell in second.after.items()
            if first and not same(cell, first[column])
        )

    def _is_emptied(self, seen: Row, after: State, cells: State) -> bool:
        """Whether a row that the triggers made holds nothing but the action's own part."""
        now = seen.before or {}
        if any(not same(now[column], cell) for column, cell in after.items() if column in now):
            return False
        leftovers = self._trial.leftovers.get(seen.batch.collection)
        if not self._is_tried:
            return all(map(is_empty, cells.values()))
        probed = seen.after or {}
        return all(
            repr(probed[column]) in (leftovers or {}).get(column, [repr(now[column])])
            for column in {*cells, *(leftovers or ())}
            if column in probed and self._is_derived(seen, column)
        )

    def _unexplained(self, seen: Row, column: str) -> None:
        """The reversal moves a value that redoing the action does not move back.

        Unless it is a stamp, or the trial showed the same, nothing says whether it should move.
        """
        table, cell = seen.batch.collection, (seen.after or {})[column]
        if (self._are_new or self._is_tried) and not self._is_made_afresh(table, column, cell):
            self._conflicts.append(conflicts.uncertain(table, seen.lasting_key, column))

    def _is_made_afresh(self, table: str, column: str, probed: Cell, *earlier: Cell) -> bool:
        """As a stamp, an expiry or a token is. A date may also be a copy of another row's.

        The triggers would write `probed`. A row that is put back would otherwise get `earlier`.
        """
        if column in self._trial.misread_anywhere(table):
            return True
        may_read_the_clock = self._triggers.read_the_clock or table in self._triggers.inserts
        if not (may_read_the_clock and may_be_a_stamp(probed)):
            return False
        if self._triggers.reads and not all(map(is_near_the_present, (probed, *earlier))):
            self._doubt = (
                f"The triggers would now give '{column}' of {table} another time than undo left "
                "there, and it may be one that they copy from another row."
            )
        return True

    def _write(self, seen: Row, target: State | None) -> bool:
        self._is_revised, table = True, seen.batch.collection
        if table in self._trial.logs and table not in self._trial.restored_but_for:
            self._doubt = (
                f"The triggers keep a history in {table}, which has changed since. It has what "
                "they would write for a reversal, which may not be what it had before."
            )
        if target and not self._doubt:
            self._doubt = self._stamps.doubt_about(table, self._renewed(seen, target))
        if repr(target) != repr(seen.before):
            self._targets.setdefault(id(seen.batch), (seen.batch, {}))[1][seen.at] = target
        return True

    def _renewed(self, seen: Row, target: State) -> State:
        """All of a new row. Of any other, the changes that `again` does not take back."""
        if (now := seen.before) is None:
            return target
        changed = (column for column in target if not same(target[column], now.get(column)))
        return {column: target[column] for column in changed if not self._is_derived(seen, column)}

    def _corrections(self) -> Iterator[Batch]:
        """As effects whose reversal writes the targets."""
        for probed, targets in self._targets.values():
            batch = subset(probed, targets)
            changes = [
                (key, now, None if target is None else [target[c] for c in batch.columns])
                for (key, now, _), target in zip(batch.changes, targets.values(), strict=True)
            ]
            yield inverse(replace(batch, changes=changes))


def _match(
    effect: Effect, back: ProbedRows, unmerged: Collection[tuple[str, str]]
) -> tuple[list[Row | None], set[tuple[str, str]]]:
    """Takes from `back` the counterpart of each of the effect's rows, and finds the edited ones."""
    counterparts, edited = [], set()
    for row in all_rows(effect):
        table, after = row.batch.collection, row.after
        counterparts.append(seen := back.take(table, after or row.before or {}))
        if not row.by_trigger and (seen.before != after if seen else (table, row.key) in unmerged):
            edited.add((table, row.key))
    return counterparts, edited
