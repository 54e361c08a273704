"""Reverses some rows' changes: asks the triggers if the images alone may not be right, and writes
with the triggers off."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from .....application.ports.resource import UndoConflict
from .....application.ports.rewrite import Rewritten
from .....domain.action_events import UndoCheck
from .....domain.effect import Batch, Effect, affected_count
from .....domain.merge import State
from .....domain.moments import may_be_a_stamp
from ....journal.packing import PackedEffect
from ...common.effects import (
    TRIGGER_COLUMNS,
    first_batches,
    inverse,
    own_changes,
    state_of,
    subset,
    trigger_columns,
)
from ...common.items import Indivisible, Try
from .. import conflicts
from .derived import Revised, Revision
from .edited_rows import counted_elsewhere, misread_columns, one_way_value
from .log_entries import anonymous_entries, queued_again
from .merging import Merger, RowEdited
from .probed_rows import all_rows, rows_of
from .row_sets import disagreement
from .shared_rows import SharedRows
from .transaction import RowTransaction
from .trial import Trial, have_changed, reverse
from .triggers import Refused, triggers_of, with_cascades_as_own

_PROBE_ROUNDS = 3
_WHOLE_ONLY = (
    "An action on {} can only be undone whole. Its triggers keep other rows, and could not be "
    "asked what those should be after a part of it."
)


class Reversal:
    def __init__(self, db: RowTransaction, whole: Effect, is_remainder: bool) -> None:
        """`is_remainder` if the effect is what an earlier undo or redo left or wrote."""
        self._db, self._whole, self._is_remainder = db, whole, is_remainder
        self._triggers = triggers_of(whole, db.triggers)
        self._trial = Trial.of(whole) if self._triggers.definitions else None

    def write(self, it: Try) -> Rewritten:
        """All of the effect or some of it. Raises `UndoConflict` or `Indivisible`."""
        if not it.effect.counts:
            return Rewritten(checks=("items",))
        kept = self._triggers.writes if self._triggers.updates else frozenset()
        merger = Merger(self._db.schema, kept_by_triggers=kept)
        effects, is_asked, doubt = self._restore(it, merger)
        trial = self._trial or Trial()
        if not is_asked and self._triggers.look_beyond_the_row:
            shared_rows = SharedRows(it.effect, merger.schema, self._triggers, trial)
            doubt = doubt or shared_rows.doubt(it.effect)
        doubt = doubt or anonymous_entries(it.effect, merger.schema, self._triggers, trial)
        if it.withheld and self._keeps_rows(it.withheld):
            if not is_asked or with_cascades_as_own(it.withheld, self._triggers) is not it.withheld:
                note = _WHOLE_ONLY.format(self._whole.counts[0].collection)
                self._db.notes += [note] if note not in self._db.notes else []
                raise Indivisible
            doubt = doubt or self._doubt_about(it.withheld)
        if (it.is_revised or it.keeps) and (counting := self.tables_with_counts()):
            doubt = doubt or (
                f"Rows of {min(counting)} hold values that triggers keep, and were captured with "
                "them. After a choice about their children, those may be out of step."
            )
        checks: tuple[UndoCheck, ...] = ("triggers", "items") if is_asked else ("items",)
        real = None
        if merger.deviations or [id(effect) for effect in effects] != [id(it.effect)]:
            batches = (batch for effect in effects for batch in effect.batches())
            # What the triggers were seen to write has no trial of its own.
            first = next(self._whole.batches()).layout
            shared = {"inverted": first.get("inverted")}
            if self._triggers.definitions:
                shared["triggers"] = self._trial and first.get("triggers", {})
            real = PackedEffect.of(
                _as_written(replace(it, layout={**it.layout, **shared}), merger) for it in batches
            )
        return Rewritten(real, checks, doubt)

    def tables_with_counts(self) -> set[str]:
        """Those whose rows came or went with a count in them, which the triggers cannot redo."""
        found = set[str]()
        for count in self._whole.counts if self._triggers.updates else ():
            name, trial = count.collection, self._trial
            if name not in self._triggers.writes or count.updated == count.total:
                continue
            batch = next(self._whole.batches(name))
            own = (
                row for row in rows_of(batch) if not (row.by_trigger or (row.before and row.after))
            )
            if state := next((row.before or row.after for row in own), None):
                is_known = trial and not trial.refusal and not trial.is_for_redo
                columns = trial.misread_anywhere(name) if trial and is_known else state
                if any(not may_be_a_stamp(state.get(column)) for column in columns):
                    found.add(name)
        return found

    def with_origins(self, effect: Effect) -> Effect:
        """For an action of release 0.1.0, whose capture did not say what triggers wrote."""
        if (
            self._trial
            or not self._triggers.definitions
            or any(it.by_trigger for it in effect.batches())
        ):
            return effect
        names = [count.collection for count in self._whole.counts]
        written = {it for name in names for it in self._db.triggers(name).writes if it != name}
        first = self._whole.counts[0]
        if written.issuperset(names) or first.inserted < first.total:
            written.discard(names[0])  # The statement's table comes first, unless a log does.
        return PackedEffect.of(
            replace(it, by_trigger=list(range(len(it.changes)))) if it.collection in written else it
            for it in effect.batches()
        )

    def _restore(self, it: Try, merger: Merger) -> tuple[list[Effect], bool, str | None]:
        """Gives the effects that it reversed, whether the triggers answered, and if not, why."""
        db, effect, triggers, trial = self._db, it.effect, self._triggers, self._trial
        if not triggers.definitions:
            db.restore(effect, merger)
            return [effect], False, None
        if triggers.escape:
            db.restore(effect, merger)
            doubt = f"The triggers could not be asked. {triggers.escape}"
            return (
                [effect],
                False,
                doubt if triggers.look_beyond_the_row or triggers.raises else None,
            )
        marked = with_cascades_as_own(self.with_origins(effect), triggers)
        is_new_to_them = it.is_revised or (trial and trial.is_for_redo)
        if have_changed(triggers, since=trial) or triggers.look_beyond_the_row or is_new_to_them:
            own = own_changes(marked)
        else:
            with suppress(RowEdited):
                db.restore(effect, replace(merger, edited_rows="raise"))
                return [effect], False, None
            own = PackedEffect.of(map(self._edited_since, own_changes(marked).batches()))
        lenient = Merger(db.schema, "write what merges")
        try:
            back, again = self._ask(marked, own, lenient)
        except Refused as refusal:
            return [effect], False, self._overrule(refusal, it, own, merger)
        is_as_tried = not (it.is_revised or it.withheld or self._is_remainder)
        revised = Revision(
            marked, back, again, merger, triggers, trial, is_as_tried, lenient.unmerged
        ).result()
        effects = [effect if part is marked else part for part in revised.effects]
        for part in effects:
            db.restore(part, merger)
        if trial and trial.restored_but_for and not have_changed(triggers, since=trial):
            written = (_as_written(it, merger) for part in revised.effects for it in part.batches())
            if conflict := disagreement(
                written, back, trial.restored_but_for, revised.stamps.may_be_in
            ):
                raise UndoConflict([conflict])
        filled = PackedEffect.of(self._with_new_columns(*part) for part in revised.new_columns)
        if filled.counts:
            db.restore(filled, merger)
            effects.append(filled)
        return effects, True, revised.doubt or self._doubt_after_edits(it, marked, back, revised)

    def _doubt_after_edits(
        self, it: Try, marked: Effect, back: Effect, revised: Revised
    ) -> str | None:
        triggers, trial, is_edited = self._triggers, self._trial, bool(revised.edited)
        is_changed = is_edited or it.is_revised or it.withheld is not None
        if trial is None or not (is_changed or self._is_remainder):
            return None
        if is_changed and (
            doubt := one_way_value(revised.effects, revised.edited, triggers, trial)
        ):
            return doubt
        if is_edited and (doubt := queued_again(marked, back, self._db.schema)):
            return doubt
        return counted_elsewhere(self._whole, back, self._db.schema, triggers, trial)

    def _keeps_rows(self, withheld: Effect) -> bool:
        """Whether the triggers did more than add to a log."""
        return any(self._triggers.updates or it.total > it.inserted for it in withheld.counts)

    def _doubt_about(self, withheld: Effect) -> str | None:
        """Of what triggers wrote, a partial undo puts right only what they take back."""
        if self._trial is None:
            return "Only a part was undone, and it is not known what the triggers wrote for it."
        for row in all_rows(withheld):
            if column := next(misread_columns(row, self._trial), None):
                return (
                    f"Only a part was undone, and the triggers do not take back '{column}' of "
                    f"{row.batch.collection}, so that still counts all of the action."
                )
        return None

    def _ask(self, effect: Effect, own: Effect, lenient: Merger) -> tuple[Effect, Effect | None]:
        """Reverse the statement's own changes with the triggers on, and make them again.

        The answer holds only while the rows that the triggers wrote stay as they were. A probe
        lets go of its locks, so those rows are locked first, and it is repeated if it finds more.
        """
        locked: set[tuple[str, str]] = set()
        unlocked = list(effect.batches()) if self._db.locks_rows else []
        for _ in range(_PROBE_ROUNDS):
            for batch in unlocked:
                self._db.read(batch)
                locked |= {(batch.collection, key) for key, _, _ in batch.changes}
            with self._db.probing():
                back = reverse(own, lambda it: self._db.probe(it, lenient))
                unlocked = list(_not_among(back, locked)) if self._db.locks_rows else []
                if not unlocked:
                    return back, self._make_again(effect, back, lenient)
        # A row with no key gets a new name with each change, so a busy one can keep getting away.
        tables = (self._db.schema.tables[it.collection] for it in unlocked)
        self._db.lock_tables({it.name for it in tables if not it.key})
        with self._db.probing():  # For the others, the write checks what it finds.
            back = reverse(own, lambda it: self._db.probe(it, lenient))
            return back, self._make_again(effect, back, lenient)

    def _make_again(self, effect: Effect, back: Effect, merger: Merger) -> Effect | None:
        batches = (batch for it in (back, effect) for batch in it.batches())
        if not any(it.updated for it in back.counts) and not any(it.by_trigger for it in batches):
            return None
        with suppress(Refused, UndoConflict):
            return self._db.probe(own_changes(_with_trigger_columns(back, effect)), merger)
        return None

    def _overrule(self, refusal: Refused, it: Try, own: Effect, merger: Merger) -> str | None:
        """Write the images if the triggers refuse any reversal. Returns any doubt that leaves."""
        effect, triggers, trial = it.effect, self._triggers, self._trial
        if trial and refusal.is_like(trial.refusal):
            edited = (self._edited_since(batch).changes for batch in own.batches())
            may_be_out_of_step = triggers.may_hide_later_work or it.is_revised or any(edited)
            self._db.restore(effect, merger)
            if not may_be_out_of_step:
                return None
            if triggers.reads:
                self._require_rules_hold(own)
        elif trial is None and not triggers.reads:
            # It looks at no other row, so it is no rule about those.
            self._db.restore(effect, merger)
        else:
            with suppress(_Fits), self._db.savepoint():
                # A key that is in use again says more than any trigger.
                self._db.restore(own, merger)
                raise _Fits
            batch = next(own.batches())
            key = batch.changes[0][0] if affected_count(own.counts) == 1 else None
            raise UndoConflict([conflicts.refused(batch.collection, key, str(refusal))])
        return (
            f"The triggers refuse a reversal ({refusal}), so they could not say whether later work "
            "depends on these rows."
        )

    def _require_rules_hold(self, own: Effect) -> None:
        """Rows that swapped values cannot go back one by one. Once back, each must be in order."""
        for batch in own.batches():
            table = self._db.schema.tables[batch.collection]
            rows = [row for row in rows_of(batch) if row.before]
            columns = [
                name
                for name in table.stored
                if name not in table.key and "ALWAYS" not in (table.column(name).default or "")
            ]
            if not (table.key and rows and columns and set(table.key) <= set(batch.columns)):
                continue
            keys = [[(row.before or {})[name] for name in table.key] for row in rows]
            try:
                with self._db.probing():
                    self._db.touch(table, columns, keys)
            except Refused as refusal:
                key = rows[0].key if len(rows) == 1 else None
                raise UndoConflict([conflicts.refused(table.name, key, str(refusal))]) from None

    def _edited_since(self, batch: Batch) -> Batch:
        now = self._db.read(batch)
        edited = (
            at
            for at, (_, before, after) in enumerate(batch.changes)
            if before and after and at in now and state_of(batch, after) != now[at]
        )
        return subset(batch, edited)

    def _with_new_columns(self, probed: Batch, cells: Mapping[int, State]) -> Batch:
        """A batch whose reversal writes these cells into rows that have just been put back."""
        batch, wanted, changes = subset(probed, cells), list(cells.values()), []
        for at, now in self._db.read(batch).items():
            if repr(target := {**now, **wanted[at]}) != repr(now):
                changes.append((batch.changes[at][0], [*target.values()], [*now.values()]))
        layout = {name: it for name, it in batch.layout.items() if name != "rowids"}
        return replace(batch, changes=changes, layout=layout, by_trigger=[*range(len(changes))])


class _Fits(Exception):
    """The rows could be written. Raised to throw that away."""


def _not_among(probed: Effect, locked: set[tuple[str, str]]) -> Iterator[Batch]:
    """Batches whose images after are the rows that triggers found, and that are not locked."""
    for batch in probed.batches():
        found = (it for it in rows_of(batch) if it.by_trigger and batch.changes[it.at][1])
        if places := [it.at for it in found if (batch.collection, it.key) not in locked]:
            yield inverse(subset(batch, places))


def _with_trigger_columns(probed: Effect, effect: Effect) -> Effect:
    """Or a count in a row that the statements also updated would be written, and then counted."""
    kept = {it.collection: names for it in first_batches(effect) if (names := trigger_columns(it))}

    def marked(batch: Batch) -> Batch:
        written = kept.get(batch.collection, ())
        places = [at for at, name in enumerate(batch.columns) if name in written]
        return replace(batch, layout={**batch.layout, TRIGGER_COLUMNS: places})

    return PackedEffect.of(map(marked, probed.batches())) if kept else probed


def _as_written(batch: Batch, merger: Merger) -> Batch:
    changes = []
    for key, before, after in batch.changes:
        if after is not None and (deviation := merger.deviations.get((batch.collection, key))):
            now, target = deviation
            after = [now.get(column) for column in batch.columns]
            before = None if target is None else [target.get(column) for column in batch.columns]
        changes.append((key, before, after))
    written = inverse(replace(batch, changes=changes))
    return subset(written, (at for at, it in enumerate(changes) if repr(it[1]) != repr(it[2])))
