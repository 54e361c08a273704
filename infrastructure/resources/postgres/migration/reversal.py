"""Takes one DDL step back: checks that no later work is in the way, writes, and verifies.

Objects are found by name, and must still be as the step left them, in all that it changed.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import psycopg

from .....application.ports.resource import UndoConflict
from .....domain.effect import SCHEMA
from .....domain.merge import Conflict
from .....domain.rules.concern import amount
from ...sql.conflicts import table_replaced
from ...sql.migration.steps import converted_since, emptied_since
from ...sql.schema import quote
from ..capture.write_counts import Writes
from ..catalog.model import Catalog
from ..session.errors import is_passing, message_of
from ..session.scripts import SCHEMA as GUARD
from ..session.scripts import text_literal
from .losses import checksum_of_values, is_within_other_values, position_of, positioning
from .objects import Pair, SchemaObject, Snapshot
from .owner import Owner
from .privileges import tables_written
from .steps import SchemaStep
from .values import Values, literal, load_rows, require_only, spelt_alike, staged

_BEFORE_THE_ROWS = ("schema", "enum", "sequence", "function", "table")
_ORDER = (*_BEFORE_THE_ROWS, "column", "constraint", "index", "view", "materialized view")
_CONSTRAINTS = {"n": 0, "f": 2}
_REPLACED = ("function", "view")
_CHANGED_IN_PLACE = (*_REPLACED, "column", "enum", "table")


@dataclass
class Reversal:
    owner: Owner
    step: SchemaStep
    now: Snapshot
    is_rehearsal: bool = False
    """Straight after the step, so there can be no later work to look for."""
    catalog: Catalog | None = None
    """It knows which columns undo has made again. A rehearsal needs none."""
    notes: list[str] = field(default_factory=list)
    doubt: str | None = None
    positions: dict[str, Sequence[object]] = field(default_factory=dict)
    """By path, where each of the step's sequences stood before this."""

    def run(self) -> Snapshot:
        """Returns the schema as it leaves it. After `UndoConflict`, roll back to a savepoint."""
        try:
            self._lock()
            self._require_as_left()
            renames = [new.renaming(old) for old, new in self._altered if old.path != new.path]
            if any(renames):
                self.owner.run_all(filter(None, renames))
            else:
                self._write()
            return self._verified(is_renamed=any(renames))
        except psycopg.Error as error:
            if is_passing(error):
                raise
            reason = f"PostgreSQL refused to change the schema back: {message_of(error)}."
            raise UndoConflict([Conflict(SCHEMA, None, reason)]) from None

    def as_written(self) -> SchemaStep | None:
        """The step's inverse with the sequences where they really stood, if any had moved."""
        pairs = [
            (old, new and replace(new, position=self.positions.get(new.path, new.position)))
            for old, new in self.step.pairs
        ]
        return replace(self.step, pairs=pairs).inverse() if pairs != [*self.step.pairs] else None

    @property
    def _altered(self) -> list[tuple[SchemaObject, SchemaObject]]:
        return [(old, new) for old, new in self.step.pairs if old and new]

    @property
    def _made(self) -> list[SchemaObject]:
        return [new for old, new in self.step.pairs if new and not old]

    @property
    def _dropped(self) -> list[SchemaObject]:
        return [old for old, new in self.step.pairs if old and not new]

    def _lock(self) -> None:
        """Nobody may write between the checks and the DDL."""
        present = (self.now.by_path.get(new.path) for _, new in self.step.pairs if new)
        columns = (it for it in present if it and it.kind in ("table", "column"))
        tables = {it.table for it in map(self.now.table_of, columns) if it.kind == "table"}
        if tables and not self.is_rehearsal:
            self.owner.run(f"LOCK {', '.join(sorted(tables))} IN ACCESS EXCLUSIVE MODE")
            self.now = Snapshot.of(self.owner)

    def _require_as_left(self) -> None:
        found = []
        for known in self.step.tables:
            if (table := self.now.by_path.get(known.after)) and not known.is_same(self.now, table):
                raise UndoConflict([table_replaced(table.name)])
        for old, new in self.step.pairs:
            if new is None:
                if old and old.path in self.now.by_path and not self._is_made_again(old):
                    found.append(_conflict(old, "has been made again since"))
            elif (present := self.now.by_path.get(new.path)) is None:
                found.append(_conflict(new, "was dropped or renamed since"))
            elif self._is_another_column(new, present):
                found.append(_conflict(new, "has been made again since"))
            elif any(present.aspects.get(it) != new.aspects.get(it) for it in _at_stake(old, new)):
                found.append(_conflict(new, "has been changed since"))
        if found:
            raise UndoConflict(found)

    def _is_another_column(self, left: SchemaObject, present: SchemaObject) -> bool:
        """Its number says so, until a restore gives the table another OID."""
        if not (self.catalog and left.is_stored):
            return False
        oid, number = self.catalog.latest(left.oid, left.number)
        return oid == present.oid and number != present.number

    def _is_made_again(self, old: SchemaObject) -> bool:
        """By the step itself, as when one statement drops a column and adds another of its name."""
        return any(it.path == old.path for it in self._made)

    def _write(self) -> None:
        remade = [(old, new) for old, new in self._altered if _must_be_remade(old, new)]
        emptied = self._emptied_tables()
        aside = [*self._in_the_way_of_rows(emptied), *self._widened_views()]
        for _, new in self.step.pairs:
            if new and new.kind == "sequence":
                self.positions[new.path] = position_of(self.owner, new)
        self._require_no_field_lost()
        if not self.is_rehearsal:
            emptying = emptied if any(it.inserted for it in self.step.data.counts) else []
            self._require_no_later_data(emptying)
            if emptying:
                self._empty(emptying)
        self._drop([*self._made, *(new for _, new in remade), *aside])
        wanted = sorted([*self._dropped, *(old for old, _ in remade), *aside], key=_order)
        first = [it for it in wanted if it.kind in _BEFORE_THE_ROWS]
        waiting = self.owner.run_what_can([*self._redefinitions(), *_creating(first)])
        self.owner.run_what_can(self._repositioning(self._dropped))  # A default may draw from one.
        self._restore_data(emptied)
        rest = [it for it in wanted if it.kind not in (*_BEFORE_THE_ROWS, "column")]
        waiting = self.owner.run_what_can([*waiting, *_creating(rest)])
        whole = [(it, list(it.aspects)) for it in wanted]
        parts = [(old, _changed((old, new))) for old, new in self._altered]
        parts += [(old, ["default"]) for old, new in self._altered if old.type != new.type]
        self._converge([*whole, *parts], waiting)
        kept = (old for old, _ in self._altered)
        later = (it for it in self._dropped if not self._has_been_drawn_from(it))
        self.owner.run_all(self._repositioning([*later, *kept]))

    def _emptied_tables(self) -> list[SchemaObject]:
        """Those of a TRUNCATE, which stands in its step as a table that did not change."""
        same = (new for old, new in self._altered if new.holds_rows and old.aspects == new.aspects)
        return [self.now.by_path[it.path] for it in same]

    def _in_the_way_of_rows(self, emptied: Sequence[SchemaObject]) -> list[SchemaObject]:
        """Triggers must not fire, and foreign keys can only be checked once all rows are back."""
        filled = (it for it in emptied if self._gets_rows(it))
        tables = {it.id: it for table in filled for it in self.now.with_ancestors(table)}
        return [
            it
            for table in tables.values()
            for it in self.now.parts_of(table, "trigger", "rule", "constraint")
            if it.kind != "constraint" or it.variety == "f"
        ]

    def _widened_views(self) -> Iterator[SchemaObject]:
        """Only dropping a view takes a column from it. All else about it stays as it is now."""
        made = {it.path: it.parent for it in self._made}
        for old, new in self._altered:
            if new.kind == "view" and new.id in made.values():
                view = self.now.by_path[new.path]
                yield replace(view, definition=old.definition, create=old.create)
                parts = self.now.parts_of(view, "column", "trigger", "rule")
                yield from (it for it in parts if it.path not in made)

    def _gets_rows(self, table: SchemaObject) -> bool:
        first = next(self.step.data_of(table.path), None)
        return first is not None and first.changes[0][2] is None

    def _require_no_field_lost(self) -> None:
        made = {it.id for it in self._made}
        for it in self._made:
            is_added = it.kind == "column" and it.parent not in made
            if is_added and is_within_other_values(self.owner, self.now.by_path[it.path]):
                raise UndoConflict([_conflict(it, "is also a field of other values")])

    def _require_no_later_data(self, emptying: Sequence[SchemaObject]) -> None:
        made = [self.now.by_path[it.path] for it in self._made]
        for table in (*emptying, *(it for it in made if it.holds_rows and it.kind == "table")):
            require_only(self.owner, self.now, table, self.step.data_of(table.path))
        tables = {it.id for it in made}
        for column in made:
            if column.is_stored and column.drop and column.parent not in tables:
                name, given = quote(column.own_name), self.step.given.get(column.path)
                is_unset = f"{name} IS NOT DISTINCT FROM NULL OR "
                reason = f"Someone has put values in {column.name} since, which this would destroy."
                with staged(self.owner, column, self.step.data_of(column.path)) as values:
                    alike = spelt_alike(name, literal(given, column))
                    values.require_others(self.now, is_unset + alike, reason)
                    if values.found("before") and values.found("after") < values.count:
                        what = "has had values cleared since, and this would forget that"
                        raise UndoConflict([_conflict(column, what)])
                empty = f"SELECT 'some' FROM {column.table} WHERE {name} IS NULL LIMIT 1"
                if given is not None and self.owner.one(empty):
                    self.doubt = emptied_since(column.name)

    def _empty(self, tables: Sequence[SchemaObject]) -> None:
        """Only these: neither a table that inherits from one, nor what a trigger would write."""
        triggers = (it for table in tables for it in self.now.parts_of(table, "trigger"))
        if fired := [it for it in triggers if it.variety == "truncate"]:
            raise UndoConflict([_conflict(it, "would be set off by TRUNCATE") for it in fired])
        self.owner.run(f"TRUNCATE {', '.join(f'ONLY {it.table}' for it in tables)}")

    def _drop(self, objects: Sequence[SchemaObject]) -> None:
        whole = {it.id for it in objects if it.kind in ("table", "view", "materialized view")}
        needed = (
            it for it in objects if it.parent not in whole or it.variety == "f" or it.holds_rows
        )
        ordered = sorted(needed, key=_order, reverse=True)
        defaults = (
            f"ALTER TABLE {new.table} ALTER COLUMN {quote(new.own_name)} DROP DEFAULT"
            for old, new in self._altered
            if new.default and old.type != new.type and new.drop
        )
        self.owner.run_all(
            [*defaults, *filter(None, (it.dropping for it in ordered))], dropping=True
        )

    def _redefinitions(self) -> Iterator[str]:
        for old, new in self._altered:
            if old.definition == new.definition:
                continue
            if old.kind in _REPLACED and old.creating:
                yield old.creating
            elif old.kind == "enum" and len(old.labels or ()) == len(new.labels or ()):
                for was, now in zip(old.labels or (), new.labels or (), strict=True):
                    if was != now:
                        renamed = f"{text_literal(now)} TO {text_literal(was)}"
                        yield f"ALTER {new.path} RENAME VALUE {renamed}"

    def _restore_data(self, emptied: Sequence[SchemaObject]) -> None:
        tables = [it for it in self._dropped if it.kind == "table"]
        filled = [it for it in (*tables, *emptied) if self._gets_rows(it)]
        now = Snapshot.of(self.owner) if filled else self.now
        for table in filled:
            if table.path in now.by_path:
                load_rows(self.owner, now, now.by_path[table.path], self.step.data_of(table.path))
        columns = [it for it in self._dropped if it.kind == "column" and it.create]
        columns = [it for it in columns if all(it.parent != table.id for table in tables)]
        for column in columns:
            if column.is_stored:
                with self._writing_nowhere_else(column):
                    self._restore_column(column)
        for old, new in self._altered:
            is_converted = old.definition != new.definition or new.path in self.step.casts
            if old.kind == "column" and old.drop and is_converted:
                self._restore_type(old, new)
        self.owner.run_all(_creating(it for it in columns if not it.is_stored))

    @contextmanager
    def _writing_nowhere_else(self, column: SchemaObject) -> Iterator[None]:
        """Newer rows get its default, which could call a function that writes as the owner."""
        earlier = Writes.so_far(self.owner.db)
        yield
        writes = Writes.so_far(self.owner.db).since(earlier)
        own = {it.parent for it in self._dropped}
        for table in tables_written(self.owner, self.now, writes):
            if table.id not in own and table.path not in {it.after for it in self.step.tables}:
                what = f"needs its default for newer rows, and that would write to {table.name}"
                raise UndoConflict([_conflict(column, what)])

    def _restore_column(self, column: SchemaObject) -> None:
        """Rows that have come since get nothing, unless it needs a value."""
        given = self.step.given.get(column.path)
        needed = column.default if column.not_null and column.default else None
        otherwise = literal(given, column) if given is not None or not needed else needed
        with staged(self.owner, column, self.step.data_of(column.path)) as values:
            if not values.count:
                self.owner.run(f"{column.create} DEFAULT {otherwise}")
                return
            self.owner.run(str(column.create))
            otherwise = f"({otherwise})::{column.type}"
            if values.is_keyed and not self.is_rehearsal:
                self._require_no_twins(column, values)
            if not (values.is_keyed or self.is_rehearsal or values.has_same_twins()):
                self.doubt = f"Rows that look like those with a {column.name} have come or gone."
            if values.has_lookalikes():
                found = values.deal_out(otherwise, partial(self._convert, column))
                if found is None:
                    raise UndoConflict([_conflict(column, "did not read back as it was")])
            else:
                found = values.found("after")
                self._convert(column, values.earlier_or(column, otherwise))
                self._require_back(column, found, values.found("before"))
            if gone := values.count - found:
                why = "deleted or given another key" if values.is_keyed else "deleted or changed"
                words = f"{column.name} is back but for {amount(gone, 'row')}, since {why}."
                self.notes.append(words)
                self.doubt = self.doubt or words

    def _restore_type(self, old: SchemaObject, new: SchemaObject) -> None:
        """A value that was written since is kept, if the earlier type can hold it."""
        name, cast = quote(new.own_name), self.step.casts.get(new.path, "")
        if not (old.is_stored or new.is_stored):  # A generated column takes no USING.
            self.owner.run(f"ALTER TABLE {new.table} ALTER {name} TYPE {old.type}{old.collated}")
            return
        back, column = f"{name}{cast}::{old.type}", self.now.by_path[new.path]
        with staged(self.owner, column, self.step.data_of(new.path), with_keys=True) as values:
            if not self.is_rehearsal:
                reason = f"A later value of {new.name} would be changed by the type {old.type}."
                values.require_others(
                    self.now, spelt_alike(f"{back}{cast}::{new.type}", name), reason
                )
                self._require_no_twins(new, values)
            found = values.found("after")
            if not self.is_rehearsal:
                self.doubt = self.doubt or self._doubt_about_type(column, values, found)
            self._convert(old, values.earlier_or(old, back))
            self._require_back(old, found, values.found("before"))

    def _doubt_about_type(self, column: SchemaObject, values: Values, found: int) -> str | None:
        sums, is_whole = self.step.converted.get(column.path), found == values.count
        if sums and not (is_whole and checksum_of_values(self.owner, column) == sums[1]):
            return converted_since(column.name)
        if is_whole or values.has_every_key():
            return None
        return f"Some rows that had another value in {column.name} are gone or have changed."

    def _require_no_twins(self, column: SchemaObject, values: Values) -> None:
        if values.has_twins():
            what = "has later rows that no key tells apart from those that it changed"
            raise UndoConflict([_conflict(column, what)])

    def _convert(self, column: SchemaObject, using: str) -> None:
        """A rewrite fires no trigger, as an UPDATE would."""
        self.owner.run(
            f"ALTER TABLE {column.table} ALTER COLUMN {quote(column.own_name)} "
            f"TYPE {column.type}{column.collated} USING {using}"
        )

    def _require_back(self, column: SchemaObject, expected: int, found: int) -> None:
        if found < expected:
            raise UndoConflict([_conflict(column, "did not read back as it was")])

    def _converge(
        self, wanted: Sequence[tuple[SchemaObject, Sequence[str]]], waiting: Iterable[str]
    ) -> None:
        """Setting one property can make an object, as an identity makes its sequence."""
        for _ in range(3):
            now = Snapshot.of(self.owner).by_path
            commands = [
                command
                for target, among in wanted
                if target.path in now
                for command in now[target.path].becoming(target, among)
            ]
            if not (commands := [*commands, *waiting]):
                return
            waiting = failed = self.owner.run_what_can(dict.fromkeys(commands))
            if not failed and all(it.path in now and it.kind != "sequence" for it, _ in wanted):
                return
            if len(failed) == len(set(commands)):
                raise next(iter(failed.values()))

    def _has_been_drawn_from(self, sequence: SchemaObject) -> bool:
        """For the rows that came while its column was away."""
        if sequence.kind != "sequence" or not sequence.position:
            return False
        value, last = position_of(self.owner, sequence)[0], sequence.position[0]
        return bool(value < last if sequence.counts_down else value > last)

    def _repositioning(self, objects: Iterable[SchemaObject]) -> Iterator[str]:
        """A sequence never goes back over values that it has given out since."""
        left = {new.path: new.position for _, new in self._altered}
        for it in objects:
            position, now = it.position, self.positions.get(it.path)
            if position and it.path in left and now and list(now) != list(left[it.path] or ()):
                position = (min if it.counts_down else max)(list(position), list(now))
            if position:
                yield positioning(it, position)

    def _verified(self, *, is_renamed: bool) -> Snapshot:
        final = Snapshot.of(self.owner)
        found, expected = [], {it.path for it in self._made} | {it.path for _, it in self._altered}
        for old, new in self.step.pairs:
            if old is None:
                if (
                    new
                    and new.path in final.by_path
                    and all(new.path != it.path for it in self._dropped)
                ):
                    found.append(_conflict(new, "cannot be taken away"))
            elif (present := final.by_path.get(old.path)) is None or any(
                present.aspects.get(it) != old.aspects.get(it)
                for it in (["path"] if is_renamed else _changed((new, old)))
            ):
                found.append(_conflict(old, "cannot be put back as it was"))
        for old, new in self.now.differences_to(final):
            if old and not new and old.path not in expected and old.path not in final.by_path:
                found.append(_conflict(old, "was added since, and would be dropped too"))
        if found:
            raise UndoConflict(found)
        return final


