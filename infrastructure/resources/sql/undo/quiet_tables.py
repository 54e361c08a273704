"""Finds the tables in which a probe met no later work, so that the action's images are right."""

from .....domain.effect import Effect
from ..schema import Table
from .probed_rows import cells_of, residuals, rows_of, triggers_rows
from .stamps import Stamps
from .trial import Trial


def quiet_tables(effect: Effect, back: Effect, trial: Trial, stamps: Stamps) -> set[str]:
    """Those in which the triggers did for `back` just what they did at the trial."""
    ignored, schema = trial.stamps, stamps.schema
    for table in (it.collection for it in back.counts if it.inserted == it.total):
        if trial.is_for_redo:
            # A row that they only add has its times from the action or the clock.
            ignored[table] = trial.clocks.get(table, [])
        elif trial.took_back(table):
            ignored[table] = [*ignored.get(table, ()), *stamps.certain_in(table)]
    return {
        table
        for table, left in residuals(effect, back, schema, ignored).items()
        if left == trial.residuals.get(table)
        and not _has_other_keys(effect, back, schema.tables[table], trial)
    }


def _has_other_keys(effect: Effect, back: Effect, table: Table, trial: Trial) -> bool:
    """`residuals` leaves out the keys that the database makes up."""
    if trial.is_for_redo and table.reuses_keys:  # A log's later entries may have taken the keys.
        ours, theirs = ({row.key for row in triggers_rows(it, table.name)} for it in (effect, back))
        if ours != theirs:
            return True
    is_shrunk = any(it.deleted for it in back.counts if it.collection == table.name)
    if not (is_shrunk and table.makes_up_keys) or table.name in trial.logs:
        return False
    rows = (row for batch in back.batches(table.name) for row in rows_of(batch))
    found = {cells_of(it.before or it.after or {}, table.key) for it in rows}
    written = (after for it in triggers_rows(effect, table.name) if (after := it.after))
    return any(cells_of(it, table.key) not in found for it in written)
