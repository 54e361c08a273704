"""Works out which of a statement's values an approval cannot pin, by running it again."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property

from ....application.ports.resource import NotPreviewable
from ....domain.effect import Batch
from ....domain.errors import InvalidOperation, TooLarge
from ..sql.approval import volatility
from ..sql.approval.clock_pins import pin_clocks
from ..sql.approval.clocks import RunTime, time_of
from ..sql.approval.counters import DOUBLE_DIGITS, counters_in
from ..sql.approval.digest import Mask
from ..sql.approval.touched import touched
from .runner import Outcome, StatementRunner

Samples = dict[str, volatility.Sample]
_TICK = timedelta(seconds=1, milliseconds=1)
_NEXT_DAY = timedelta(days=1, hours=1, minutes=1)


class Masking:
    def __init__(self, runner: StatementRunner) -> None:
        self._runner = runner

    def mask(self, first: Outcome, now: datetime) -> Mask:
        """Compare the first dry run with another at the same moment, and one a tick later."""
        mask = Mask()
        if self.is_empty(first):
            return mask
        samples = self._sample(first)
        if self._may_be_random:
            self._mask_random(mask, samples, self._sample(self._runner.dry_run(now)))
        if first.read_clock:
            self._mask_clocks(mask, first, samples)
        if self._may_count:
            self._mask_counters(mask, samples)
        self._mask_next_keys(mask, samples, first.next_keys)
        return mask

    def is_empty(self, outcome: Outcome) -> bool:
        """Whether nothing that it writes could differ from one run to the next."""
        return not (
            self._may_be_random or outcome.read_clock or outcome.next_keys or self._may_count
        )

    def of_one_run(self, outcome: Outcome) -> Mask | None:
        """Only the clocks, which undo needs to know. None if one run cannot show them."""
        mask, ran = Mask(), RunTime(outcome.at.astimezone(), outcome.at)
        if self._may_be_random:
            return None
        for table, taken in self._sample(outcome).items() if outcome.read_clock else ():
            for column in taken.columns:
                written = list(taken.written(column))
                cells = written or list(taken.kept(column))
                if cells and all(map(ran.is_present, cells)):
                    mask.clocks.setdefault(table, []).append(column)
                elif any(map(time_of, written)):
                    return None
        return mask

    @property
    def _may_count(self) -> bool:
        return any(via and verb != "DELETE" for verb, _, via in self._runner.script.reach.writes)

    @cached_property
    def _may_be_random(self) -> bool:
        if self._runner.config.hints.extends_sqlite:  # Its functions may be random too.
            return True
        texts = (vetted.text.lower() for _, vetted in self._runner.script.steps)
        return self._runner.catalog.mentions_random or any("random" in text for text in texts)

    def _sample(self, outcome: Outcome) -> Samples:
        return volatility.sample(self._touched(outcome))

    def _touched(self, outcome: Outcome) -> Iterable[Batch]:
        return touched(outcome.effect, outcome.idle, self._runner.catalog)

    def _mask_random(self, mask: Mask, first: Samples, again: Samples) -> None:
        volatility.require_same_rows(first, again)
        varying = volatility.differences(first, again)
        for table, column in sorted(varying):
            made_up = volatility.is_made_up_key(table, column, varying, self._runner.catalog, first)
            made_up = made_up and not first[table].is_partly_fixed(column, varying[table, column])
            (mask.generated if made_up else mask.unpinned).setdefault(table, []).append(column)

    def _mask_clocks(self, mask: Mask, first: Outcome, samples: Samples) -> None:
        ran = RunTime(first.at.astimezone(), first.at)
        self._compare(mask, first, samples, ran, _TICK)
        # A date, or a time to the minute, shows that it reads the clock only on another day.
        if any(
            any(map(time_of, taken.written(column))) or any(map(ran.is_present, taken.kept(column)))
            for table, taken in samples.items()
            for column in set(taken.columns) - mask.hidden(table)
        ):
            self._compare(mask, first, samples, ran, _NEXT_DAY)

    def _compare(
        self, mask: Mask, first: Outcome, samples: Samples, ran: RunTime, later: timedelta
    ) -> None:
        """Mask the further columns that a run so much later writes differently."""
        try:
            second = self._runner.dry_run(first.at + later)
        except (InvalidOperation, NotPreviewable, TooLarge):
            return
        found, clocks = volatility.differences(samples, self._sample(second)), []
        for table, column in sorted(found):
            if column in mask.hidden(table):
                continue
            if volatility.moves_with_clock(found[table, column], later + _NEXT_DAY):
                mask.clocks.setdefault(table, []).append(column)
                clocks.append((table, column))
            elif later == _TICK:
                mask.unpinned.setdefault(table, []).append(column)
        runs = self._touched(first), self._touched(second)
        pin_clocks(mask, clocks, runs, ran, a_second_apart=True)

    def _mask_counters(self, mask: Mask, samples: Samples) -> None:
        for table, taken in samples.items():
            numbers: dict[str, int | None] = {}
            for column in taken.columns:
                kinds = set(map(type, taken.written(column))) - {type(None)}
                if column not in mask.hidden(table) and kinds <= {int, float}:
                    numbers[column] = DOUBLE_DIGITS if float in kinds else None
            assigned = {c for name, c in self._runner.script.reach.assigned if name == table}
            shape = self._runner.catalog.tables[table]
            if found := dict(counters_in(taken, shape, numbers, assigned or None)):
                mask.differences[table] = found

    def _mask_next_keys(self, mask: Mask, samples: Samples, next_keys: dict[str, range]) -> None:
        def all_drawn(table: str, column: str, source: str) -> bool:
            cells = list(samples[table].written(column))
            return bool(cells) and all(type(c) is int and c in next_keys[source] for c in cells)

        tables = self._runner.catalog.tables
        written_directly = {
            table for _, table, via in self._runner.script.reach.writes if via is None
        }
        passes_keys_on = self._runner.script.passes_keys_on
        sources = [t for t in next_keys if t in samples and all_drawn(t, tables[t].key[0], t)]
        for table, taken in samples.items():
            declared = {key.columns: key.parent for key in tables[table].foreign_keys}
            for column in taken.columns:
                if table in sources and (column,) == tables[table].key:
                    source: str | None = table
                elif (column,) in declared:
                    source = declared[column,]
                elif table in written_directly and not passes_keys_on:
                    source = None
                else:  # An audit trigger copies the new key without declaring a foreign key.
                    others = (s for s in sources if s != table and all_drawn(table, column, s))
                    source = next(others, None)
                if source in sources:
                    mask.counted.setdefault(table, {})[column] = source
