"""Finds what triggers keep that may be wrong because the action's own rows are not as it left them.

Someone has edited those rows since, or only some are undone. Each function gives the reason why
the undo is not verified, or None.
"""

from collections.abc import Iterable

from .....domain.effect import Cell, Effect
from .....domain.merge import State, same
from .....domain.moments import may_be_a_stamp
from ..schema import Schema, Table
from .probed_rows import ProbedRows, Row, identifying_columns, rows_of, triggers_rows
from .triggers import Trial, Triggers


def misread_column(row: Row, trial: Trial) -> str | None:
    """One that the action changed, that is no clock, and that the triggers do not take back."""
    table, before, after = row.batch.collection, row.before or {}, row.after or {}
    misread = set(trial.misread.get(table, ())) - set(trial.clocks.get(table, ()))
    changed = (
        c for c in sorted(misread & before.keys() & after.keys()) if not same(before[c], after[c])
    )
    return next((column for column in changed if not may_be_a_stamp(after[column])), None)


def one_way_value(undone: Iterable[Effect], triggers: Triggers, trial: Trial) -> str | None:
    """Such a value gets its image, which was worked out from the rows as they were then."""
    tables = triggers.writes & trial.misread.keys()
    for batch in (it for effect in undone for table in tables for it in effect.batches(table)):
        for row in rows_of(batch):
            if column := misread_column(row, trial):
                return (
                    f"The triggers do not take back '{column}' of {batch.collection}. It has its "
                    "earlier value, though the action's rows are not all as they were then."
                )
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
    for table in sorted(tables):
        ours = {
            _name(state, identifying[table]): state
            for row in triggers_rows(whole, table)
            if (state := row.after or row.before)
        }
        theirs = {
            _name(state, identifying[table]): (state, row.before != row.after)
            for row in triggers_rows(back, table)
            if (state := row.before or row.after)
        }
        others = [
            it for name, (it, is_changed) in theirs.items() if is_changed and name not in ours
        ]
        passed_over = {cell for name in ours.keys() - theirs.keys() for cell in ours[name].items()}
        if not (others and passed_over):
            continue
        edits = _edits(whole, ProbedRows(back, identifying))
        for state in others:
            moves = ((c, old) for c, cell in state.items() for old in edits.get(cell, ()))
            if passed_over.isdisjoint(moves):
                return (
                    f"The triggers counted the action in some rows of {table}, and its reversal in "
                    "others, so it is not certain that each has the value that it should."
                )
    return None


def queued_again(effect: Effect, back: Effect, schema: Schema[Table]) -> str | None:
    """For an outbox whose entries only name a row, and which gives out its keys again.

    The action's entry may have been consumed, so that the one in its place is a later edit's.
    """
    for table in (schema.tables[it.collection] for it in back.counts if it.inserted == it.total):
        if table.key and not table.reuses_keys:
            continue
        ours, theirs = (_added(it, table.name) for it in (effect, back))
        contents = [column for column in table.stored if column not in table.key]
        if {_name(it, contents) for it in ours}.isdisjoint(_name(it, contents) for it in theirs):
            continue
        keys = [[int(str(it[c])) for it in side for c in table.key] for side in (ours, theirs)]
        if not table.key or min(keys[1]) <= max(keys[0]) + 1:  # No entry came after the action's.
            return (
                f"An entry was removed from {table.name}. A later edit would have added one that "
                "looks the same, so it may have been that edit's."
            )
    return None


def _added(effect: Effect, table: str) -> list[State]:
    return [after for it in triggers_rows(effect, table) if not it.before and (after := it.after)]


def _name(state: State, columns: Iterable[str]) -> tuple[Cell, ...]:
    return tuple(map(state.get, columns))


def _edits(effect: Effect, back: ProbedRows) -> dict[Cell, set[Cell]]:
    """For each value that an edit has put in the action's own rows, those that it replaced."""
    edits: dict[Cell, set[Cell]] = {}
    for row in (row for batch in effect.batches() for row in rows_of(batch)):
        after = None if row.by_trigger else row.after or row.before
        if after and (seen := back.find(row.batch.collection, after)) and (now := seen.before):
            for column in (it for it in after.keys() & now.keys() if not same(after[it], now[it])):
                edits.setdefault(now[column], set()).add(after[column])
    return edits
