"""Compares a table's rows before and after it was reshaped.

Both images of a change have the old columns, and then the new ones. How rows are paired decides
only what is called a loss: whatever differs is kept either way.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any

import apsw

from .....application.ports.resource import NotPreviewable
from .....domain.effect import HOLDS, Batch, Cell, Change, Image
from .....domain.merge import same
from ....journal.packing import chunked
from ....journal.spool import Backlog
from ...common.item_store import ItemStore
from ...sql.approval.digest import hash_sum
from ...sql.dialect import ascii_lower
from ...sql.schema import quote
from ..catalog import SqliteTable

Row = Sequence[Cell]
"""A rowid, or None, and then the stored columns."""
_LOST, _LOST_A_VALUE, _GAINED, _NEW = range(4)


def rows_in(db: apsw.Connection, table: SqliteTable) -> Iterable[Row]:
    return db.execute(f"{table.select} NOT INDEXED")


def set_aside(db: apsw.Connection, table: SqliteTable) -> Backlog[Row]:
    rows = Backlog[Row]()
    for row in rows_in(db, table):
        rows.append(row)
    return rows


def meaning(cell: Cell) -> Cell:
    """Equal for 7, 7.0 and '7', which a column's type turns into each other without loss."""
    if isinstance(cell, str) and cell[:1] in "-0123456789":
        for kind in (int, float):
            with suppress(ValueError):
                if str(number := kind(cell)) == cell:
                    return meaning(number)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def checksum(cells: Iterable[Cell], *, without: Iterable[Cell] = ()) -> str:
    """Of the values that are not NULL, in any order and however they are spelt."""
    whole, part = (hash_sum(meaning(c) for c in it if c is not None) for it in (cells, without))
    return f"{whole - part:x}"


class Lookup:
    """More values than should sit in memory, several of which may share a key."""

    def __init__(self) -> None:
        self._store, self._put, self._taken = ItemStore(), Counter[int](), Counter[int]()

    def put(self, key: str, value: Any) -> None:
        if (key, "0") in self._store:
            self._put[hash(key)] += 1
        self._store.put((key, str(self._put[hash(key)])), value)

    def peek(self, key: str) -> Any:
        return self._store.get((key, str(self._taken[hash(key)])))

    def take(self, key: str) -> Any:
        if (found := self.peek(key)) is not None:
            self._taken[hash(key)] += 1
        return found


