"""Takes one step of a migration back: checks that no later work is in the way, and writes.

After `UndoConflict`, roll back to a savepoint.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import apsw

from .....application.ports.resource import UndoConflict
from .....domain.effect import SCHEMA, Batch
from .....domain.merge import Conflict
from ...sql.dialect import ascii_lower
from ...sql.migration.steps import emptied_since
from ...sql.schema import quote
from ..catalog import Catalog, SqliteTable, default_of, read_catalog
from ..connection import switched
from ..undo import successors
from ..undo.identity import find_table, identity_of
from .matching import Matching, Recorded, recorded_in
from .objects import Definition, Definitions, Item, definitions_in, items_of, plain
from .recording import last_key_of, with_history
from .refill import MOST_LISTED, Refill
from .steps import Alteration, Reshaping, SchemaStep

_ORDER = ("setting", "table", "index", "view", "trigger")


@dataclass
class Reversal:
    db: apsw.Connection
    catalog: Catalog
    """It follows the changes."""
    notes: list[str] = field(default_factory=list)
    doubt: str | None = None

    def run(self, step: SchemaStep) -> None:
        with switched(self.db, foreign_keys=False), _refusals("change the schema back"):
            if isinstance(step, Alteration):
                self._alter(step)
            elif isinstance(step, Reshaping):
                self._reshape(step)
            self._learn()

    def _learn(self) -> Catalog:
        successors.make_last(self.db, read_catalog(self.db, self.catalog))
        self.catalog = read_catalog(self.db, self.catalog)
        return self.catalog

    def _alter(self, step: Alteration) -> None:
        [(old, new)] = step.items
        if old is None and new:
            self._require_unused(new)
            self._require_in_place(step.tables[1], new)
        else:
            self._require_same(step.tables[1], new)
        with switched(self.db, legacy_alter_table=step.is_legacy):
            self.db.execute(step.undo, can_cache=False)

    def _require_same(self, left: Definition, renamed: Item | None) -> None:
        """A name may have gone to another table or column since."""
        present = self._find(left)
        if renamed:
            self._require_not_further_down(left, present, renamed)

    def _require_in_place(self, left: Definition, added: Item) -> None:
        """A new column only moves down if undo has brought an earlier one back."""
        if successors.latest(self.db, self.catalog, left.identity) == left.identity:
            self._require_not_further_down(left, self.catalog.table(added.table), added)

    def _require_not_further_down(self, left: Definition, present: SqliteTable, it: Item) -> None:
        """A column only ever moves up, when an earlier one is dropped."""
        if it.kind == "column" and it.own_name in left.columns:
            further_down = present.stored[left.columns.index(it.own_name) + 1 :]
            if it.own_name in further_down:
                raise UndoConflict([_conflict(it, "has been made again since")])

    def _find(self, left: Definition) -> SqliteTable:
        name = self.catalog.spelt.get(ascii_lower(left.name), left.name)
        layout = {"identity": left.identity, "key": ()}
        found = find_table(self.db, self.catalog, Batch(name, left.columns, [], layout))
        self.doubt = self.doubt or found.doubt
        return self.catalog.tables[name]

    def _require_unused(self, added: Item) -> None:
        definition = definitions_in(self.db, self.catalog).get(("table", ascii_lower(added.table)))
        if (present := definition.parts.get(added.key) if definition else None) is None:
            raise UndoConflict([_conflict(added, "was dropped or renamed since")])
        if plain(present.definition) != plain(added.definition):
            raise UndoConflict([_conflict(added, "has been changed since")])
        table = self.catalog.table(added.table)
        column = table.column(added.own_name)
        name = quote(column.name)
        filled = f"{table.select} WHERE {name} NOT NULL AND {name} IS NOT ? COLLATE BINARY LIMIT ?"
        rows = self.db.execute(filled, (default_of(self.db, column), MOST_LISTED)).fetchall()
        if rows and not column.generated:
            reason = f"Someone has put values in {added.name} since, which this would destroy."
            keys = (table.key_of(row[1:], row[0]) for row in rows)
            raise UndoConflict([Conflict(table.name, key, reason, column.name) for key in keys])
        has_default = default_of(self.db, column) is not None
        if has_default and self.db.execute(f"{table.select} WHERE {name} IS NULL LIMIT 1").get:
            self.doubt = emptied_since(added.name)

    def _reshape(self, step: Reshaping) -> None:
        now = definitions_in(self.db, self.catalog)
        if found := list(_not_as_left(step, now)):
            raise UndoConflict(found)
        tables = [
            (old, new and self._with_history(now[new.item.key]), self._read(step, place))
            for place, (old, new) in enumerate(step.pairs)
            if any(it and it.kind == "table" for it in (old, new))
        ]
        left = {new.item.key: new for _, new in step.pairs if new}
        for it in sorted(left.values(), key=lambda it: -_ORDER.index(it.kind)):
            if it.kind != "setting":
                self.db.execute(f"DROP {it.kind} main.{quote(it.name)}")
        for old, present, refill in tables:
            if old:
                self._make_table(old, present, refill)
            else:
                refill.write(None)
            self.doubt = self.doubt or refill.doubt
        earlier = [old for old, _ in step.pairs if old and old.kind != "table"]
        self._make_others(earlier, [it for key, it in now.items() if key not in left])

    def _with_history(self, table: Definition) -> Definition:
        return with_history(self.db, self.catalog, table, table.name)

    def _read(self, step: Reshaping, place: int) -> Refill:
        def changes() -> Iterator[Recorded]:
            return recorded_in(step.data_of(place))

        present = None
        if left := step.pairs[place][1]:
            present = Matching(self.db, left, self._find(left), changes)
            present.read(step.converted[place])
            self.notes, self.doubt = [*self.notes, *present.notes], self.doubt or present.doubt
        return Refill(self.db, present, changes, step.given[place])

    def _make_table(self, old: Definition, present: Definition | None, refill: Refill) -> None:
        self.db.execute(old.sql, can_cache=False)
        for column in _added_since(refill.present.left if refill.present else None, present):
            self.db.execute(f"ALTER TABLE main.{quote(old.name)} ADD {column.definition}")
        table = self._learn().tables[old.name]
        refill.write(table)
        keys = old.last_key, present and present.last_key, last_key_of(self.db, old.name)
        if table.key_is_rowid and not table.reuses_keys and any(it is not None for it in keys):
            row = old.name, max(it or 0 for it in keys)
            self.db.execute("DELETE FROM main.sqlite_sequence WHERE name = ?", row[:1])
            self.db.execute("INSERT INTO main.sqlite_sequence VALUES (?, ?)", row)
        known = (it.identity for it in (old, present) if it and it.identity)
        successors.note(self.db, self.catalog, known, identity_of(self.db, self.catalog, old.name))

    def _make_others(self, earlier: list[Definition], kept: list[Definition]) -> None:
        """Dropping a table or a view took its indexes and triggers along, later ones too."""
        present = definitions_in(self.db, self._learn())
        missing = [it for it in kept if it.item.key not in present]
        for it in sorted([*earlier, *missing], key=lambda it: _ORDER.index(it.kind)):
            # An index on a quoted column that is gone would index that name as a string.
            table = self.catalog.tables.get(it.table)
            if table and (gone := _missing_from(table, it.columns if it.kind == "index" else ())):
                what = f"needs the column '{gone}', which was dropped or renamed since"
                raise UndoConflict([_conflict(it.item, what)])
            strictly = switched(self.db, quoted_strings_in_ddl=it in earlier)
            with _refusals(f"keep the {it.kind} {it.name}"), strictly:
                self.db.execute(it.sql, can_cache=False)


@contextmanager
def _refusals(aim: str) -> Iterator[None]:
    try:
        yield
    except (apsw.SQLError, apsw.ConstraintError, apsw.MismatchError, UnicodeDecodeError) as error:
        reason = f"SQLite refused to {aim}: {str(error)[:500]}."
        raise UndoConflict([Conflict(SCHEMA, None, reason)]) from None


def _not_as_left(step: Reshaping, now: Definitions) -> Iterator[Conflict]:
    made = {new.item.key for _, new in step.pairs if new}
    for old, new in step.pairs:
        if old and old.item.key in now and old.item.key not in made:
            yield _conflict(old.item, "has been made again since")
        elif new and (present := now.get(new.item.key)) is None:
            yield _conflict(new.item, "was dropped or renamed since")
        elif new and present and plain(present.sql) != plain(new.sql):
            added = _added_since(new, present) if old and new.kind == "table" else []
            if any(was or it not in added for was, it in items_of(new, present)):
                yield _conflict(new.item, "has been changed since")


def _added_since(left: Definition | None, present: Definition | None) -> list[Item]:
    """The columns, which the table keeps when it is made again."""
    if not (left and present):
        return []
    return [
        it for key, it in present.parts.items() if it.kind == "column" and key not in left.parts
    ]


def _missing_from(table: SqliteTable, columns: Sequence[str]) -> str | None:
    present = {ascii_lower(it.name) for it in table.columns}
    return next((it for it in columns if ascii_lower(it) not in present), None)


def _conflict(it: Item, what: str) -> Conflict:
    return Conflict(SCHEMA, f"{it.kind} {it.name}", f"The {it.kind} {it.name} {what}.")
