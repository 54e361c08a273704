"""Which rows belong together, going by foreign keys."""

from collections.abc import Collection, Iterator, Sequence

from .....domain.effect import Batch, Cell, Effect, Image
from .....domain.merge import Conflict
from ...common.items import STAYING, Fate, FateOf
from .. import conflicts
from ..keys import key_text
from ..schema import ForeignKey, Schema, Table

_Value = tuple[Cell, ...]


class Links:
    def __init__(self, schema: Schema[Table]) -> None:
        self._schema = schema
        self._absent: dict[int, Fate] = {}
        """The parents that this transaction has not put back. Another row may have their key."""

    @property
    def has_absent_parents(self) -> bool:
        return bool(self._absent)

    def remember(self, effect: Effect, fate_of: FateOf) -> None:
        """For the actions that are undone after this one."""
        self._absent |= self._staying_parents(effect, fate_of)[0]

    def followers(self, effect: Effect, fate_of: FateOf) -> Iterator[tuple[Conflict, Fate]]:
        """A child does not come back without its parent, or go while a new parent stays."""
        absent, present = self._staying_parents(effect, fate_of)
        if not (absent or present or self._absent):
            return
        for batch, link in self._as_children(effect):
            for key, old, new, is_new in _moves(batch, link.columns):
                if old and (fate := absent.get(it := _name(link, old)) or self._absent.get(it)):
                    yield conflicts.without_parent(link, key, key_text(old)), fate
                elif new and is_new and (fate := present.get(_name(link, new))):
                    yield conflicts.with_parent(link, key, key_text(new)), fate

    def waiting_parents(
        self, effect: Effect, fate_of: FateOf, tables: Collection[str]
    ) -> Iterator[tuple[Conflict, Fate]]:
        """In these tables, a deleted row comes back only with all of its children."""
        awaited = {
            _name(link, old)
            for batch, link in self._as_children(effect)
            for key, old, _, _ in _moves(batch, link.columns)
            if old and link.parent in tables and fate_of(batch.collection, key) == "left"
        }
        for batch, link in self._as_parents(effect) if awaited else ():
            for key, old, new, _ in _moves(batch, link.parent_columns):
                if old and not new and _name(link, old) in awaited:
                    yield conflicts.without_children(batch.collection, key), "left"

    def with_companions(self, effect: Effect, wanted: set[int]) -> set[int]:
        """Also the parents that these rows need back, and the children that must go with them."""
        wanted, size = set(wanted), -1
        while size < (size := len(wanted)):
            needed, going = set[int](), set[int]()
            for batch, link in self._as_children(effect):
                for key, old, _, _ in _moves(batch, link.columns):
                    if old and hash((batch.collection, key)) in wanted:
                        needed.add(_name(link, old))
            for batch, link in self._as_parents(effect):
                for key, old, new, _ in _moves(batch, link.parent_columns):
                    if old and _name(link, old) in needed:
                        wanted.add(hash((batch.collection, key)))
                    if new and hash((batch.collection, key)) in wanted:
                        going.add(_name(link, new))
            for batch, link in self._as_children(effect) if going else ():
                for key, _, new, _ in _moves(batch, link.columns):
                    if new and _name(link, new) in going:
                        wanted.add(hash((batch.collection, key)))
        return wanted

    def _staying_parents(
        self, effect: Effect, fate_of: FateOf
    ) -> tuple[dict[int, Fate], dict[int, Fate]]:
        """Those that stay away, and the new ones that stay."""
        absent, present = dict[int, Fate](), dict[int, Fate]()
        for batch, link in self._as_parents(effect):
            for key, old, new, is_new in _moves(batch, link.parent_columns):
                if (fate := fate_of(batch.collection, key)) and fate in STAYING:
                    if old:
                        absent[_name(link, old)] = fate
                    elif new and is_new:
                        present[_name(link, new)] = fate
        return absent, present

    def _as_children(self, effect: Effect) -> Iterator[tuple[Batch, ForeignKey]]:
        for count in effect.counts:
            if links := self._schema.tables[count.collection].foreign_keys:
                yield from ((b, link) for b in effect.batches(count.collection) for link in links)

    def _as_parents(self, effect: Effect) -> Iterator[tuple[Batch, ForeignKey]]:
        for count in effect.counts:
            links = {it.parent_columns: it for it in self._schema.referring_to(count.collection)}
            for batch in effect.batches(count.collection) if links else ():
                yield from ((batch, link) for link in links.values())


def _moves(
    batch: Batch, columns: Sequence[str]
) -> Iterator[tuple[str, _Value | None, _Value | None, bool]]:
    """Each row in which these columns changed: its key, both values, and whether it is new."""
    if not set(columns) <= set(batch.columns):
        return
    places = [batch.columns.index(column) for column in columns]

    def value(image: Image | None) -> _Value | None:
        cells = tuple(image[at] for at in places) if image else (None,)
        return None if None in cells else cells

    for key, before, after in batch.changes:
        if (old := value(before)) != (new := value(after)):
            yield key, old, new, before is None


def _name(link: ForeignKey, value: _Value) -> int:
    """A child's column may have another type than its parent's."""
    return hash((link.parent, link.parent_columns, *map(str, value)))
