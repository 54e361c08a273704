"""For each tag, the positions that bear it: one bitmap for each block of the log.

Any combination of filters is then an AND of a few small numbers. It costs about the same at any
size of log, and leaves an engine's planner nothing to get wrong.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from ...database.base import Database, among, marks

BLOCK = 4_096

Blocks = dict[int, int]
"""For each block's number, its bits. Bit `i` of block `b` is position `b * BLOCK + i`."""


def blocks_of(positions: Iterable[int]) -> Blocks:
    blocks: Blocks = defaultdict(int)
    for position in positions:
        blocks[position // BLOCK] |= 1 << position % BLOCK
    return blocks


def positions_in(block: int, bits: int, *, descending: bool) -> Iterator[int]:
    while bits:
        bit = (bits if descending else bits & -bits).bit_length() - 1
        yield block * BLOCK + bit
        bits ^= 1 << bit


def bearing_any(db: Database, tags: Sequence[str], first: int, last: int) -> Blocks:
    found: Blocks = defaultdict(int)
    for block, bits in db.execute(
        f"SELECT block, bits FROM bitmaps WHERE tag IN ({marks(tags)}) AND block BETWEEN ? AND ?",
        (*tags, first, last),
    ):
        found[block] |= _unpacked(bits)
    return found


def populations(db: Database, facet: str) -> dict[str, int]:
    """How many positions bear each value of one facet."""
    rows = db.execute(
        "SELECT tag, sum(population) FROM bitmaps WHERE tag > ? AND tag < ? GROUP BY tag",
        (f"{facet}:", f"{facet};"),
    )
    return {tag.partition(":")[2]: count for tag, count in rows}


class Tagging:
    """Changes that are gathered, so that each bitmap is written once."""

    def __init__(self) -> None:
        self._added: dict[tuple[str, int], int] = defaultdict(int)
        self._removed: dict[tuple[str, int], int] = defaultdict(int)

    def add(self, tags: Collection[str], positions: Iterable[int]) -> None:
        _mark(self._added, tags, positions)

    def remove(self, tags: Collection[str], positions: Iterable[int]) -> None:
        _mark(self._removed, tags, positions)

    def write(self, db: Database) -> None:
        by_block: dict[int, list[str]] = defaultdict(list)
        for tag, block in sorted(self._added.keys() | self._removed.keys()):
            by_block[block].append(tag)
        rows = []
        for block, tags in by_block.items():
            kept = _kept(db, block, tags)
            for tag in tags:
                bits = kept.get(tag, 0) & ~self._removed[tag, block] | self._added[tag, block]
                rows.append((tag, block, _packed(bits), bits.bit_count()))
        db.execute_many(
            "INSERT INTO bitmaps VALUES (?, ?, ?, ?) ON CONFLICT (tag, block) "
            "DO UPDATE SET bits = excluded.bits, population = excluded.population",
            rows,
        )


def _kept(db: Database, block: int, tags: Sequence[str]) -> dict[str, int]:
    rows = among(db, f"SELECT tag, bits FROM bitmaps WHERE block = {block:d} AND tag", tags)
    return {tag: _unpacked(bits) for tag, bits in rows}


def _mark(into: dict[tuple[str, int], int], tags: Collection[str], at: Iterable[int]) -> None:
    for block, bits in blocks_of(at).items():
        for tag in tags:
            into[tag, block] |= bits


def _packed(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")


def _unpacked(packed: bytes) -> int:
    return int.from_bytes(packed, "little")
