"""Writes captured rows again, inside a transaction that an engine has opened.

For each rewrite: find its place in the database's history, find its tables, and reverse the rows
that can be.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

from .....application.ports.resource import ResourceConfig, RewritesLost, UndoConflict
from .....application.ports.rewrite import Commit, Marker, Rewrite, Rewritten
from .....domain.effect import Batch, Effect
from ....journal.packing import PackedEffect
from ...common.effects import as_made, inverted, joined
from ...common.triage import Triage
from .. import conflicts
from ..schema import Schema, Table
from .history import Place
from .identity import in_present_names
from .links import Links
from .rows import Rows
from .transaction import RowTransaction, held_too_long

_ALREADY = (
    "The database shows that an earlier rollback undid this action. The ledger has no record of "
    "that rollback, so it was probably restored from a backup."
)


class RowWriter(RowTransaction):
    def __init__(self, schema: Schema[Table], config: ResourceConfig) -> None:
        super().__init__(schema, config)
        self._links = Links(schema)

    @abstractmethod
    def commit(self, receipt: str) -> Marker: ...

    @abstractmethod
    def mark_undone(self, commit: Commit) -> Place:
        """Only if its place is `in step`. Returns its place before that."""

    @abstractmethod
    def mark_standing(self, commit: Commit) -> None:
        """After `mark_undone`, for a rewrite that leaves some of the action in effect."""

    def write(self, rewrite: Rewrite) -> Rewritten:
        history = rewrite.history
        with self.savepoint():
            place = self.mark_undone(history) if history else "in step"
            if place == "undone" and not rewrite.is_redo:
                return Rewritten(checks=("history",), unverified=_ALREADY, already_undone=True)
            if place == "missing":
                raise UndoConflict([conflicts.not_held()])
            if place != "in step":
                kind = RewritesLost if place == "as executed" else UndoConflict
                raise kind([conflicts.out_of_step()])
            written = self._write(rewrite)
            if history and (rewrite.is_redo or written.left):
                self.mark_standing(history)
        if self.seconds_left < 0:
            raise held_too_long(self.config)
        return replace(written, checks=("history", *written.checks)) if history else written

    def _write(self, rewrite: Rewrite) -> Rewritten:
        given = [it for it in map(as_made, rewrite.reverses) if it.counts]
        if not given:
            return Rewritten(checks=("items",))
        is_plain = len(given) == 1 and not (rewrite.history and rewrite.history.rewritten_in)
        parts = given if is_plain else map(_reversible, given)
        found = [in_present_names(it, self.find_table) for it in parts]
        effect, doubt = joined([it for it, _ in found]), next((it for _, it in found if it), None)
        effect = effect if len(given) == 1 else _reversible(effect)
        triage = Triage(Rows(self, effect, self._links, not is_plain), effect, rewrite)
        try:
            written = triage.run(may_have_followers=self._links.has_absent_parents)
        finally:
            if triage.has_met_conflicts:
                self._links.remember(effect, triage.fate_of)
        real = written.effect or (None if effect is given[0] else inverted(effect))
        return replace(written, effect=real, unverified=doubt or written.unverified)


def _reversible(effect: Effect) -> Effect:
    """Less what triggers wrote into a table after its columns had changed. They are asked anew."""
    columns: dict[str, list[str]] = {}

    def batches() -> Iterator[Batch]:
        for batch in effect.batches():
            if columns.setdefault(batch.collection, [*batch.columns]) == [*batch.columns]:
                yield batch
            elif len(batch.by_trigger) < len(batch.changes):
                raise UndoConflict([conflicts.columns_changed(batch.collection)])

    same = PackedEffect.of(batches())
    return effect if same.counts == effect.counts else same
