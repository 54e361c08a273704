"""Tries a reversal straight after the statement, and records how the triggers took it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field

from .....application.ports.resource import UndoConflict
from .....domain.effect import Cell, Effect
from .....domain.moments import is_fresh, moment_of
from ...common.effects import own_changes
from ..schema import Schema, Table
from .merging import is_named_like_a_stamp
from .probed_rows import (
    ProbedRows,
    alike,
    all_rows,
    identifying_columns,
    residuals,
    triggers_rows,
)
from .row_sets import restored_but_for
from .triggers import Refused, Triggers, with_cascades_as_own

_MOST_LEFTOVERS = 8

Probe = Callable[[Effect], Effect]
"""Reverses an effect with the triggers on, and gives all that was written. Raises `Refused`."""


class Trial(BaseModel):
    """How the triggers took the statement's reversal when nothing else had happened yet.

    Whatever they got wrong then, they cannot be asked about later. A preview's pins hold it, and
    then each batch's layout.
    """

    fingerprint: str = ""
    refusal: str | None = None
    misread: dict[str, list[str]] = Field(default_factory=dict)
    """By table, the columns that did not get their earlier values back."""
    refilled: dict[str, list[str]] = Field(default_factory=dict)
    """The same for rows that the statement deleted. Such a row comes back with its count, which
    the triggers then add its children to, so it says nothing of that column in other rows."""
    logs: list[str] = Field(default_factory=list)
    """The tables in which the reversal inserted or deleted rows that the statement had not."""
    drops: list[str] = Field(default_factory=list)
    """The tables in which the reversal deleted a row that was there before the statement."""
    leftovers: dict[str, dict[str, list[str]]] = Field(default_factory=dict)
    """What stayed in a row that the triggers had made, such as a count of 0. By `repr`."""
    restored_but_for: dict[str, list[str]] = Field(default_factory=dict)
    """The tables with a made-up key, or none, that got back as many rows as they had. With each,
    the columns that got new values, as a time or a token does when a row is rebuilt."""
    columns: dict[str, list[str]] = Field(default_factory=dict)
    """Those of the tables in which triggers replaced rows, as in a history or an index."""

    residuals: dict[str, int] = Field(default_factory=dict)
    """See `residuals`. A probe that leaves the same has met no later work in that table."""
    clocks: dict[str, list[str]] = Field(default_factory=dict)
    """The columns that were given the present time, unless they have it from other rows."""
    taken_back: dict[str, list[str]] = Field(default_factory=dict)
    """Those clocks that came back. They may be coarse stamps, or come from rows of today."""
    is_for_redo: bool = False

    @property
    def stamps(self) -> dict[str, list[str]]:
        """The clocks whose values say nothing of later work."""
        return {
            table: [it for it in columns if it not in self.taken_back.get(table, ())]
            for table, columns in self.clocks.items()
        }

    def took_back(self, table: str) -> bool:
        """Whether the reversal took back all that the triggers had written there."""
        return self.residuals.get(table) == 0

    def misread_anywhere(self, table: str) -> set[str]:
        return {*self.misread.get(table, ()), *self.refilled.get(table, ())}

    def suggests_a_stamp(self, table: str, column: str) -> bool:
        """A coarse stamp may have come back by chance, and then only its name tells."""
        renewed = *self.stamps.get(table, ()), *self.restored_but_for.get(table, ())
        return column in {*renewed, *self.misread_anywhere(table)} or is_named_like_a_stamp(column)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    @classmethod
    def of(cls, effect: Effect) -> "Trial | None":
        """None for an action of release 0.1.0, whose layout has no identity, and no trial."""
        layout = next(effect.batches()).layout
        is_old = layout.keys().isdisjoint(("identity", "lineage", "triggers"))
        recorded = None if is_old else layout.get("triggers", {})
        trial = None if recorded is None else cls.model_validate(recorded)
        if trial is None or not layout.get("inverted"):
            return trial
        # Reversing an undo runs the triggers forwards, so whatever they write then is right.
        written = {*trial.residuals, *(it.collection for it in effect.batches() if it.by_trigger)}
        return cls(
            fingerprint=trial.fingerprint,
            misread=trial.misread,
            refilled=trial.refilled,
            drops=trial.drops,
            columns=trial.columns,
            restored_but_for=trial.restored_but_for,
            clocks=trial.clocks,
            taken_back=trial.taken_back,
            residuals=dict.fromkeys(written, 0),
            is_for_redo=True,
        )


def layout_from(pins: Mapping[str, Any]) -> dict[str, Any]:
    """The trial, for a layout. With no triggers, the effect stays the same as the preview's."""
    trial = pins.get("triggers")
    return {} if trial == {} else {"triggers": trial}


