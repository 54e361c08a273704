"""Effects as compressed parts, so that a million changes never sit in memory at once.

A part is one batch as two lines of JSON in a zlib stream. Bytes are written `{"b": base64}`.
"""

import base64
import gc
import json
import struct
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...domain.effect import Batch, Change, ChangeCount, Effect, orphans_mark
from .spool import Spool

BATCH_ITEMS = 2_000
BATCH_BYTES = 8 * 2**20
_SMALL_BYTES = 1_024
_SMALL_ITEMS = 20
_ONE_STORED_BLOCK = b"\x78\x01\x01"
"""A zlib header (RFC 1950), and the start of a last block that is not compressed (RFC 1951)."""


def _wrap(value: object) -> dict[str, str]:
    if isinstance(value, bytes):
        return {"b": base64.b64encode(value).decode()}
    raise TypeError(f"A cell cannot be a {type(value).__name__}.")


def _unwrap(value: dict[str, Any]) -> bytes:
    return base64.b64decode(value["b"])


encode_cells = json.JSONEncoder(separators=(",", ":"), default=_wrap, check_circular=False).encode
decode_cells = json.JSONDecoder(object_hook=_unwrap).decode


def pack(batch: Batch) -> bytes:
    head: dict[str, Any] = {
        "collection": batch.collection,
        "columns": batch.columns,
        "layout": batch.layout,
        "scope_column": batch.scope_column,
        "destructive": batch.destructive,
        "attachments": batch.attachments,
    }
    if batch.by_trigger:
        head["by_trigger"] = batch.by_trigger
    text = f"{json.dumps(head)}\n{encode_cells(batch.changes)}".encode()
    if len(text) > _SMALL_BYTES:
        return zlib.compress(text, 1)
    # Compressing so little would cost more, in set-up and releasing the GIL, than it saves.
    lengths = struct.pack("<HH", len(text), len(text) ^ 0xFFFF)
    return _ONE_STORED_BLOCK + lengths + text + zlib.adler32(text).to_bytes(4)


def unpack(part: bytes) -> Batch:
    text = part[7:-4] if part.startswith(_ONE_STORED_BLOCK) else zlib.decompress(part)
    head, _, changes = text.decode().partition("\n")
    # Thousands of new lists would set the collector off many times, which takes longer than the
    # decoding does. They hold no cycle.
    if collecting := gc.isenabled():
        gc.disable()
    try:
        return Batch(changes=list(map(tuple, decode_cells(changes))), **json.loads(head))
    finally:
        if collecting:
            gc.enable()


def chunked(changes: Iterable[Change]) -> Iterator[list[Change]]:
    """Cut changes into lists of a batch's size, which is fewer items where they are large."""
    chunk: list[Change] = []
    weight = 0
    for change in changes:
        chunk.append(change)
        for image in change[1:]:
            for cell in image or ():
                if type(cell) is str or type(cell) is bytes:
                    weight += len(cell)
        if len(chunk) >= BATCH_ITEMS or weight >= BATCH_BYTES:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


@dataclass(frozen=True)
class Part:
    collection: str
    size: int
    load: Callable[[], bytes]
    gaps: Sequence[int] = ()
    """The places of erased items. They count in `size`, so that every other keeps its place."""

    @property
    def places(self) -> Sequence[int]:
        """Those of its batch's changes."""
        return sorted({*range(self.size)} - {*self.gaps}) if self.gaps else range(self.size)


class PackedEffect(Effect):
    def __init__(
        self,
        counts: Iterable[ChangeCount],
        parts: Sequence[Part],
        attachments: Iterable[str] = (),
        erased: Mapping[str, int] | None = None,
    ) -> None:
        self.erased = dict(erased or {})
        self._counts = tuple(counts)
        self.parts = parts
        self.attachments = tuple(attachments)
        self._unpacked: Batch | None = None

    @classmethod
    def of(cls, batches: Iterable[Batch]) -> "PackedEffect":
        """Pack batches as they come, spilling to a temporary file."""
        spool = Spool()
        tallies: dict[str, list[int]] = {}
        parts: list[Part] = []
        attachments: set[str] = set()
        erased: dict[str, int] = {}
        for batch in batches:
            if not batch.changes:
                continue
            kinds = zip(tallies.get(batch.collection, (0, 0, 0, 0)), _tally(batch), strict=True)
            tallies[batch.collection] = [so_far + more for so_far, more in kinds]
            parts.append(Part(batch.collection, len(batch.changes), spool.add(pack(batch))))
            attachments.update(batch.attachments)
            erased |= orphans_mark(batch)
        counts = [
            ChangeCount(collection=name, inserted=new, updated=kept, deleted=gone, overwritten=lost)
            for name, (new, kept, gone, lost) in tallies.items()
        ]
        return cls(counts, parts, sorted(attachments), erased)

    @property
    def counts(self) -> tuple[ChangeCount, ...]:
        return self._counts

    def batches(self, collection: str | None = None) -> Iterator[Batch]:
        wanted = (it for it in self.parts if collection in (None, it.collection))
        return (self._batch(part) for part in wanted if part.size > len(part.gaps))

    def window(self, start: int, size: int) -> Iterator[tuple[Batch, Change]]:
        names = dict.fromkeys(part.collection for part in self.parts)
        places = {name: at for at, name in enumerate(names)}
        for part in sorted(self.parts, key=lambda it: places[it.collection]):
            if size > 0 and start < part.size:
                batch = self._batch(part)
                first, end = (bisect_left(part.places, it) for it in (start, start + size))
                yield from ((batch, change) for change in batch.changes[first:end])
                size -= part.size - start
            start = max(0, start - part.size)

    def _batch(self, part: Part) -> Batch:
        """A small effect is unpacked once, since each check reads it."""
        if self._unpacked:
            return self._unpacked
        packed = part.load()
        batch = unpack(packed)
        if len(self.parts) == 1 and part.size <= _SMALL_ITEMS and len(packed) <= _SMALL_BYTES:
            self._unpacked = batch
        return batch


def _tally(batch: Batch) -> tuple[int, int, int, int]:
    """How many are inserted, updated, deleted and overwritten."""
    inserted = deleted = 0
    for _, before, after in batch.changes:
        if before is None:
            inserted += 1
        elif after is None:
            deleted += 1
    updated = len(batch.changes) - inserted - deleted
    return inserted, updated, deleted, updated if batch.destructive else 0
