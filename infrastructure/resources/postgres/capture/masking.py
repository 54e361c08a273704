"""Compares two dry runs, and says what each value that differs between them is."""

import re
from collections.abc import Sequence
from datetime import timedelta

from .....domain.effect import Cell
from .....domain.moments import moment_of
from ...sql.approval import volatility
from ...sql.approval.clock_pins import pin_clocks
from ...sql.approval.clocks import MINUTE, RunTime, time_of
from ...sql.approval.counters import DOUBLE_DIGITS, SINGLE_DIGITS, counters_in, difference
from ...sql.approval.digest import Mask
from ...sql.approval.touched import touched
from ...sql.approval.volatility import Pairs, Sample, Varying
from ..catalog.model import Catalog
from ..statements.reach import Reach
from .runner import Outcome, StatementRunner

Samples = dict[str, Sample]
_SECOND = timedelta(seconds=1)
_NUMBERS: dict[str, int | None] = {
    **dict.fromkeys(("smallint", "integer", "bigint", "numeric", "money")),
    "real": SINGLE_DIGITS,
    "double precision": DOUBLE_DIGITS,
}
_COUNTER = re.compile(r"nextval\(|GENERATED .* IDENTITY$")
_RANDOM_ID = re.compile(r"\b(gen_random_uuid|uuid_generate_v\w+|uuidv\d)\(")


def makes_up_values(default: str | None) -> bool:
    return bool(default and (_COUNTER.search(default) or _RANDOM_ID.search(default)))


def samples_of(runner: StatementRunner, outcome: Outcome) -> Samples:
    return volatility.sample(touched(outcome.effect, outcome.idle, runner.catalog))


def needs_a_tick(runner: StatementRunner, outcome: Outcome, samples: Samples) -> bool:
    """Whether it wrote a time such as now() + 1 hour to the second, as a quick rerun would too."""
    if not runner.reach.reads_clock:
        return False
    if "to_char" in runner.reach.calls or any(
        "(0)" in it.statement.text for it in runner.script.steps
    ):
        return True
    rounds = not runner.reach.names.isdisjoint(("date_trunc", "epoch"))
    for table, taken in samples.items():
        for name, column in runner.catalog.tables[table].typed.items():
            if rounds or "(0)" in column.type:
                cells = list(taken.written(name))
                moments = [moment_of(cell) for cell in cells if cell is not None]
                whole = moments and all(moment and not moment.microsecond for moment in moments)
                if whole and not _is_the_present(cells, outcome):
                    return True
    return False


def mask_of(
    runner: StatementRunner, one: Outcome, first: Samples, two: Outcome, *, same_data: bool
) -> Mask:
    """Without `same_data`, other writers may have come between the two runs."""
    again = samples_of(runner, two)
    if same_data:
        volatility.require_same_rows(first, again)
    varying = volatility.differences(first, again)
    if not same_data:
        varying = {at: pairs for at, pairs in varying.items() if not _moved(at, first, again)}
    made_up = {
        at
        for at, pairs in varying.items()
        if _is_made_up(at, pairs, varying, runner.catalog, first)
    }
    drawn = {pair for at in made_up for pair in varying[at]}
    mask, apart = Mask(), two.ended - one.began + _SECOND
    for table, taken in first.items():
        for column in taken.columns:
            pairs = varying.get((table, column))
            type_name = runner.catalog.tables[table].typed[column].base_type
            # An audit trigger copies a new key without declaring a foreign key.
            if (table, column) in made_up or (pairs and drawn.issuperset(pairs)):
                fixed = taken.is_partly_fixed(column, pairs or [])
                kind = mask.unpinned if fixed else mask.generated
            elif pairs:
                ticks = runner.reach.reads_clock and volatility.moves_with_clock(pairs, apart)
                kind = mask.clocks if ticks else mask.unpinned
            elif runner.reach.reads_clock and _is_the_present(
                _stamps(taken, column, type_name, runner.reach), one
            ):
                kind = mask.clocks
            else:
                continue
            kind.setdefault(table, []).append(column)
    if runner.reach.runs_code:
        _mask_counters(mask, runner, first)
    if runner.reach.reads_clock:
        _mask_times(mask, runner, one, first, two)
    return mask


def mask_of_one_run(runner: StatementRunner, outcome: Outcome) -> Mask:
    """Only the clocks, which undo needs to know. No later run has to give the same values."""
    mask = Mask()
    for table, taken in samples_of(runner, outcome).items() if runner.reach.reads_clock else ():
        for column in taken.columns:
            type_name = runner.catalog.tables[table].typed[column].base_type
            cells = _stamps(taken, column, type_name, runner.reach)
            if _is_the_present(cells, outcome) or _counts_from_now(cells, outcome):
                mask.clocks.setdefault(table, []).append(column)
    return mask


