"""Finds what a migration, or its undo, would leave broken.

SQLite drops a table whatever views, triggers and foreign keys need it, and tables are rebuilt with
foreign keys off. This check takes the place of both. What was broken before may stay so.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import apsw

from .....domain.effect import SCHEMA
from .....domain.merge import Conflict
from ...sql.dialect import ascii_lower
from ...sql.schema import ForeignKey
from ..catalog import Catalog
from ..connection import switched
from ..coverage import compile_errors
from ..undo.references import Dangling, orphans

Link = tuple[str, tuple[str, ...], str]
"""A foreign key's table, columns and parent, in lower case."""


class Soundness:
    def __init__(self, db: apsw.Connection, catalog: Catalog) -> None:
        self._db = db
        self._tables: set[str] = set()
        self._unread = {_link(it) for table in catalog.tables.values() for it in table.foreign_keys}
        self._earlier: dict[Link, set[Link]] = {}
        """What each was called before a rename."""
        self.faults = {name for name, _ in self._unusable(catalog)}
        """A short hash of each that was there from the start."""

    def watch(self, catalog: Catalog, table: str) -> None:
        """Call it before the table's rows change with foreign keys off."""
        self._tables.add(ascii_lower(table))
        for key in _keys_of(catalog, {ascii_lower(table)}):
            if self._unread & self._aliases(key):
                self._unread -= self._aliases(key)
                self.faults |= self._orphans(catalog, [key])

    def follow(self, table: str, new_name: str) -> None:
        if ascii_lower(table) in self._tables:
            self._tables.add(ascii_lower(new_name))

    def follow_keys(self, before: Catalog, after: Catalog, table: str, new_name: str) -> None:
        """After a rename of that table or in it. An orphan that was there stays the same one."""
        for name, it in before.tables.items():
            is_renamed = ascii_lower(name) == ascii_lower(table)
            keys = after.table(new_name if is_renamed else name).foreign_keys
            if len(keys) == len(it.foreign_keys):
                for old, new in zip(it.foreign_keys, keys, strict=True):
                    self._earlier[_link(new)] = self._aliases(old)

    @contextmanager
    def excusing(self, catalog: Catalog, tables: Collection[str]) -> Iterator[None]:
        """Around an undo of rows, which only puts an orphan back if it was one before."""
        written = _keys_of(catalog, {*map(ascii_lower, tables)})
        keys = [it for it in _keys_of(catalog, self._tables) if it in written]
        earlier = self._orphans(catalog, keys)
        yield
        self.faults |= self._orphans(catalog, keys) - earlier

    def new_faults(self, catalog: Catalog, allowed: Collection[str] = ()) -> Iterator[Conflict]:
        known = self.faults.union(allowed)
        yield from (it for name, it in self._unusable(catalog) if name not in known)
        for key in _keys_of(catalog, self._tables):
            for it in orphans(self._db, catalog, key):
                if known.isdisjoint(self._names_of(key, it)):
                    child, row = it.conflict.obstacle or (key.child, "?")
                    reason = (
                        f"Row {row} of {child} would refer by '{it.conflict.column}' to "
                        f"{key.parent} {it.conflict.key}, which would not be there."
                    )
                    yield Conflict(child, row, reason, it.conflict.column)

    def _orphans(self, catalog: Catalog, keys: Iterable[ForeignKey]) -> set[str]:
        found = ((key, it) for key in keys for it in orphans(self._db, catalog, key))
        return {name for key, it in found for name in self._names_of(key, it)}

    def _names_of(self, key: ForeignKey, orphan: Dangling) -> list[str]:
        return [_hash(ascii([link, orphan.conflict.key])) for link in self._aliases(key)]

    def _aliases(self, key: ForeignKey) -> set[Link]:
        return {_link(key), *self._earlier.get(_link(key), ())}

    def _unusable(self, catalog: Catalog) -> list[tuple[str, Conflict]]:
        """A fault is known by SQLite's words alone, which stay the same through a rename."""
        with switched(self._db, foreign_keys=True, triggers=True, quoted_strings=False):
            return [
                (_hash(error), Conflict(SCHEMA, f"{kind} {name}", _broken(kind, name, error)))
                for name, kind in catalog.kinds.items()
                if name in catalog.tables or kind == "view"
                for error in dict.fromkeys(compile_errors(self._db, catalog, name))
            ]


def _keys_of(catalog: Catalog, tables: Collection[str]) -> list[ForeignKey]:
    keys = (key for table in catalog.tables.values() for key in table.foreign_keys)
    return [
        it for it in keys if ascii_lower(it.child) in tables or ascii_lower(it.parent) in tables
    ]


def _link(key: ForeignKey) -> Link:
    return ascii_lower(key.child), tuple(map(ascii_lower, key.columns)), ascii_lower(key.parent)


def _broken(kind: str, name: str, error: str) -> str:
    return f"Statements on the {kind} {name} would fail afterwards ({error[:200]})."


def _hash(fault: str) -> str:
    return hashlib.sha256(fault.encode()).hexdigest()[:12]
