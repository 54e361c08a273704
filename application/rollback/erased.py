"""What a rollback or a redo says of the items that were erased from an action's changes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...domain.effect import ORPHANS, Incomplete
from ...domain.merge import Conflict
from ..ports.resource import UndoConflict
from ..ports.rewrite import Rewrite, Rewritten, Writer, Written


def write_all_but_erased(writer: Writer, rewrite: Rewrite) -> Rewritten:
    """Erased items are a conflict that no choice settles, so they are always left."""
    if not (erased := _erased_from(rewrite.reverses)):
        return writer.write(rewrite)
    conflicts = [Conflict(name, None, _reason(name, count)) for name, count in erased.items()]
    if not (rewrite.skips_items and any(it.effect.counts for it in rewrite.reverses)):
        raise UndoConflict(conflicts)
    it = writer.write(replace(rewrite, erased=conflicts))
    if it.left is None:  # The resource already held it as undone.
        return it
    return replace(it, left=Incomplete(it.left, erased), left_count=it.left_count + erased.total())


def orphans(parts: Sequence[Written]) -> Iterator[Conflict]:
    """Rows whose parent was erased. The database cannot tell if another row has its key now."""
    for part in (it for it in parts if it.effect.erased):
        for batch in part.effect.batches():
            marked = set(batch.layout.get(ORPHANS, ()))
            for key in (key for key, _, _ in batch.changes if key in marked):
                reason = f"Row {key} of {batch.collection} belongs to a row that was erased."
                yield Conflict(batch.collection, key, reason)


def _erased_from(parts: Sequence[Written]) -> Counter[str]:
    return sum((Counter(it.effect.erased) for it in parts), Counter())


def _reason(collection: str, count: int) -> str:
    items = f"{count:,} items of {collection} were" if count > 1 else f"An item of {collection} was"
    return f"{items} erased from the ledger. What was erased cannot come back."
