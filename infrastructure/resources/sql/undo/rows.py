"""Rows, as the items that triage sorts."""

import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from decimal import Decimal, InvalidOperation, localcontext

from .....application.ports.rewrite import Rewritten
from .....domain.effect import Batch, Cell, Change, Effect
from .....domain.merge import Conflict, State, Take, same
from ...common.effects import inverse, subset
from ...common.items import Fate, FateOf, Items, Try
from .links import Links
from .reversal import Reversal
from .transaction import RowTransaction, held_too_long

_NUMERIC = re.compile(r"(small|big)?int(eger|\d)?\b(?!\[)|numeric|decimal|real|double|float", re.I)


class _Read(Exception):
    """Raised to let go of the locks that reading took."""


class Rows(Items):
    def __init__(
        self, db: RowTransaction, effect: Effect, links: Links, is_remainder: bool
    ) -> None:
        self._db, self._links, self._reversal = db, links, Reversal(db, effect, is_remainder)
        self._made_or_deleted = {it.collection for it in effect.counts if it.total > it.updated}
        self._is_first_try = True

    def reverse(self, it: Try) -> Rewritten:
        if not self._is_first_try and self._db.seconds_left < 0:
            raise held_too_long(self._db.config)
        self._is_first_try = False
        return self._reversal.write(it)

    def atomically(self) -> AbstractContextManager[None]:
        return self._db.savepoint()

    def prepare(self, effect: Effect) -> Effect:
        return self._reversal.with_origins(effect)

    def read(self, batch: Batch) -> Mapping[int, State]:
        """For a deleted row, the one that has its key."""
        now: dict[int, State] = {}
        deleted = [at for at, it in enumerate(batch.changes) if not it[2] and batch.layout["key"]]
        with suppress(_Read), self._db.savepoint():
            now |= self._db.read(batch)
            if deleted:
                holders = self._db.read(inverse(subset(batch, deleted)))
                now |= {deleted[at]: row for at, row in holders.items()}
            raise _Read
        return now

    def overwriting(self, batch: Batch, change: Change, now: State | None) -> dict[Take, Change]:
        key, before, after = self._without_dropped(batch, change)
        stored = self._db.schema.tables[batch.collection].stored
        if now is None:
            # A row with no key may only have been edited, and would then be there twice.
            can_be_followed = batch.layout["key"] and set(batch.layout["key"]) <= set(stored)
            if after and not can_be_followed:
                return {}
            return {"before": self._without_dropped(batch, (key, before, None))}
        present = [now.get(column) for column in batch.columns]
        if before is None or after is None:
            return {"before": (key, before, present)}
        changed = [at for at in range(len(before)) if not same(before[at], after[at])]
        overwritten, lessened = [*present], [*present]
        takes: dict[Take, Change] = {"before": (key, overwritten, present)}
        numbers = []
        for at in changed:
            overwritten[at] = before[at]
            if same(present[at], after[at]):
                lessened[at] = before[at]
            elif batch.columns[at] not in batch.layout.get("clocks", ()):
                lessened[at] = self._lessened(batch, at, before[at], after[at], present[at])
                numbers.append(lessened[at] is not None)
        if numbers and all(numbers):
            takes["difference"] = key, lessened, present
        return takes

    def around(self, batch: Batch, change: Change, why: Conflict) -> Change | None:
        key, before, after = self._without_dropped(batch, change)
        if not (before and after and why.now and why.column) or why.obstacle:
            return None
        present, clocks = [why.now.get(it) for it in batch.columns], batch.layout.get("clocks", ())
        if all(
            same(after[at], present[at]) for at, c in enumerate(batch.columns) if c == why.column
        ):
            return None  # It was not edited, and a rule is in the way.
        cells = zip(batch.columns, before, after, present, strict=True)
        target = [old if same(new, it) and c not in clocks else it for c, old, new, it in cells]
        return None if repr(target) == repr(present) else (key, target, present)

    def salvage(self, batch: Batch, change: Change, why: Conflict) -> tuple[Change, Change] | None:
        """The other columns of a row that had a value in one which has since been dropped."""
        key, before, after = change
        rest = self._without_dropped(batch, change)
        is_dropped = (
            why.column is not None
            and why.column not in self._db.schema.tables[batch.collection].stored
        )
        is_replaced = f"{why.column}\0" in batch.columns
        if before is None or repr(rest[1]) == repr([*before]) or not (is_dropped or is_replaced):
            return None
        return (rest, (key, before, rest[1])) if after is None or why.now else None

    def by_products(self, batch: Batch) -> Iterable[int]:
        """A row that a trigger made or deleted along with its parent is an item like any other."""
        table = self._db.schema.tables[batch.collection]
        if any(link.parent in self._made_or_deleted for link in table.foreign_keys):
            return [at for at in batch.by_trigger if batch.changes[at][1] and batch.changes[at][2]]
        return batch.by_trigger

    def followers(self, effect: Effect, fate_of: FateOf) -> Iterable[tuple[Conflict, Fate]]:
        yield from self._links.followers(effect, fate_of)
        if counting := self._reversal.tables_with_counts():
            yield from self._links.waiting_parents(effect, fate_of, counting)

    def with_companions(self, effect: Effect, wanted: set[int]) -> set[int]:
        return self._links.with_companions(effect, wanted)

    def _without_dropped(self, batch: Batch, change: Change) -> Change:
        """As if the action had not changed the columns that are gone."""
        key, before, after = change
        if before is None:
            return change
        stored = self._db.schema.tables[batch.collection].stored
        cells = zip(batch.columns, before, after or [None] * len(before), strict=True)
        return key, [old if column in stored else new for column, old, new in cells], after

    def _lessened(self, batch: Batch, at: int, before: Cell, after: Cell, now: Cell) -> Cell:
        """The present value less the action's change. None unless all three are numbers."""
        table, column = self._db.schema.tables[batch.collection], batch.columns[at]
        kinds = {type(it) for it in (before, after, now)}
        refers = any(column in link.columns for link in table.foreign_keys)
        if (
            refers
            or column in table.key
            or (str in kinds and not _NUMERIC.match(table.column(column).type))
        ):
            return None
        try:
            with localcontext(prec=1_000):
                number = Decimal(str(now)) - Decimal(str(after)) + Decimal(str(before))
        except InvalidOperation:
            return None
        if not number.is_finite():
            return None
        return f"{number:f}" if str in kinds else float(number) if float in kinds else int(number)
