"""Finds what triggers keep that may be wrong because the action's own rows are not as it left them.

Someone has edited those rows since, or only some are undone. Each function gives the reason why
the undo is not verified, or None.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse

from .....domain.effect import Cell, Effect
from .....domain.merge import same
from .....domain.moments import may_be_a_stamp, moment_of
from ..schema import Schema, Table
from .probed_rows import (
    ProbedRows,
    Row,
    all_rows,
    cells_of,
    identifying_columns,
    rows_of,
    triggers_rows,
)
from .trial import Trial
from .triggers import Triggers

_VERSION = re.compile(r"version|^rev(ision)?$", re.IGNORECASE)
_NOT_TAKEN_BACK = (
    "The triggers do not take back {}. It is as it was before, though the action's rows are not "
    "all as they were then."
)


def misread_columns(row: Row, trial: Trial) -> Iterator[str]:
    """Those that the action changed, that are no clocks, and that the triggers do not take back."""
    table, before, after = row.batch.collection, row.before or {}, row.after or {}
    misread = set(trial.misread.get(table, ())) - set(trial.clocks.get(table, ()))
    for column in sorted(misread & before.keys() & after.keys()):
        if not (same(before[column], after[column]) or may_be_a_stamp(after[column])):
            yield column


def one_way_value(
    undone: Iterable[Effect], edited: Collection[tuple[str, str]], triggers: Triggers, trial: Trial
) -> str | None:
    """Such a value gets its image, which was worked out from the rows as they were then."""
    uneven = {table for table, left in trial.residuals.items() if left and table not in trial.logs}
    tables = sorted({*uneven, *trial.misread})
    for batch in (it for effect in undone for table in tables for it in effect.batches(table)):
        table = batch.collection
        for row in rows_of(batch):
            if row.by_trigger and row.after is None and table in uneven:
                return _NOT_TAKEN_BACK.format(f"the deletion of a row of {table}")
            if table in triggers.writes or (table, row.key) in edited:
                columns = filterfalse(_VERSION.search, misread_columns(row, trial))
                if column := next(columns, None):
                    return _NOT_TAKEN_BACK.format(f"'{column}' of {table}")
    return None


def counted_elsewhere(
    whole: Effect, back: Effect, schema: Schema[Table], triggers: Triggers, trial: Trial
) -> str | None:
    """The reversal is counted in other rows than the action was, as under another day.

    That is right if an edit moved one of the action's rows there, as to another customer.
    """
    if trial.is_for_redo:  # It runs the triggers forwards.
        return None
    counts = (it for effect in (whole, back) for it in effect.counts)
    replaced = (schema.tables[it.collection] for it in counts if it.inserted and it.deleted)
    rebuilt = {table.name for table in replaced if table.makes_up_keys or not table.key}
    kept = trial.residuals.keys() - rebuilt - set(trial.logs)
    tables = [it for it in kept if triggers.may_choose_other_rows(it)]
    identifying = identifying_columns(whole, back) if tables else {}
    edits: dict[Cell, set[Cell]] = {}
    for table in sorted(tables):
        ours = {
            cells_of(state, identifying[table]): state
            for row in triggers_rows(whole, table)
            if (state := row.after or row.before)
        }
        theirs = {
            cells_of(state, identifying[table]): (state, row.before != row.after)
            for row in triggers_rows(back, table)
            if (state := row.before or row.after)
        }
        others = [
            it for name, (it, is_changed) in theirs.items() if is_changed and name not in ours
        ]
        passed_over = {cell for name in ours.keys() - theirs.keys() for cell in ours[name].items()}
        if not (others and passed_over):
            continue
        edits = edits or _edits(whole, ProbedRows(back, identifying))
        for state in others:
            moved = {
                column
                for column, cell in state.items()
                if any((column, old) in passed_over for old in edits.get(cell, ()))
            }
            group = () if schema.tables[table].makes_up_keys else schema.tables[table].key
            if not moved or any(c not in moved and (c, state[c]) not in passed_over for c in group):
                return (
                    f"The triggers counted the action in some rows of {table}, and its reversal in "
                    "others, so it is not certain that each has the value that it should."
                )
    return None


def _edits(effect: Effect, back: ProbedRows) -> dict[Cell, set[Cell]]:
    """For each value that an edit has put in the action's own rows, those that it replaced.

    A time also stands for its day and its month.
    """
    edits: dict[Cell, set[Cell]] = {}
    for row in all_rows(effect):
        after = None if row.by_trigger else row.after or row.before
        if after and (seen := back.find(row.batch.collection, after)) and (now := seen.before):
            for column in (it for it in after.keys() & now.keys() if not same(after[it], now[it])):
                new, old = now[column], after[column]
                edits.setdefault(new, set()).add(old)
                if isinstance(new, str) and isinstance(old, str) and moment_of(new):
                    for end in map(len, ("YYYY-MM", "YYYY-MM-DD")):
                        edits.setdefault(new[:end], set()).add(old[:end])
    return edits
