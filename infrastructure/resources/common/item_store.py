"""Values that belong to items, of which there may be more than should sit in memory."""

import marshal
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apsw

from ....domain.errors import StoreUnavailable
from ....domain.merge import Conflict

Item = tuple[str | None, str | None]
"""A collection and a key."""

_IN_MEMORY = 200


class ItemStore:
    """One plain value for each item, in the order of adding. Many go to a file that has no name."""

    def __init__(self) -> None:
        self._few: dict[Item, bytes] = {}
        self._db: apsw.Connection | None = None
        self._hashes: set[int] = set()

    def put(self, item: Item, value: Any) -> None:
        self._hashes.add(hash(item))
        self._few[item] = marshal.dumps(value)
        if len(self._few) >= _IN_MEMORY:
            self._spill()

    def get(self, item: Item) -> Any:
        if item not in self:
            return None
        if self._db is None or item in self._few:
            return marshal.loads(self._few[item])
        return marshal.loads(
            self._db.execute("SELECT body FROM t WHERE item = ?", (hash(item),)).get
        )

    def __contains__(self, item: Item) -> bool:
        return hash(item) in self._hashes

    def __len__(self) -> int:
        return len(self._hashes)

    def values(self) -> Iterator[Any]:
        if self._db is None:
            return map(marshal.loads, list(self._few.values()))
        rows: Iterable[Any] = self._spill().execute("SELECT body FROM t ORDER BY rowid")
        return (marshal.loads(body) for (body,) in rows)

    def _spill(self) -> apsw.Connection:
        try:
            if self._db is None:
                self._db = apsw.Connection("")
                self._db.execute("PRAGMA journal_mode = off").fetchall()
                self._db.execute("BEGIN; CREATE TABLE t (item INTEGER UNIQUE, body BLOB)")
            self._db.executemany(
                "INSERT INTO t VALUES (?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
                [(hash(item), body) for item, body in self._few.items()],
            )
        except apsw.Error as error:
            raise StoreUnavailable(f"The temporary folder cannot be written to: {error}") from None
        self._few = {}
        return self._db


class Conflicts(Sequence[Conflict]):
    """At most one for each item."""

    def __init__(self, conflicts: Iterable[Conflict] = ()) -> None:
        self._store = ItemStore()
        self.extend(conflicts)

    def append(self, conflict: Conflict) -> None:
        """The first for an item stays."""
        if _item(conflict) not in self._store:
            self.put(conflict)

    def extend(self, conflicts: Iterable[Conflict]) -> None:
        for conflict in conflicts:
            self.append(conflict)

    def put(self, conflict: Conflict) -> None:
        self._store.put(_item(conflict), tuple(vars(conflict).values()))

    def get(self, item: Item) -> Conflict | None:
        fields = self._store.get(item)
        return fields and Conflict(*fields)

    def has(self, item: Item) -> bool:
        return item in self._store

    def __len__(self) -> int:
        return len(self._store)

    def __iter__(self) -> Iterator[Conflict]:
        return (Conflict(*fields) for fields in self._store.values())

    def __getitem__(self, at: Any) -> Any:
        return next(iter(self)) if at == 0 and len(self) else list(self)[at]


def _item(conflict: Conflict) -> Item:
    return conflict.collection, conflict.reason if conflict.key is None else conflict.key
