"""Compares tables of triggers' rows by their contents, where no key tells one row from another.

Triggers that delete and insert summary rows give them new keys, or none. An undo that lost track
of such a row would leave two for one group, so what it wrote is checked against the triggers' own
reversal.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from .....domain.effect import Batch, Cell, Effect
from .....domain.merge import Conflict, State
from .....domain.moments import is_fresh
from .. import conflicts
from ..schema import Schema, Table
from .probed_rows import Row, triggers_rows


def restored_but_for(effect: Effect, back: Effect, schema: Schema[Table]) -> dict[str, list[str]]:
    """For `Trial.restored_but_for`. `back` reversed the effect straight away."""
    found = {}
    for table in (schema.tables[it.collection] for it in effect.counts):
        if table.key and not table.makes_up_keys:
            continue
        ours, theirs = (list(triggers_rows(it, table.name)) for it in (effect, back))
        met = {repr(it.before) for it in theirs}
        if not ours or any(it.before is None and repr(it.after) not in met for it in ours):
            continue  # It stayed, as a log's entry does.
        old = [before for it in (*ours, *theirs) if (before := it.before)]
        new = [after for it in (*ours, *theirs) if (after := it.after)]
        if len(old) == len(new):
            found[table.name] = [
                column
                for column in old[0]
                if column in table.key or _values(old, column) != _values(new, column)
            ]
    return found


def disagreement(
    written: Iterable[Batch],
    back: Effect,
    but_for: Mapping[str, Sequence[str]],
    may_stamp: Callable[[str, str], bool],
) -> Conflict | None:
    """Whether undo left other rows in one of these tables than the triggers' reversal would."""
    ours = [it for it in written if it.collection in but_for]
    for table, ignored in but_for.items():
        signed = [(1, it) for it in ours if it.collection == table]
        signed += [(-1, it) for it in back.batches(table)]
        rows = [(sign, Row(batch, at, True)) for sign, batch in signed for at in batch.by_trigger]
        if all(row.before and row.after for _, row in rows):
            continue
        # The action's images lack any column that was added since.
        columns = set.intersection(*({*batch.columns} for _, batch in signed)) - {*ignored}
        made = [after for sign, row in rows if sign < 0 and (after := row.after)]
        columns -= {
            c for c in columns if may_stamp(table, c) and all(is_fresh(it[c]) for it in made)
        }
        left = Counter[str]()
        for sign, row in rows:
            for side, state in ((-sign, row.before), (sign, row.after)):
                if state is not None:
                    left[repr([_roughly(state[it]) for it in columns])] += side
        if any(left.values()):
            return conflicts.uncertain(table, None, None)
    return None


def _values(states: Sequence[State], column: str) -> Counter[str]:
    return Counter(repr(it[column]) for it in states)


def _roughly(cell: Cell) -> Cell:
    """Without the rounding that adding and subtracting a float leaves."""
    if isinstance(cell, float) or (isinstance(cell, str) and "." in cell):
        with suppress(ValueError):
            return f"{round(float(cell), 6) + 0.0:.9g}"
    return cell