def note_successors(owner: Owner, catalog: Catalog, step: SchemaStep, final: Snapshot) -> None:
    """So that earlier actions find the tables and the columns that were made again."""
    rows = [
        [*catalog.latest(old.oid, old.number), new.oid, new.number]
        for old, gone in step.pairs
        if old and not gone and old.kind in ("table", "column")
        for new in [final.by_path[old.path]]
    ]
    if rows:
        owner.run(
            f"INSERT INTO {GUARD}.successors SELECT '{GUARD}.markers'::regclass, (r ->> 0)::oid, "
            "(r ->> 1)::int2, (r ->> 2)::oid, (r ->> 3)::int2 "
            "FROM jsonb_array_elements($1::jsonb) r ON CONFLICT DO NOTHING",
            json.dumps([row for row in rows if row[:2] != row[2:]]),
        )


def _changed(pair: Pair) -> list[str]:
    """The aspects of the second that differ from the first's."""
    old, new = pair
    aspects = new.aspects if new else {}
    if old and new and old.path != new.path:
        return ["path"]
    return [name for name, it in aspects.items() if not old or old.aspects.get(name) != it]


def _at_stake(old: SchemaObject | None, new: SchemaObject) -> list[str]:
    """The aspects that undo writes."""
    is_remade = old and old.path == new.path and _must_be_remade(old, new)
    is_retyped = old and old.type != new.type and old.path == new.path
    return [*_changed((None if is_remade else old, new)), *(["default"] if is_retyped else [])]


def _must_be_remade(old: SchemaObject, new: SchemaObject) -> bool:
    return old.kind not in _CHANGED_IN_PLACE and old.definition != new.definition


def _order(it: SchemaObject) -> tuple[int, int, int, int]:
    """A partition's index comes before its parent's, which then adopts it."""
    rank = _ORDER.index(it.kind) if it.kind in _ORDER else len(_ORDER)
    return rank, _CONSTRAINTS.get(it.variety or "", 1), -it.depth, it.oid


def _creating(objects: Iterable[SchemaObject]) -> list[str]:
    return [sql for it in objects if (sql := it.creating)]


def _conflict(it: SchemaObject, what: str) -> Conflict:
    return Conflict(SCHEMA, f"{it.kind} {it.name}", f"The {it.kind} {it.name} {what}.")