@dataclass
class Comparison:
    db: apsw.Connection
    old: SqliteTable | None
    new: SqliteTable | None
    most: int
    """Of the changes that undo can keep."""
    search_index: str | None = None
    """One that needs each row to keep its rowid."""
    _kinds: list[Backlog[tuple[Change, Any]]] = field(
        default_factory=lambda: [Backlog() for _ in range(4)]
    )
    """The changes and their rowids, for each of the four kinds."""
    _converted: set[str] = field(default_factory=set)

    @cached_property
    def given(self) -> dict[str, Cell]:
        """The new columns in which every row has one and the same value, other than NULL."""
        found: dict[str, Cell] = {}
        for name in self._columns[len(self._old) :] if self.old and self.new else ():
            column, table = quote(name), self.new and self.new.sql_name
            values = (
                f"SELECT DISTINCT {column} COLLATE BINARY, typeof({column}) FROM {table} LIMIT 2"
            )
            rows = self.db.execute(values).fetchall()
            if len(rows) == 1 and rows[0][0] is not None:
                found[ascii_lower(name)] = rows[0][0]
        return found

    def batches(self, before: Iterable[Row], place: int) -> Iterator[Batch]:
        """The rows that it lost, those that lost a value, those that only gained, and new ones."""
        [name, *_] = (it.name for it in (self.old, self.new) if it)
        kinds = self._kinds
        for old, new in self._paired(before, rows_in(self.db, self.new) if self.new else ()):
            was, now = old and self._image(old, self._old), new and self._image(new, self._new)
            kind = self._kind(was, now) if was and now else _LOST if was else _NEW
            if self.search_index and old and new and old[0] != new[0]:
                raise NotPreviewable(
                    "linked",
                    f"Rows of {name} would get other rowids, and the search index "
                    f"{self.search_index} would find the wrong ones. Copy the rowid too.",
                )
            if kind is not None:
                table, row = (self.old, old) if old else (self.new, new)
                key = table.key_of(row[1:], row[0]) if table and row else ""
                kinds[kind].append(((key, was, now), (old and old[0], new and new[0])))
                self._require_few(sum(map(len, kinds)), name)
        for kind, found in enumerate(kinds):
            rowids = (it for _, it in found)
            for chunk in chunked(it for it, _ in found):
                layout = {HOLDS: place, "rowids": [next(rowids) for _ in chunk]}
                yield Batch(name, self._columns, chunk, layout, destructive=kind == _LOST_A_VALUE)

    def note_computed(self, columns: Iterable[str]) -> None:
        """They count as converted, even if no row's value changed."""
        self._converted.update(it for it in columns if it in self._old and it in self._new)

    def converted(self) -> dict[str, str]:
        """After `batches`: each column where a value became another, such as euros to cents.

        With it comes a checksum of the rows that no batch has, which shows later values.
        """
        return {
            name: checksum(
                (row[self._new[name]] for row in rows_in(self.db, self.new)),
                without=self._recorded(name),
            )
            for name in sorted(self._converted)
            if self.new
        }

    def _recorded(self, name: str) -> Iterator[Cell]:
        at = self._names.index(name)
        return (now[at] for (_, _, now), _ in chain(*self._kinds) if now)

    @cached_property
    def _old(self) -> dict[str, int]:
        """By its lower case, each column's place in a row."""
        return _places(self.old)

    @cached_property
    def _new(self) -> dict[str, int]:
        return _places(self.new)

    @cached_property
    def _columns(self) -> list[str]:
        added = (
            (it for it in self.new.stored if ascii_lower(it) not in self._old) if self.new else ()
        )
        return [*(self.old.stored if self.old else ()), *added]

    @cached_property
    def _names(self) -> list[str]:
        return list(map(ascii_lower, self._columns))

    def _image(self, row: Row, places: Mapping[str, int]) -> Image:
        return [row[places[name]] if name in places else None for name in self._names]

    def _kind(self, was: Image, now: Image) -> int | None:
        kinds = []
        for name, old, new in zip(self._names, was, now, strict=True):
            if not same(self.given.get(name, old), new):
                is_lost = old is not None and meaning(old) != meaning(new)
                kinds.append(_LOST_A_VALUE if is_lost else _GAINED)
                if is_lost and new is not None:
                    self._converted.add(name)
        return min(kinds, default=None)

    def _paired(
        self, before: Iterable[Row], after: Iterable[Row]
    ) -> Iterator[tuple[Row | None, Row | None]]:
        """A copy usually keeps the order, and only from where it does not are rows looked up."""
        olds, news = iter(before), iter(after)
        key_of_old, key_of_new = self._keying(self._old), self._keying(self._new)
        for old, new in zip_longest(olds, news):
            if old and new and key_of_old(old) != key_of_new(new):
                break
            yield old, new
        else:
            return
        lookup, left = Lookup(), Backlog[Row]()
        for row in chain([old], olds):
            lookup.put(key_of_old(row), row)
            left.append(row)
        for row in chain([new], news):
            yield lookup.take(key_of_new(row)), row
        yield from ((lost, None) for row in left if (lost := lookup.take(key_of_old(row))))

    def _keying(self, places: Mapping[str, int]) -> Callable[[Row], str]:
        """By either table's primary key, or else by all the columns that both have."""
        shared = [name for name in self._old if name in self._new]
        keys = (list(map(ascii_lower, it.key)) for it in (self.old, self.new) if it)
        names = next((key for key in keys if key and {*key} <= {*shared}), shared)
        return lambda row: repr([meaning(row[places[name]]) for name in names])

    def _require_few(self, changes: int, table: str) -> None:
        if changes > self.most:
            raise NotPreviewable(
                "uncapturable",
                f"Undo would have to keep more than {self.most:,} rows for the table {table}. "
                "An admin can raise limits.items_per_action in the settings.",
            )


def _places(table: SqliteTable | None) -> dict[str, int]:
    return {ascii_lower(name): at for at, name in enumerate(table.stored if table else (), 1)}
