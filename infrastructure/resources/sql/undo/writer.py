"""Writes captured rows again, inside a transaction that an engine has opened.

For each rewrite: find its place in the database's history, find its tables, ask their triggers if
the images alone may not be right, and write with the triggers off.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from .....application.ports.resource import ResourceConfig, UndoConflict
from .....application.ports.rewrite import Commit, Marker, Rewrite, Rewritten
from .....domain.action_events import UndoCheck
from .....domain.effect import Batch, Effect, affected_count
from .....domain.errors import TooLarge
from .....domain.merge import State
from ....journal.packing import PackedEffect
from .. import conflicts
from ..schema import Schema, Table
from .derived import Revision
from .effects import inverse, own_changes, state_of, subset
from .history import Place
from .identity import Names, in_present_names
from .merging import Merger, RowEdited
from .probed_rows import rows_of
from .triggers import Refused, Trial, Triggers, reverse, triggers_of, with_cascades_as_own

_ALREADY = (
    "The database shows that an earlier rollback undid this action. The ledger has no record of "
    "that rollback, so it was probably restored from a backup."
)
_PROBE_ROUNDS = 3


def held_too_long(config: ResourceConfig) -> TooLarge:
    return TooLarge(
        f"Undoing this would keep rows of '{config.name}' locked for more than "
        f"{config.limits.rollback_seconds:g} seconds, so nothing was done. Roll back fewer actions "
        "at a time, or raise limits.rollback_seconds."
    )


class RowWriter(ABC):
    locks_rows = True
    """False where the transaction shuts out every other writer."""

    def __init__(self, schema: Schema[Table], config: ResourceConfig) -> None:
        self.schema, self.config = schema, config
        self.notes: list[str] = []
        self.began = time.monotonic()

    @abstractmethod
    def commit(self, receipt: str) -> Marker: ...

    @abstractmethod
    def savepoint(self) -> AbstractContextManager[None]:
        """After an error, the transaction is as it was."""

    @abstractmethod
    def mark_undone(self, commit: Commit) -> Place:
        """Returns the commit's place before that."""

    @abstractmethod
    def find_table(self, batch: Batch) -> Names:
        """Raises `UndoConflict` if it is gone, or another has taken its name."""

    @abstractmethod
    def triggers(self, table: str) -> Triggers: ...

    @abstractmethod
    def read(self, batch: Batch) -> dict[int, State]:
        """Lock the rows that the batch left, and give them as they are now, by their places."""

    @abstractmethod
    def probing(self) -> AbstractContextManager[None]:
        """The triggers are on in this block, and all that it writes is thrown away."""

    @abstractmethod
    def probe(self, effect: Effect, merger: Merger) -> Effect:
        """See `Probe`."""

    @abstractmethod
    def restore(self, effect: Effect, merger: Merger) -> None:
        """Reverse the effect with the triggers off, and verify that. Raises `UndoConflict`."""

    @property
    def seconds_left(self) -> float:
        return self.began + self.config.limits.rollback_seconds - time.monotonic()

    def write(self, rewrite: Rewrite) -> Rewritten:
        with self.savepoint():
            place = self.mark_undone(rewrite.undoes) if rewrite.undoes else None
            if place == "missing":
                raise UndoConflict([conflicts.not_held()])
            if place == "undone":
                return Rewritten(checks=("history",), unverified=_ALREADY, already_undone=True)
            written = self._write(rewrite)
            if rewrite.known_conflicts:
                raise UndoConflict(rewrite.known_conflicts)
        if self.seconds_left < 0:
            raise held_too_long(self.config)
        return replace(written, checks=("history", *written.checks)) if place else written

    def _write(self, rewrite: Rewrite) -> Rewritten:
        given = rewrite.effect
        if rewrite.direction == "forward":
            given = PackedEffect.of(map(inverse, given.batches()))
        if not given.counts:
            return Rewritten(checks=("items",))
        effect, doubt = in_present_names(given, self.find_table)
        if "now" in rewrite.choices.values():
            effect = PackedEffect.of(_without_kept(it, rewrite) for it in effect.batches())
        merger = Merger(self.schema, rewrite.choices)
        effects, is_asked, unasked = self._restore(effect, merger)
        checks: tuple[UndoCheck, ...] = ("triggers", "items") if is_asked else ("items",)
        real = None
        if merger.deviations or [id(it) for it in effects] != [id(given)]:
            batches = (batch for it in effects for batch in it.batches())
            real = PackedEffect.of(_as_written(batch, merger) for batch in batches)
        return Rewritten(real, checks, doubt or unasked)

    def _restore(self, effect: Effect, merger: Merger) -> tuple[list[Effect], bool, str | None]:
        """Gives the effects that it reversed, whether the triggers answered, and if not, why."""
        triggers = triggers_of(effect, self.triggers)
        if not triggers.definitions:
            self.restore(effect, merger)
            return [effect], False, None
        trial = Trial.recorded_in(next(effect.batches()).layout)
        if triggers.escape:
            self.restore(effect, merger)
            return [effect], False, f"The triggers could not be asked. {triggers.escape}"
        marked = with_cascades_as_own(effect if trial else self._guess_origins(effect), triggers)
        if triggers.differ_from(trial) or triggers.look_beyond_the_row:
            own = own_changes(marked)
        else:
            with suppress(RowEdited):
                self.restore(effect, replace(merger, edited_rows="raise"))
                return [effect], False, None
            own = PackedEffect.of(map(self._edited_since, own_changes(marked).batches()))
        try:
            back, again = self._ask(marked, own, merger)
        except Refused as refusal:
            return [effect], False, self._overrule(refusal, effect, own, merger, trial, triggers)
        revised = Revision(marked, back, again, merger, triggers, trial).result()
        effects = [effect if it is marked else it for it in revised.effects]
        for it in effects:
            self.restore(it, merger)
        filled = PackedEffect.of(self._with_new_columns(*it) for it in revised.new_columns)
        if filled.counts:
            self.restore(filled, merger)
            effects.append(filled)
        return effects, True, revised.doubt

    def _ask(self, effect: Effect, own: Effect, merger: Merger) -> tuple[Effect, Effect | None]:
        """Reverse the statement's own changes with the triggers on, and make them again.

        The answer holds only while the rows that the triggers wrote stay as they were. A probe
        lets go of its locks, so those rows are locked first, and it is repeated if it finds more.
        """
        lenient = Merger(self.schema, merger.choices, "write what merges")
        locked: set[tuple[str, str]] = set()
        unlocked = list(effect.batches()) if self.locks_rows else []
        for _ in range(_PROBE_ROUNDS):
            for batch in unlocked:
                self.read(batch)
                locked |= {(batch.collection, key) for key, _, _ in batch.changes}
            with self.probing():
                back = reverse(own, lambda it: self.probe(it, lenient))
                unlocked = list(_not_among(back, locked)) if self.locks_rows else []
                if not unlocked:
                    return back, self._make_again(back, lenient)
        # Rows with no key get a new name with each change. The write checks what it finds.
        with self.probing():
            back = reverse(own, lambda it: self.probe(it, lenient))
            return back, self._make_again(back, lenient)

    def _make_again(self, back: Effect, merger: Merger) -> Effect | None:
        if not any(it.by_trigger for it in back.batches()) and not any(
            count.updated for count in back.counts
        ):
            return None
        with suppress(Refused, UndoConflict):
            return self.probe(own_changes(back), merger)
        return None

    def _overrule(
        self,
        refusal: Refused,
        effect: Effect,
        own: Effect,
        merger: Merger,
        trial: Trial | None,
        triggers: Triggers,
    ) -> str | None:
        """Write the images if the triggers refuse any reversal. Returns any doubt that leaves."""
        if trial and refusal.is_like(trial.refusal):
            self.restore(effect, merger)
            if not triggers.may_hide_later_work:
                return None
        elif trial is None and not triggers.reads:
            self.restore(effect, merger)  # It looks at no other row, so it is no rule about those.
        else:
            with suppress(_Fits), self.savepoint():
                self.restore(own, merger)  # A key that is in use again says more than any trigger.
                raise _Fits
            batch = next(own.batches())
            key = batch.changes[0][0] if affected_count(own.counts) == 1 else None
            raise UndoConflict([conflicts.refused(batch.collection, key, str(refusal))])
        return (
            f"The triggers refuse a reversal ({refusal}), so they could not say whether later work "
            "depends on these rows."
        )

    def _guess_origins(self, effect: Effect) -> Effect:
        """For an action of release 0.1.0, whose capture did not say what triggers wrote."""
        names = [count.collection for count in effect.counts]
        written = {it for name in names for it in self.triggers(name).writes if it != name}
        if written.issuperset(names) or effect.counts[0].inserted < effect.counts[0].total:
            written.discard(names[0])  # The statement's table comes first, unless a log does.
        return PackedEffect.of(
            replace(it, by_trigger=list(range(len(it.changes)))) if it.collection in written else it
            for it in effect.batches()
        )

    def _edited_since(self, batch: Batch) -> Batch:
        now = self.read(batch)
        edited = (
            at
            for at, (_, before, after) in enumerate(batch.changes)
            if before and after and at in now and state_of(batch, after) != now[at]
        )
        return subset(batch, edited)

    def _with_new_columns(self, probed: Batch, cells: Mapping[int, State]) -> Batch:
        """A batch whose reversal writes these cells into rows that have just been put back."""
        batch, wanted, changes = subset(probed, cells), list(cells.values()), []
        for at, now in self.read(batch).items():
            if repr(target := {**now, **wanted[at]}) != repr(now):
                changes.append((batch.changes[at][0], [*target.values()], [*now.values()]))
        layout = {name: it for name, it in batch.layout.items() if name != "rowids"}
        return replace(batch, changes=changes, layout=layout, by_trigger=())


class _Fits(Exception):
    """The rows could be written. Raised to throw that away."""


def _without_kept(batch: Batch, rewrite: Rewrite) -> Batch:
    takes = (rewrite.choices.get((batch.collection, key)) for key, _, _ in batch.changes)
    return subset(batch, (at for at, take in enumerate(takes) if take != "now"))


def _not_among(probed: Effect, locked: set[tuple[str, str]]) -> Iterator[Batch]:
    """Batches whose images after are the rows that triggers found, and that are not locked."""
    for batch in probed.batches():
        found = (it for it in rows_of(batch) if it.by_trigger and batch.changes[it.at][1])
        if places := [it.at for it in found if (batch.collection, it.key) not in locked]:
            yield inverse(subset(batch, places))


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
