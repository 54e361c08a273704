"""Takes an item out of an effect. Only the parts that held it are written again."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...domain.aggregate import Ref
from ...domain.effect import Batch, Cell, Change, ChangeCount, summed
from ...domain.errors import ContentsUnavailable
from ..journal.entries import PendingContents, manifest_of
from ..journal.packing import PackedEffect, Part, pack, unpack
from ..journal.spool import Spool
from ..resources.common.effects import subset
from ..resources.folder import items as files
from . import images
from .lineage import KeptEffect, Lineage


@dataclass
class Reduced:
    """An effect without the item."""

    ref: Ref = ""
    attachments: Collection[str] = ()
    old_parts: list[Ref] = field(default_factory=list)
    taken: list[tuple[Batch, Change]] = field(default_factory=list)
    """Each with a batch of only that change."""


def reduced(
    kept: KeptEffect, lineage: Lineage, contents: Callable[[], PendingContents], spool: Spool
) -> Reduced | None:
    """None if it does not hold the item. The new entries are added to `contents`."""
    found = _places_in(kept, lineage)
    if not found:
        return None
    it, effect = Reduced(), kept.effect
    parts, refs = list(effect.parts), [ref for _, _, ref in kept.entry.value["parts"]]
    attachments = set[str]()
    for number, part in enumerate(effect.parts):
        if part.collection not in lineage.collections:
            continue
        with suppress(ContentsUnavailable):
            batch, places = unpack(part.load()), found.get(number, [])
            it.taken += ((subset(batch, [at]), batch.changes[at]) for at in places)
            rest = _without(batch, places, lineage.keys)
            attachments.update(rest.attachments)
            if rest != batch:
                gaps = sorted([*part.gaps, *(part.places[at] for at in places)])
                parts[number] = Part(part.collection, part.size, spool.add(pack(rest)), gaps)
                it.old_parts.append(refs[number])
                refs[number] = contents().add(parts[number].load)
    erased = Counter(effect.erased) + Counter(batch.collection for batch, _ in it.taken)
    counts = _less(effect.counts, PackedEffect.of(batch for batch, _ in it.taken).counts)
    it.attachments = sorted(attachments)
    it.ref = contents().note(manifest_of(PackedEffect(counts, parts, it.attachments, erased), refs))
    return it


def _places_in(kept: KeptEffect, lineage: Lineage) -> dict[int, list[int]]:
    """By part."""
    found = {}
    for number, part in enumerate(kept.effect.parts):
        if part.collection in lineage.collections:
            with suppress(ContentsUnavailable):
                batch = unpack(part.load())
                changes = enumerate(batch.changes)
                if places := [at for at, it in changes if lineage.has_change(kept, batch, it)]:
                    found[number] = places
    return found


def _without(batch: Batch, places: Collection[int], keys: Collection[str]) -> Batch:
    rest = batch
    if places:
        rest = subset(batch, (at for at in range(len(batch.changes)) if at not in places))
    if batch.layout.get("checksum"):  # Of all of a dropped table's rows. Undo then works it out.
        rest = replace(rest, layout={**rest.layout, "checksum": None})
    return _of_other_files(rest, keys) if images.is_of_files(batch) else rest


def _of_other_files(batch: Batch, paths: Collection[str]) -> Batch:
    """A file that was a hard link to the item comes back as a file of its own."""

    def unlinked(item: files.Item | None) -> list[Cell] | None:
        if item and item.hard_link_to in paths:
            item = item._replace(hard_link_to=None)
        return item and list(item)

    shifts = [files.shift_of(change[1:]) for change in batch.changes]
    needed = {item.sha256 for shift in shifts if (item := files.lost(shift))}
    layout = dict(batch.layout)
    if "times" in layout:
        layout["times"] = {path: it for path, it in layout["times"].items() if path not in paths}
    return replace(
        batch,
        changes=[
            (it[0], unlinked(old), unlinked(new))
            for it, (old, new) in zip(batch.changes, shifts, strict=True)
        ],
        layout=layout,
        attachments=[it for it in batch.attachments if it in needed],
    )


def _less(counts: Iterable[ChangeCount], taken: Iterable[ChangeCount]) -> list[ChangeCount]:
    negated = (
        it.model_copy(update={name: -n for name, n in it if name != "collection"}) for it in taken
    )
    return [it for it in summed([*counts, *negated]) if it.total]
