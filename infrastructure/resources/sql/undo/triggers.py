"""What a table's triggers can do, and how they took a reversal straight after the statement."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from .....application.ports.resource import UndoConflict
from .....domain.effect import Cell, Effect
from .....domain.moments import is_fresh, moment_of
from ....journal.packing import PackedEffect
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

_MOST_LEFTOVERS = 8
_CLOCK = re.compile(
    r"(?i)\b(now|today|current_(date|time\w*)|localtime\w*|\w+_timestamp|timeofday|moddatetime)\b"
    r"|\b(date|time|datetime|julianday|unixepoch)\s*\(\s*('subsec\w*')?\s*\)"
    r"|\bstrftime\s*\(\s*'[^']*'\s*\)"
)
_FIELD = re.compile(r"(?i)(?<!')\b(?:new|old)\b(?:\.\W?(\w+))?")


@dataclass(frozen=True)
class Triggers:
    """Going by their text, and erring towards finding too much."""

    definitions: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    """The tables that they write, apart from the row that set them off."""
    inserts: frozenset[str] = frozenset()
    """Those of them that they insert into."""
    reads: bool = False
    updates: bool = False
    """They do more to other rows than to add to a log."""
    compares: bool = False
    """What they write may depend on an order, as a maximum does."""
    raises: bool = False
    escape: str | None = None
    """Why they must not be run just to see what they do."""
    select_rows: bool = False
    """They can take values from other rows. `reads` may also count rows that they only delete."""
    dead_ends: frozenset[str] = frozenset()
    """Those of an effect's tables whose own triggers, if any, write no other row."""

    @classmethod
    def of_all(cls, tables: Iterable["Triggers"]) -> "Triggers":
        every = [it for it in tables if it.definitions]
        return cls(
            frozenset().union(*(it.definitions for it in every)),
            frozenset().union(*(it.writes for it in every)),
            frozenset().union(*(it.inserts for it in every)),
            any(it.reads for it in every),
            any(it.updates for it in every),
            any(it.compares for it in every),
            any(it.raises for it in every),
            next((it.escape for it in every if it.escape), None),
            any(it.select_rows for it in every),
        )

    @property
    def look_beyond_the_row(self) -> bool:
        """Otherwise, a row that nobody has touched since can simply be given its earlier image."""
        return self.reads or self.updates

    @property
    def may_hide_later_work(self) -> bool:
        """Whether a value that they keep can stay the same though later work bears on it."""
        return self.reads or (self.updates and self.compares)

    @cached_property
    def read_the_clock(self) -> bool:
        return any(map(_CLOCK.search, self.definitions))

    def may_stamp(self, table: Table, column: str) -> bool:
        """Whether they can get a time for this column from the clock, and not only from rows."""
        has_default = column in table.stored and table.column(column).default
        return self.read_the_clock or bool(has_default)

    def use_the_order_of(self, column: str) -> bool:
        """Whether what they write in a column may depend on its order, as a maximum does."""
        name = rf"(\w+\.)?\W?{re.escape(column)}\b\W?"
        patterns = rf"\b(greatest|least|max|min)\s*\([^;]*{name}", rf"{name}\s*[<>]|[<>]=?\s*{name}"
        return any(re.search("(?i)" + "|".join(patterns), it) for it in self.definitions)

    def may_choose_other_rows(self, table: str) -> bool:
        """Whether the rows that they write there may depend on the time, or on other rows.

        A function that never names NEW or OLD may be one that the writer calls.
        """
        name = re.escape(table.rpartition(".")[2])
        return any(
            _CLOCK.search(it) or (self.reads and re.search(r"(?i)\b(?<!delete\s)from\b", it))
            for it in self.definitions
            if re.search(rf"(?i)\b{name}\b", it) or not re.search(r"(?i)^create|\b(new|old)\b", it)
        )

    def may_skip_an_insert(self, table: str) -> bool:
        """Whether they look at its rows, or allow for a duplicate. A plain log gets neither."""
        name = _pattern_of(table)
        patterns = (
            rf"\b((?<!delete\s)from|join|table|(merge|replace|ignore)\s+into){name}",
            rf"\b(update|delete\s+from){name}.*\binto{name}",
            rf"\binto{name}([^;]*\bon\s+conflict|.*\bexception\s+when)\b",
        )
        return any(re.search("(?is)" + "|".join(patterns), it) for it in self.definitions)

    def fields_inserted_into(self, table: str) -> set[str] | None:
        """The columns of NEW and OLD that their inserts there use, in lower case. None for any."""
        fields = {field.lower() for field in _FIELD.findall(self._statements("into", table))}
        return fields if fields and "" not in fields else None

    def name_in_writing(self, table: str, column: str) -> bool:
        """Whether a statement that writes the table names this column, of any table."""
        name = rf"(?i)(?<!\w){re.escape(column)}(?!\w)"
        return bool(re.search(name, self._statements("into|update", table)))

    def _statements(self, keywords: str, table: str) -> str:
        pattern = rf"(?i)\b({keywords}){_pattern_of(table)}[^;]*"
        return ";".join(it[0] for text in self.definitions for it in re.finditer(pattern, text))

    def differ_from(self, trial: "Trial | None") -> bool:
        """Whether they are known to have changed since the trial."""
        return trial is not None and trial.fingerprint != self.fingerprint

    @property
    def fingerprint(self) -> str:
        text = "\0".join(sorted(self.definitions))
        return hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""


def _pattern_of(table: str) -> str:
    """Matches its name after a keyword such as INTO."""
    return rf"\s+(only\s+)?(\S+\.)?\W?{re.escape(table.rpartition('.')[2])}(?!\w)"


def compares(definition: str) -> bool:
    """For `Triggers.compares`."""
    return bool(
        re.search(r"(?i)\b(greatest|least|max|min)\b|[<>]", re.sub("<>|->>?|=>", "", definition))
    )


def allows_for_duplicates(definition: str) -> bool:
    """For `Triggers.updates`: what such an insert does depends on the rows that are there."""
    return bool(re.search(r"(?i)\b(on\s+conflict|exception\s+when)\b", definition))


class Refused(Exception):
    """The database would not take a reversal with the triggers on."""

    def is_like(self, earlier: str | None) -> bool:
        """Apart from numbers, such as a key or a time."""
        return earlier is not None and re.sub(r"\d+", "", earlier) == re.sub(r"\d+", "", str(self))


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


def triggers_of(effect: Effect, of_table: Callable[[str], Triggers]) -> Triggers:
    tables = {count.collection: of_table(count.collection) for count in effect.counts}
    dead_ends = frozenset(name for name, it in tables.items() if not it.writes)
    return replace(Triggers.of_all(tables.values()), dead_ends=dead_ends)


def needs_a_trial(triggers: Triggers) -> bool:
    return (triggers.look_beyond_the_row or triggers.raises) and not triggers.escape


def with_cascades_as_own(effect: Effect, triggers: Triggers) -> Effect:
    """Rows that a trigger deleted, and that none would insert again, are in effect a cascade."""
    cascades = {it.collection for it in effect.counts if it.deleted} & triggers.writes
    if not (cascades := cascades - triggers.inserts):
        return effect
    return PackedEffect.of(
        replace(it, by_trigger=[at for at in it.by_trigger if it.changes[at][2] is not None])
        if it.collection in cascades
        else it
        for it in effect.batches()
    )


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
