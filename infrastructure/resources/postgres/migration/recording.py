"""Runs one DDL statement, keeps what it loses, and rehearses its undo.

Only running a statement shows what it takes along. One that would lose anything is therefore taken
back, and run again once that has been read.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import psycopg

from .....application.ports.resource import UndoConflict
from .....domain.effect import HOLDS
from ....journal.packing import PackedEffect
from ...sql.approval.digest import hash_sum
from ...sql.migration.migrator import Untried
from ...sql.migration.steps import is_lost
from ..capture.write_counts import Writes
from ..session.scripts import SCHEMA, text_literal
from ..statements.schema_changes import Ddl
from .losses import Losses, checksum, position_of
from .objects import Pair, SchemaObject, Snapshot
from .owner import Owner
from .privileges import require_no_rows_written, require_within_limits
from .reversal import Reversal
from .steps import KnownTable, SchemaStep, relabelled_columns

_GUARD_WHAT_IS_NEW = (
    f"SELECT {SCHEMA}.cover(kind, id) FROM {SCHEMA}.gaps() "
    "WHERE cause IN ('new', 'ungranted') AND id <> ALL ($1::oid[])"
)


class TooLargeToTry(Untried):
    pairs: Sequence[Pair] = ()
    """What it is known to change."""


@dataclass(frozen=True)
class Recording:
    owner: Owner
    ddl: Ddl
    settings: Mapping[str, str]
    """Those of the proposer's session that decide what the statement means."""
    before: Snapshot
    may_be_slow: bool = True
    rehearses: bool = False

    def run(self) -> tuple[SchemaStep, Snapshot, str | None]:
        """Gives the step, the schema after it, and why its undo is not exact, if it is not."""
        db, before = self.owner.db, self.before
        db.run("SAVEPOINT ddl")
        after = self._apply()
        pairs = self._differences_to(after)
        require_within_limits(before, after, pairs)
        losses = Losses(self.owner, before, after, pairs, self.ddl)
        at_stake = self._at_stake(losses, pairs)
        sequences = [old for old, _ in pairs if old and old.kind == "sequence"]
        positions, sums = {}, []
        if at_stake or sequences:
            db.run("ROLLBACK TO ddl")
            self._require_small(at_stake, pairs)
            if tables := [it.table for it in losses.tables if it.kind == "table"]:
                self.owner.run(f"LOCK {', '.join(tables)} IN ACCESS EXCLUSIVE MODE")
            positions = {it.id: position_of(self.owner, it) for it in sequences}
            sums = self._checksums(losses.tables)
            losses.read_before()
            after = self._apply()
            pairs = self._differences_to(after)
        losses.read_after()
        db.run("RELEASE ddl")
        pairs += [(it, after.by_id[it.id]) for it in losses.emptied]
        pairs = [
            (old and replace(old, position=positions.get(old.id)), self._with_position(new))
            for old, new in pairs
        ]
        data = PackedEffect.of(batch for part in losses.parts for batch in part.batches())
        known = KnownTable.all_of(pairs, before, after)
        step = SchemaStep(pairs, data, losses.given, losses.casts, None, losses.converted, known)
        step = replace(step, relabelled=relabelled_columns(pairs, after))
        is_rehearsed = self.rehearses and pairs
        return step, after, self._rehearse(step, after, losses, sums) if is_rehearsed else None

    def require_small(self, table: str) -> None:
        """Before anything is run, for a statement that would read or rewrite that table."""
        found = self.owner.db.ask(f"pg_catalog.to_regclass({text_literal(table)})::pg_catalog.oid")
        if it := self.before.by_id.get(f"pg_class/{found[0]}/0"):
            self._require_small([it], ())

    def _apply(self) -> Snapshot:
        earlier = Writes.so_far(self.owner.db)
        self.owner.run(self.ddl.text, settings=self.settings)
        writes = Writes.so_far(self.owner.db).since(earlier)
        require_no_rows_written(self.owner, self.before, writes)
        if self.ddl.verb in ("create", "alter"):
            known = ",".join({str(it.oid) for it in self.before.by_id.values()})
            self.owner.run(_GUARD_WHAT_IS_NEW, f"{{{known}}}")
        return Snapshot.of(self.owner)

    def _differences_to(self, after: Snapshot) -> list[Pair]:
        """USING can change a column's values and leave its definition as it was."""
        pairs = self.before.differences_to(after)
        paired = {old.id for old, _ in pairs if old}
        return pairs + [
            (old, new)
            for old in self.before.by_id.values()
            if old.kind == "column" and old.own_name in self.ddl.converted and old.id not in paired
            if (new := after.by_id[old.id]).stamp != old.stamp
        ]

    def _with_position(self, it: SchemaObject | None) -> SchemaObject | None:
        is_sequence = it and it.kind == "sequence"
        return replace(it, position=position_of(self.owner, it)) if it and is_sequence else it

    def _at_stake(self, losses: Losses, pairs: Sequence[Pair]) -> list[SchemaObject]:
        """The rehearsal would build a dropped index again, and check a dropped constraint."""
        rebuilt = [
            self.before.table_of(old)
            for old, new in pairs
            if old and old.kind in ("index", "constraint", "column")
            if not new or old.not_null != new.not_null
        ]
        return list({it.id: it for it in (*losses.tables, *rebuilt)}.values())

    def _require_small(self, tables: Iterable[SchemaObject], pairs: Sequence[Pair]) -> None:
        most = self.owner.config.limits.large_table_rows
        large = {}
        for it in () if self.may_be_slow else tables:
            if it.kind == "table" and self._has_more_than(most, it):
                rows = self.owner.one(
                    f"SELECT reltuples::int8::text FROM pg_class WHERE oid = {it.oid}"
                )
                size = f"about {int(rows):,}" if rows and int(rows) > most else f"over {most:,}"
                large[it.place] = size
        if large:
            untried = TooLargeToTry.too_large(large)
            untried.pairs = pairs
            raise untried

    def _has_more_than(self, most: int, table: SchemaObject) -> bool:
        with self.owner.thrown_away():
            return bool(self.owner.one(f"SELECT 'x' FROM {table.table} OFFSET {most} LIMIT 1"))

    def _checksums(self, tables: Sequence[SchemaObject]) -> list[list[int]]:
        if not self.rehearses:
            return []
        return [
            checksum(self.owner, it.table, [c.own_name for c in self.before.stored_in(it)])
            for it in tables
        ]

    def _rehearse(
        self, step: SchemaStep, after: Snapshot, losses: Losses, sums: list[list[int]]
    ) -> str | None:
        with self.owner.thrown_away():
            try:
                final = Reversal(self.owner, step, after, is_rehearsal=True).run()
                if self._checksums(losses.tables) != sums:
                    return "Its data did not come back as it was."
            except UndoConflict as conflict:
                return conflict.conflicts[0].reason
            except psycopg.errors.ObjectNotInPrerequisiteState:
                return "A materialized view did not get its rows back."
        for path in sorted(self.before.by_path.keys() | final.by_path.keys()):
            was, now = self.before.by_path.get(path), final.by_path.get(path)
            if (it := was or now) and not (was and now and was.aspects == now.aspects):
                return f"The {it.kind} {it.name} did not come back as it was."
        return None


def fingerprint_of_step(step: SchemaStep) -> bytes:
    """The same for two runs of a statement that change and lose the same.

    A capture trigger's name holds an OID, and the values in a new column may be drawn at random.
    """
    shown = [
        [it and it.aspects for it in pair]
        for pair in step.pairs
        if all(it is None or it.variety != "capture" for it in pair)
    ]
    whole = hashlib.sha256(json.dumps(sorted(map(json.dumps, shown))).encode())
    lost = hash_sum(
        (batch.layout[HOLDS], old, new)
        for batch in step.data.batches()
        if is_lost(batch)
        for _, old, new in batch.changes
    )
    whole.update(str(lost).encode())  # The rows may be stored in another order.
    return whole.digest()
