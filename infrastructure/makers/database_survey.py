"""A database, as a sweep's analysers see it. Links are followed in SQL, by its own comparisons."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from glob import escape
from typing import Any

from ...application.makers.ports import ResourceView
from ...domain.errors import InvalidOperation, InvalidRequest
from ...domain.makers.findings import Item, Needs
from ..resources.sql.facts.dates import is_declared_a_date
from ..resources.sql.facts.links import UNDECLARED, likely_links, undeclared_links
from ..resources.sql.facts.naming import is_audit_trail, is_named_by
from ..resources.sql.keys import key_text
from ..resources.sql.operations import cell_from
from ..resources.sql.schema import Column, ForeignKey, Schema, Table, quote
from .once import computed_once
from .paging import PAGE, rows_of
from .row_ages import RowAges

_STANDS_FOR_NONE = (0, -1, "")


class DatabaseSurvey:
    def __init__(self, view: ResourceView) -> None:
        self._view, self._is_sqlite = view, view.description["dialect"] == "sqlite"
        described = [it for it in view.description["collections"] if view.may_read(it["name"])]
        self._schema = schema = Schema({it["name"]: _table(it) for it in described})
        self._hinted = {it["name"]: it["activity_column"] for it in described}
        self._links = [
            link
            for parent in schema.tables.values()
            for link in (*schema.referring_to(parent.name), *undeclared_links(schema, parent))
            if len(link.columns) == len(link.parent_columns)  # SQLite accepts a mismatch.
        ]
        self._guessed_links = [
            link
            for parent in schema.tables.values()
            for link in likely_links(schema, parent)
            if link not in self._links
        ]
        named = {name for glob in view.only for name in _named_by(glob, schema.tables)}
        chosen = [it for it in schema.tables.values() if it.name in named or not view.only]
        self._tables = {it.name: it for it in chosen if self._key(it)}
        self.notes = [
            f"'{it.name}' has no primary key, so it was passed over."
            for it in chosen
            if not self._key(it)
        ]

    def count(self) -> int:
        counts = (f"SELECT count(*) FROM {it.sql_name}" for it in self._tables.values())
        return sum(int(self._view.query({"statement": it})["rows"][0][0]) for it in counts)

    def last_touched(self) -> Iterator[tuple[Item, datetime, str, float]]:
        for table in self._untidy():
            ages = RowAges(table, self._hinted[table.name])
            # A join table's own dates say nothing of whether its rows are in use.
            if ages.columns and not (table.key and self._linking(table) >= set(table.key)):
                yield from ages.of(self._rows(table, ages.columns))

    def copies(self) -> Iterator[tuple[list[Item], float]]:
        for table in self._untidy():
            content = [name for name in table.stored if name not in table.key]
            if not content or not self._has_surrogate_key(table):
                continue
            first, later = dict[bytes, Item](), defaultdict[Item, dict[Item, None]](dict)
            for item, cells in self._rows(table, content):
                if any(cell is not None for cell in cells):
                    kept = first.setdefault(hashlib.sha256(repr(cells).encode()).digest(), item)
                    if kept != item:
                        later[kept][item] = None
            # Rows of one value, or of links and dates alone, are often alike and yet distinct.
            plain = (table.column(name) for name in set(content) - self._linking(table))
            is_telling = len(content) > 1 and not all(map(is_declared_a_date, plain))
            confidence = 0.9 if is_telling else 0.4
            yield from (([kept, *others], confidence) for kept, others in later.items())

    def defects(self) -> Iterator[tuple[Item, str, float]]:
        for link in self._links:
            if (table := self._tables.get(link.child)) is None or _is_a_trail(table):
                continue
            parent, declared = self._schema.tables[link.parent], link.on_delete != UNDECLARED
            given = " AND ".join(f"c.{quote(name)} IS NOT NULL" for name in link.columns)
            found = f"SELECT 1 FROM {parent.sql_name} AS p WHERE {_joining(link)}"
            # Where the schema would only have cleared the link, the row is meant to outlive it.
            confidence = 0.9 if declared else 0.6
            confidence = 0.4 if link.on_delete.startswith("SET") else confidence
            for item, cells in self._rows(table, link.columns, f"{given} AND NOT EXISTS ({found})"):
                if declared or cells[0] not in _STANDS_FOR_NONE:
                    value = f"{', '.join(link.columns)} {', '.join(str(it)[:80] for it in cells)}"
                    yield item, f"An orphan: its {value} is not in {link.parent}.", confidence

    @computed_once
    def needs(self) -> Needs:
        """A failed read here fails the sweep, since nothing could then be called unneeded."""
        needs = defaultdict(list)
        for link in (*self._links, *self._guessed_links):
            if (parent := self._tables.get(link.parent)) is None:
                continue
            child, own = self._schema.tables[link.child], self._key(parent, "p")
            theirs = self._key(child, "c")
            listed = ", ".join((*own, *theirs))
            tables = f"{child.sql_name} AS c JOIN {parent.sql_name} AS p ON {_joining(link)}"
            order = ", ".join(theirs or own)
            for row in self._select(f"SELECT {listed} FROM {tables} ORDER BY {order}"):
                item, by = _item(parent, row[: len(own)]), _item(child, row[len(own) :])
                if item != by:
                    needs[item].append(by)
        return dict(needs)

    def _untidy(self) -> list[Table]:
        """An audit trail is meant to be old, to repeat itself and to name rows that have gone."""
        return [it for it in self._tables.values() if not _is_a_trail(it)]

    def includes(self, item: Item) -> bool:
        return item.collection in self._tables

    def removal(self, collection: str, keys: Sequence[str]) -> dict[str, Any]:
        return {"table": collection, "ids": list(keys)}

    def _key(self, table: Table, alias: str = "c") -> list[str]:
        rowid = [f"{alias}._rowid_"] if self._is_sqlite else []
        return [f"{alias}.{quote(name)}" for name in table.key] or rowid

    def _has_surrogate_key(self, table: Table) -> bool:
        """Rows that differ only in a code, or in whom they belong to, are not copies."""
        if len(table.key) != 1:
            return not table.key
        [name] = table.key
        named_so = name.casefold().endswith(("id", "pk"))
        is_generated = named_so or bool(re.search("serial|uuid", table.column(name).type))
        return is_generated and name not in self._linking(table)

    def _linking(self, table: Table) -> set[str]:
        links = (*table.foreign_keys, *(it for it in self._links if it.child == table.name))
        return {name for link in links for name in link.columns}

    def _rows(
        self, table: Table, columns: Iterable[str], condition: str = ""
    ) -> Iterator[tuple[Item, list[Any]]]:
        key = self._key(table)
        listed = ", ".join((*key, *(f"c.{quote(name)}" for name in columns)))
        where = f" WHERE {condition}" if condition else ""
        select = f"SELECT {listed} FROM {table.sql_name} AS c{where} ORDER BY {', '.join(key)}"
        try:
            for row in self._select(select):
                if None not in row[: len(key)]:
                    yield _item(table, row[: len(key)]), row[len(key) :]
        except InvalidOperation as error:
            self.notes.append(f"'{table.name}' could not all be read. {error.detail}")

    def _select(self, select: str) -> Iterator[list[Any]]:
        return rows_of(
            self._view, lambda at: {"statement": f"{select} LIMIT {PAGE + 1} OFFSET {at}"}
        )


def _named_by(glob: str, tables: Collection[str]) -> list[str]:
    """An exact name means that table alone, though another differs from it only in letter case."""
    exact = [name for name in tables if escape(name) == glob]
    if not (named := exact or [name for name in tables if is_named_by([glob], name)]):
        raise InvalidRequest(f"No table that you may read is named by '{glob[:80]}'.")
    return named


def _table(described: Mapping[str, Any]) -> Table:
    name = described["name"]
    return Table(
        name,
        described["sql_name"],
        tuple(
            Column(it["name"], it["type"], generated=it["generated"]) for it in described["columns"]
        ),
        tuple(described["key"]),
        tuple(
            ForeignKey(
                name,
                tuple(it["columns"]),
                it["table"],
                tuple(it["parent_columns"]),
                it["on_delete"],
            )
            for it in described["references"]
        ),
    )


def _is_a_trail(table: Table) -> bool:
    return is_audit_trail(table.name, table.stored)


def _joining(link: ForeignKey) -> str:
    """The parent is on the left, so that its collation decides, as it does for a foreign key."""
    pairs = zip(link.parent_columns, link.columns, strict=True)
    return " AND ".join(f"p.{quote(own)} = c.{quote(theirs)}" for own, theirs in pairs)


def _item(table: Table, key: Sequence[Any]) -> Item:
    return Item(table.name, key_text([cell_from(cell) for cell in key]) if key else "(no key)")
