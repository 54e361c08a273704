"""Finds what a migration, or its undo, would leave broken.

SQLite drops a table whatever views, triggers and foreign keys need it, and tables are rebuilt with
foreign keys off. This check takes the place of both. What was broken before may stay so.
"""

import hashlib
from collections.abc import Collection, Iterator

import apsw

from .....domain.effect import SCHEMA
from .....domain.merge import Conflict
from ...sql.dialect import ascii_lower
from ...sql.schema import ForeignKey
from ..catalog import Catalog
from ..connection import switched
from ..coverage import compile_errors
from ..undo.references import orphans


class Soundness:
    def __init__(self, db: apsw.Connection, catalog: Catalog) -> None:
        self._db = db
        self._tables: set[str] = set()
        self._unread = {key for table in catalog.tables.values() for key in table.foreign_keys}
        self.faults = {name for name, _ in self._unusable(catalog)}
        """A short hash of each that was there from the start."""

    def watch(self, catalog: Catalog, table: str) -> None:
        """Call it before the table's rows change with foreign keys off."""
        self._tables.add(ascii_lower(table))
        for key in self._unread.intersection(_keys_of(catalog, {ascii_lower(table)})):
            self._unread.remove(key)
            self.faults.update(_hash(it.name) for it in orphans(self._db, catalog, key))

    def follow(self, table: str, new_name: str) -> None:
        if ascii_lower(table) in self._tables:
            self._tables.add(ascii_lower(new_name))

    def new_faults(self, catalog: Catalog, allowed: Collection[str] = ()) -> Iterator[Conflict]:
        known = self.faults.union(allowed)
        yield from (it for name, it in self._unusable(catalog) if name not in known)
        for key in _keys_of(catalog, self._tables):
            for it in orphans(self._db, catalog, key):
                if _hash(it.name) not in known:
                    child, row = it.conflict.obstacle or (key.child, "?")
                    reason = (
                        f"Row {row} of {child} would refer by '{it.conflict.column}' to "
                        f"{key.parent} {it.conflict.key}, which would not be there."
                    )
                    yield Conflict(child, row, reason, it.conflict.column)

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


def _broken(kind: str, name: str, error: str) -> str:
    return f"Statements on the {kind} {name} would fail afterwards ({error[:200]})."


def _hash(fault: str) -> str:
    return hashlib.sha256(fault.encode()).hexdigest()[:12]
