"""Turns the row versions that the triggers captured into each row's net change.

Triggers fire in no reliable order, and a row can be touched many times. Each version has its own
place (ctid) until the transaction ends, so versions are chained by place. Rows wait in a file,
and only numbers stay in memory.
"""

import marshal
from array import array
from collections.abc import Iterator

from .....application.ports.resource import ResourceConfig
from .....domain.effect import Change, Image
from ...sql.keys import key_text
from ..catalog.model import Catalog, PgTable
from ..session.errors import schema_changed
from ..session.records import cells_of, fingerprint
from .row_spool import RowSpool

_NONE = -1


class TableCapture:
    """What was captured for one table and its partitions."""

    def __init__(self, table: PgTable, catalog: Catalog, config: ResourceConfig) -> None:
        self.table, self._catalog, self._config = table, catalog, config
        self._rows, self._olds, self._news = RowSpool(), array("q"), array("q")
        self.depths = array("H")
        """How deep within triggers each capture was made."""
        self._leaves: dict[int, tuple[int, int, list[int] | None]] = {}
        """For each partition: its number, its width, and where the table's columns are in it."""
        self._key_at = [table.stored.index(column) for column in table.key]

    def add(
        self, relation: int, old_place: str, new_place: str, old: str, new: str, depth: int
    ) -> None:
        if relation not in self._leaves:
            names = [column.name for column in self._catalog.relations[relation].columns]
            order = [names.index(column) for column in self.table.stored]
            plain = order == list(range(len(names)))
            self._leaves[relation] = len(self._leaves), len(names), None if plain else order
        leaf = self._leaves[relation][0]
        self._olds.append(_place(leaf, old_place))
        self._news.append(_place(leaf, new_place))
        self._rows.add(relation, old or "", new or "")
        self.depths.append(depth)

    def changes(self, *, inserted_into: bool) -> Iterator[tuple[Change, int]]:
        """Each touched row, including any that ended as it began, and its least depth."""
        firsts, lasts, depths = self._chains(inserted_into)
        gone = [n for n in range(len(firsts)) if lasts[n] == _NONE]
        come = [n for n in range(len(firsts)) if firsts[n] == _NONE] if gone else []
        if come:  # A row that is deleted and inserted again is one row.
            by_key: dict[bytes | str, list[int]] = {}
            for n in reversed(come):
                by_key.setdefault(self._identity(self._image(lasts[n], 2)), []).append(n)
            for n in gone:
                if twins := by_key.get(self._identity(self._image(firsts[n], 1))):
                    twin = twins.pop()
                    lasts[n], lasts[twin] = lasts[twin], _NONE
                    depths[n] = min(depths[n], depths[twin])
        seen: dict[int, int] = {}
        for first, last, depth in zip(firsts, lasts, depths, strict=True):
            before = None if first == _NONE else self._image(first, 1)
            after = None if last == _NONE else self._image(last, 2)
            if (image := after if before is None else before) is not None:
                yield (self._key(image, seen), before, after), depth

    def trigger_columns(self, own_depth: int) -> list[int]:
        """The places of columns that no statement changed, if triggers wrote here as well."""
        own = [n for n, depth in enumerate(self.depths) if depth <= own_depth]
        inserts, deletes = (any(it[n] == _NONE for n in own) for it in (self._olds, self._news))
        if len(own) in (0, len(self.depths)) or (inserts and deletes):  # Or it may have replaced.
            return []
        kept = set(range(len(self.table.stored)))
        for n in own:
            if _NONE not in (self._olds[n], self._news[n]):
                old, new = self._image(n, 1), self._image(n, 2)
                kept = {at for at in kept if old[at] == new[at]}
        return sorted(kept)

    def _chains(self, inserted_into: bool) -> tuple["array[int]", "array[int]", "array[int]"]:
        """For each row, the captures that hold its first and last state, and its least depth."""
        olds, news = self._olds, self._news
        made = set(news) - {_NONE}
        replaced_by = {place: n for n, place in enumerate(olds) if place in made}
        del made
        moves = bytearray(len(olds) + 1)
        if len(self._leaves) > 1:
            for n in range(1, len(olds)):
                moves[n] = self._is_move(n, inserted_into)
        firsts, lasts, depths = array("l"), array("l"), array("H")
        for first, place in enumerate(olds):
            if place in replaced_by or moves[first]:
                continue
            last, depth = first, self.depths[first]
            while news[last] in replaced_by or moves[last + 1]:
                last = replaced_by.get(news[last], last + 1)
                depth = min(depth, self.depths[last])
            if place != _NONE or news[last] != _NONE:
                firsts.append(_NONE if place == _NONE else first)
                lasts.append(_NONE if news[last] == _NONE else last)
                depths.append(depth)
        return firsts, lasts, depths

    def _is_move(self, n: int, inserted_into: bool) -> bool:
        """A row that changes partition shows as a delete, with an insert straight after it."""
        olds, news = self._olds, self._news
        if news[n - 1] != _NONE or olds[n] != _NONE or olds[n - 1] >> 48 == news[n] >> 48:
            return False
        if not inserted_into:
            return True
        old, new = self._image(n - 1, 1), self._image(n, 2)
        return any(old[at] == new[at] for at in self._key_at)

    def _image(self, number: int, side: int) -> Image:
        row = self._rows[number]
        _, width, order = self._leaves[row[0]]
        cells = cells_of(str(row[side])) if width else []
        if len(cells) != width:
            raise schema_changed(self._config)
        return cells if order is None else [cells[at] for at in order]

    def _identity(self, image: Image) -> bytes | str:
        if self._key_at:
            return marshal.dumps([image[at] for at in self._key_at], 2)
        return fingerprint(image)

    def _key(self, image: Image, seen: dict[int, int]) -> str:
        if self._key_at:
            return key_text([image[at] for at in self._key_at])
        name = fingerprint(image)[:12]
        number = int(name, 16)
        seen[number] = seen.get(number, 0) + 1
        return f"#{name}" if seen[number] == 1 else f"#{name}-{seen[number]}"


def _place(leaf: int, ctid: str | None) -> int:
    if ctid is None:
        return _NONE
    block, _, offset = ctid[1:-1].partition(",")
    return leaf << 48 | int(block) << 16 | int(offset)
