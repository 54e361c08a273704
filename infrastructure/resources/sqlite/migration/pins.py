"""What an approval of a step fixes, and what the reviewer is told beside its items."""

import hashlib
from collections.abc import Iterator

import apsw

from .....domain.effect import Batch
from ...sql.approval.digest import hash_sum
from .rows import meaning
from .steps import Reshaping, SchemaStep


def fingerprint_of(step: SchemaStep, varies: bool) -> str:
    """Not of the cells that it only copies or respells, which the application goes on changing.

    Where it `varies`, by the clock or at random, that leaves which of the old cells it overwrites,
    and in which tables the reviewer was told to expect other values.
    """
    if not isinstance(step, Reshaping):
        return _hash(step.items)
    batches = step.data.batches()
    if varies:
        cells = (it for batch in batches for it in _overwritten(batch, step.old_columns_in(batch)))
        return _hash([step.items, unpinned_in(step), hash_sum(cells)])
    return _hash(
        [step.items, step.given, hash_sum(it for batch in batches for it in _pinned(batch))]
    )


def unpinned_in(step: SchemaStep) -> list[str]:
    gaining = {it.collection for it in step.data.counts if it.inserted}
    for batch in step.data.batches():
        if any(_changed(batch, at, gained=True) for at in range(len(batch.changes))):
            gaining.add(batch.collection)
    gaining |= {name.rpartition(".")[0] for name, _ in _given(step)}
    return [f"the new values of {name}" for name in sorted(gaining)]


def notes_on(step: SchemaStep) -> list[str]:
    return [f"Every row gets {value[:200]} in {name}." for name, value in _given(step)]


def _given(step: SchemaStep) -> Iterator[tuple[str, str]]:
    if isinstance(step, Reshaping):
        for (_, new), given in zip(step.pairs, step.given, strict=True):
            for column, cell in given.items() if new else ():
                yield new.column(column).name if new else "", apsw.format_sql_value(cell)


def _pinned(batch: Batch) -> Iterator[object]:
    for at, (key, old, new) in enumerate(batch.changes):
        if not (old and new):
            yield batch.collection, old, new
        elif places := _changed(batch, at):
            yield batch.collection, key, [(n, old[n], new[n]) for n in places]


def _overwritten(batch: Batch, old_columns: range) -> Iterator[object]:
    for at, (key, old, new) in enumerate(batch.changes):
        if not (old and new):
            yield batch.collection, old, bool(new)
        elif places := [n for n in _changed(batch, at) if n in old_columns]:
            yield batch.collection, key, [(n, old[n]) for n in places]


def _hash(pinned: object) -> str:
    return hashlib.sha256(ascii(pinned).encode()).hexdigest()


def _changed(batch: Batch, at: int, *, gained: bool = False) -> list[int]:
    """The places of a row's cells that change, or of those of them that then hold a value."""
    _, old, new = batch.changes[at]
    cells = enumerate(zip(old, new, strict=True)) if old and new else ()
    return [n for n, (a, b) in cells if meaning(a) != meaning(b) and not (gained and b is None)]
