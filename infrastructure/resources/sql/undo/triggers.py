"""What a table's triggers can do."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from .....domain.effect import Effect
from ....journal.packing import PackedEffect
from ..schema import Table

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
        pattern = rf"(?i)\b({keywords}){_pattern_of(table)}('[^']*'|--.*|[^;])*"
        return ";".join(it[0] for text in self.definitions for it in re.finditer(pattern, text))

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


def triggers_of(effect: Effect, of_table: Callable[[str], Triggers]) -> Triggers:
    tables = {count.collection: of_table(count.collection) for count in effect.counts}
    dead_ends = frozenset(name for name, it in tables.items() if not it.writes)
    return replace(Triggers.of_all(tables.values()), dead_ends=dead_ends)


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
