"""Works out which of a statement's values an approval cannot pin, by running it again."""

from contextlib import suppress
from datetime import datetime, timedelta

from ....application.ports.resource import NotPreviewable
from ....domain.errors import InvalidOperation, TooLarge
from ....domain.moments import moment_of
from ..sql.approval import volatility
from ..sql.approval.digest import Mask
from ..sql.approval.touched import touched
from .runner import Outcome, StatementRunner

_TICK = timedelta(seconds=1, milliseconds=1)
_NEXT_DAY = timedelta(days=1, hours=1, minutes=1)


class Masking:
    def __init__(self, runner: StatementRunner) -> None:
        self._runner = runner

    def mask(self, first: Outcome, now: datetime) -> Mask:
        """Compare the first dry run with another at the same moment, and one a tick later."""
        mask = Mask()
        random = (
            self._runner.catalog.mentions_random or "random" in self._runner.statement.text.lower()
        )
        if not (random or first.read_clock or first.next_keys):
            return mask
        samples = self._sample(first)
        if random:
            self._mask_random(mask, samples, self._sample(self._runner.dry_run(now)))
        if first.read_clock:
            self._mask_clocks(mask, samples, now)
        self._mask_next_keys(mask, samples, first.next_keys)
        return mask

    def _sample(self, outcome: Outcome) -> dict[str, volatility.Sample]:
        return volatility.sample(touched(outcome.effect, outcome.idle, self._runner.catalog))

    def _mask_random(
        self, mask: Mask, first: dict[str, volatility.Sample], again: dict[str, volatility.Sample]
    ) -> None:
        volatility.require_same_rows(first, again)
        varying = volatility.differences(first, again)
        for table, column in sorted(varying):
            made_up = volatility.is_made_up_key(table, column, varying, self._runner.catalog)
            made_up = made_up and not first[table].is_partly_fixed(column, varying[table, column])
            (mask.generated if made_up else mask.unpinned).setdefault(table, []).append(column)

    def _mask_clocks(self, mask: Mask, first: dict[str, volatility.Sample], now: datetime) -> None:
        for (table, column), pairs in self._varying(mask, first, now + _TICK):
            is_clock = volatility.moves_with_clock(pairs, _NEXT_DAY)
            (mask.clocks if is_clock else mask.unpinned).setdefault(table, []).append(column)
        # A date, or a time to the minute, shows that it reads the clock only on another day.
        unmasked_times = (
            moment_of(next(taken.written(column), None))
            for table, taken in first.items()
            for column in set(taken.columns) - mask.hidden(table)
        )
        if any(unmasked_times):
            for (table, column), pairs in self._varying(mask, first, now + _NEXT_DAY):
                if volatility.moves_with_clock(pairs, 2 * _NEXT_DAY):
                    mask.clocks.setdefault(table, []).append(column)

    def _varying(
        self, mask: Mask, first: dict[str, volatility.Sample], later: datetime
    ) -> list[tuple[tuple[str, str], volatility.Pairs]]:
        """The columns not yet masked that a run at this later moment writes differently."""
        with suppress(InvalidOperation, NotPreviewable, TooLarge):
            found = volatility.differences(first, self._sample(self._runner.dry_run(later)))
            return [(it, found[it]) for it in sorted(found) if it[1] not in mask.hidden(it[0])]
        return []

    def _mask_next_keys(
        self, mask: Mask, samples: dict[str, volatility.Sample], next_keys: dict[str, range]
    ) -> None:
        def all_drawn(table: str, column: str, source: str) -> bool:
            cells = list(samples[table].written(column))
            return bool(cells) and all(type(c) is int and c in next_keys[source] for c in cells)

        tables = self._runner.catalog.tables
        written_directly = {
            table for _, table, via in self._runner.statement.reach.writes if via is None
        }
        sources = [t for t in next_keys if t in samples and all_drawn(t, tables[t].key[0], t)]
        for table, taken in samples.items():
            declared = {key.columns: key.parent for key in tables[table].foreign_keys}
            for column in taken.columns:
                if table in sources and (column,) == tables[table].key:
                    source: str | None = table
                elif (column,) in declared:
                    source = declared[column,]
                elif table in written_directly:
                    source = None
                else:  # An audit trigger copies the new key without declaring a foreign key.
                    others = (s for s in sources if s != table and all_drawn(table, column, s))
                    source = next(others, None)
                if source in sources:
                    mask.counted.setdefault(table, {})[column] = source