def have_changed(triggers: Triggers, since: Trial | None) -> bool:
    """As far as is known."""
    return since is not None and since.fingerprint != triggers.fingerprint


def needs_a_trial(triggers: Triggers) -> bool:
    return (triggers.look_beyond_the_row or triggers.raises) and not triggers.escape


def reverse(own: Effect, probe: Probe) -> Effect:
    """As `probe`. A trigger that silently skips a row has refused it too."""
    written = probe(own)
    counts = {count.collection: count for count in written.counts}
    for wanted in own.counts:
        done = counts.get(wanted.collection)
        inserted, deleted = (done.inserted, done.deleted) if done else (0, 0)
        if inserted - deleted != wanted.deleted - wanted.inserted and (
            inserted < wanted.deleted or deleted < wanted.inserted
        ):
            raise Refused(f"a trigger of {wanted.collection} skips the row")
    return written


def _replaces_rows(effect: Effect, table: str) -> bool:
    """Whether triggers did more there than only to add rows, or only to update them."""
    kinds = {(bool(it.before), bool(it.after)) for it in triggers_rows(effect, table)}
    return len(kinds) > 1 or kinds == {(True, False)}


def _sort_clocks(
    columns: Iterable[str], table: Table, effects: Sequence[Effect], triggers: Triggers
) -> tuple[list[str], list[str]]:
    """For `Trial.clocks` and `Trial.taken_back`.

    A time that the reversal takes back may come from rows, as the latest order's day does.
    """
    clocks, taken_back = [], []
    for column in columns:
        olds, news = Counter[Cell](), Counter[Cell]()
        for row in (row for it in effects for row in triggers_rows(it, table.name)):
            old, new = ((it or {}).get(column) for it in (row.before, row.after))
            if old != new:
                olds[old] += 1
                news[new] += 1
        is_renewed = any(map(moment_of, news - olds))
        are_fresh = all(is_fresh(it) for it in news if it is not None)
        if is_renewed or not news or (are_fresh and triggers.may_stamp(table, column)):
            clocks.append(column)
            taken_back += [] if is_renewed else [column]
    return clocks, taken_back


def try_reversal(
    effect: Effect,
    schema: Schema[Table],
    clocks: Mapping[str, list[str]],
    triggers: Triggers,
    probe: Probe,
) -> Trial:
    """Call it straight after the statement that had this effect, in a dry run."""
    trial = Trial(fingerprint=triggers.fingerprint, clocks=dict(clocks))
    effect = with_cascades_as_own(effect, triggers)
    try:
        written = reverse(own_changes(effect), probe)
    except (Refused, UndoConflict) as refusal:
        trial.refusal = str(refusal)
        return trial
    replaced = (it.collection for it in effect.counts if _replaces_rows(effect, it.collection))
    trial.columns = {it: list(schema.tables[it].stored) for it in replaced}
    trial.restored_but_for = restored_but_for(effect, written, schema)
    for table, columns in clocks.items():
        trial.clocks[table], taken_back = _sort_clocks(
            columns, schema.tables[table], (effect, written), triggers
        )
        if taken_back:
            trial.taken_back[table] = taken_back
    trial.residuals = residuals(effect, written, schema, trial.stamps)
    probed = ProbedRows(written, identifying_columns(effect, written))
    misread, refilled, drops = set[tuple[str, str]](), set[tuple[str, str]](), set[str]()
    for row in all_rows(effect):
        table, before, after = row.batch.collection, row.before, row.after
        seen = probed.take(table, after or before or {})
        left = seen.after if seen else after
        if before is None and left is not None and after is not None:
            if trial.took_back(table):
                continue
            for column in (c for c in left if not alike(left[c], after[c])):
                values = trial.leftovers.setdefault(table, {}).setdefault(column, [])
                if repr(left[column]) not in values and len(values) < _MOST_LEFTOVERS:
                    values.append(repr(left[column]))
        elif before is not None and left is not None:
            found = refilled if after is None and not row.by_trigger else misread
            found.update((table, c) for c in before if not alike(before[c], left[c]))
        elif before is not None and after is not None and row.by_trigger:
            drops.add(table)
    for row in probed.left():
        table, before, after = row.batch.collection, row.before, row.after
        if before is not None and after is not None:
            misread |= {(table, c) for c in before if not alike(before[c], after[c])}
        elif not trial.took_back(table) and table not in trial.logs:
            trial.logs.append(table)
    for table, column in sorted(misread):
        trial.misread.setdefault(table, []).append(column)
        # All the values came back, so they are in new rows that were given each other's keys.
        is_shuffled = trial.took_back(table) and column not in clocks.get(table, ())
        if is_shuffled and schema.tables[table].reuses_keys:
            drops.add(table)
    trial.drops = sorted(drops)
    for table, column in sorted(refilled):
        trial.refilled.setdefault(table, []).append(column)
    return trial
