"""Takes an item out of an effect. Only the parts that held it are written again."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ...application.audit.ports import Links
from ...application.ports.resource import Link
from ...domain.aggregate import Ref
from ...domain.effect import (
    ORPHANS,
    Batch,
    Cell,
    Change,
    ChangeCount,
    affected_count,
    orphans_mark,
    summed,
)
from ..journal.entries import PendingContents, manifest_of
from ..journal.packing import PackedEffect, Part, pack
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


@dataclass(frozen=True)
class Reducer:
    lineage: Lineage
    links: Links
    spool: Spool = field(default_factory=Spool)
    _known_links: dict[frozenset[str], Sequence[Link]] = field(default_factory=dict)

    def reduce(self, kept: KeptEffect, contents: PendingContents) -> Reduced | None:
        """None if it holds neither the item nor a child. New entries are added to `contents`."""
        it, places = Reduced(), dict[int, list[int]]()
        for number, batch in kept.numbered(self.lineage.collections.__contains__):
            changes = enumerate(batch.changes)
            places[number] = [at for at, c in changes if self.lineage.has_change(kept, batch, c)]
            it.taken += ((subset(batch, [at]), batch.changes[at]) for at in places[number])
        deleted = {key for _, (key, _, after) in it.taken if after is None}
        gone = deleted | self._deleted_after(kept)
        links = self._links_to_it(kept, bool(it.taken)) if gone else []
        if not (it.taken or links):
            return None
        effect, attachments = kept.effect, set[str]()
        parts, refs = list(effect.parts), [ref for _, _, ref in kept.entry.value["parts"]]
        erased = Counter(effect.erased)
        wanted = self.lineage.collections | {link.child for link in links}
        for number, batch in kept.numbered(wanted.__contains__):
            part, own = parts[number], places.get(number, [])
            rest = _with_orphans(_without(batch, own, self.lineage.keys), links, gone)
            attachments.update(rest.attachments)
            if rest != batch:
                erased.update(orphans_mark(rest))
                gaps = sorted([*part.gaps, *(part.places[at] for at in own)])
                parts[number] = Part(part.collection, part.size, self.spool.add(pack(rest)), gaps)
                it.old_parts.append(refs[number])
                refs[number] = contents.add(parts[number].load)
        if not it.old_parts:
            return None
        attachments.update(() if it.taken else effect.attachments)
        erased.update(batch.collection for batch, _ in it.taken)
        counts = _less(effect.counts, PackedEffect.of(batch for batch, _ in it.taken).counts)
        it.attachments = sorted(attachments)
        it.ref = contents.note(
            manifest_of(PackedEffect(counts, parts, it.attachments, erased), refs)
        )
        return it

    def _deleted_after(self, kept: KeptEffect) -> set[str]:
        """Its children are often deleted first, by an action of their own."""
        owner = kept.entry.owner
        return {key for key, at in self.lineage.deletions if owner and owner.at < at}

    def _links_to_it(self, kept: KeptEffect, holds_it: bool) -> list[Link]:
        """Only for an action that is to be undone, so that others need no resource that is up."""
        owner, counts = kept.entry.owner, kept.effect.counts
        has_others = affected_count(counts) > holds_it
        if not (owner and (kept.is_execution or kept.is_rewrite) and has_others):
            return []
        names = frozenset(it.collection for it in counts)
        if names not in self._known_links:
            self._known_links[names] = self.links(names)
        return [it for it in self._known_links[names] if it.parent in self.lineage.collections]


def _with_orphans(batch: Batch, links: Iterable[Link], parents: Collection[str]) -> Batch:
    orphans = set(batch.layout.get(ORPHANS, ()))
    for link in links:
        if link.child == batch.collection and set(link.columns) <= set(batch.columns):
            places = [batch.columns.index(column) for column in link.columns]
            for key, before, after in batch.changes:
                cells = [before[at] for at in places] if before else [None]
                is_kept = after is not None and cells == [after[at] for at in places]
                if None not in cells and not is_kept and link.key_of(cells) in parents:
                    orphans.add(key)
    if not orphans:
        return batch
    own = sorted(orphans.intersection(key for key, _, _ in batch.changes))
    return replace(batch, layout={**batch.layout, ORPHANS: own})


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