def _counts_from_now(cells: Sequence[Cell], outcome: Outcome) -> bool:
    """A time such as now() + 1 hour keeps the microseconds of now()."""
    fraction, moments = outcome.began.microsecond, map(moment_of, cells)
    return bool(cells and fraction) and all(it and it.microsecond == fraction for it in moments)


def _moved(at: tuple[str, str], first: Samples, again: Samples) -> bool:
    """Whether someone else changed this column between the runs. A clock varies regardless."""
    one, other = first[at[0]], again[at[0]]
    place = one.columns.index(at[1])
    rows = [(one.updated[key], other.updated[key]) for key in one.updated if key in other.updated]

    def is_no_clock(old: Cell, new: Cell, later_old: Cell, later_new: Cell) -> bool:
        # A large total can pass for a Unix time, but it changes by the same amount in both runs.
        by = difference(old, new, 3)
        counts = by is not None and by == difference(later_old, later_new, 3)
        return old == new or counts or not moment_of(new)

    return any(
        a[0][place] != b[0][place] and is_no_clock(*(image[place] for image in (*a, *b)))
        for a, b in rows
    )


def _is_made_up(
    at: tuple[str, str], pairs: Pairs, varying: Varying, catalog: Catalog, first: Samples
) -> bool:
    column = catalog.tables[at[0]].typed[at[1]]
    if _COUNTER.search(column.default or "") and "int" in column.base_type:
        # Not a key that the statement itself fills with random numbers.
        steps = [int(y) - int(x) for x, y in pairs if x is not None and y is not None]
        return len(steps) == len(pairs) and (min(steps) > 0 or max(steps) < 0)
    if column.base_type.startswith(("timestamp", "date")):
        return False  # A time in a key, as partitioned tables have, is a clock.
    return makes_up_values(column.default) or volatility.is_made_up_key(
        *at, varying, catalog, first
    )


def _stamps(taken: Sample, column: str, kind: str, reach: Reach) -> list[Cell]:
    """A trigger that stamps a row twice in one second, or one day, leaves no change to see."""
    may_be_stamped = "time" in kind or "int" in kind or column in reach.names
    return list(taken.written(column)) or (list(taken.kept(column)) if may_be_stamped else [])


def _is_the_present(cells: Sequence[Cell], outcome: Outcome) -> bool:
    """Whether all these are the run's second, minute, hour or day, in UTC or locally."""
    return bool(cells) and all(map(RunTime(outcome.began, outcome.ended).is_present, cells))


def _mask_counters(mask: Mask, runner: StatementRunner, samples: Samples) -> None:
    reach = runner.reach
    for name, taken in samples.items():
        table = runner.catalog.tables[name]
        numbers = {
            column: _NUMBERS[kind]
            for column in taken.columns
            if (kind := table.typed[column].base_type.partition("(")[0]) in _NUMBERS
            and column not in mask.hidden(name)
        }
        verbs = {verb for verb, root in reach.targets if root == table.relation.root}
        assigned = None
        if "update" in verbs and "delete" not in verbs and "execute" not in reach.own.names:
            own = runner.script.mentions.assigned
            assigned = reach.own.names if reach.names_functions else own
        if found := dict(counters_in(taken, table, numbers, assigned)):
            mask.differences[name] = found


def _mask_times(
    mask: Mask, runner: StatementRunner, one: Outcome, first: Samples, two: Outcome
) -> None:
    """Two quick runs write `current_date + 7` alike, so any whole minute may be a clock's."""
    places = [(table, column) for table, columns in mask.clocks.items() for column in columns]
    for table, taken in first.items():
        for column in taken.columns:
            if column not in mask.hidden(table) and column not in mask.differences.get(table, ()):
                times = filter(None, map(time_of, taken.written(column)))
                places += [(table, column)] if any(it % MINUTE == 0 for it in times) else []
    first_run, second_run = (touched(it.effect, it.idle, runner.catalog) for it in (one, two))
    ran, apart = RunTime(one.began, one.ended), two.began - one.ended >= _SECOND
    pin_clocks(mask, places, (first_run, second_run), ran, a_second_apart=apart)


def mask_connection(mask: Mask, runner: StatementRunner, samples: Samples) -> None:
    """An audit trigger may log the connection's port or process, which both dry runs share."""
    if runner.reach.calls.isdisjoint(("inet_client_port", "pg_backend_pid")):
        return
    sessions = "usename = session_user" if runner.db.is_pooled else "pid = pg_backend_pid()"
    found = runner.db.rows(
        f"SELECT client_port, pid FROM pg_catalog.pg_stat_activity WHERE {sessions}"
    )
    own = {cell for row in found for cell in row}
    for table, taken in samples.items():
        for column in sorted(set(taken.columns) - mask.hidden(table)):
            if (written := set(taken.written(column)) - {None}) and written <= own:
                mask.generated.setdefault(table, []).append(column)
