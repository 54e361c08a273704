"""One path's change between two snapshots, and whether undo can take it back."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..items import Shift
from ..paths import name_of
from .entries import Entry

_MOST_NAMED = 8


class Change(NamedTuple):
    old: Entry | None
    new: Entry | None

    @property
    def is_real(self) -> bool:
        """Not if only a time has moved, a cache was made, or the settings now cover it."""
        old, new = self
        if old is None or new is None:
            return old is not None or (new is not None and new.gap != "left out")
        if old.item is None or new.item is None:
            if "left out" in (old.gap, new.gap):
                return old.gap != "left out" and new.type == "special"
            return (old.gap, old.inode) != (new.gap, new.inode)  # One of them is unreadable.
        if old.item.type == "file" and not (old.item.sha256 and new.item.sha256):
            return (old.item.size, old.item.modified) != (new.item.size, new.item.modified)
        return old.item.state[:-1] != new.item.state[:-1]

    @property
    def is_covered(self) -> bool:
        """Undo needs what was there, and must be able to recognise what is there now."""
        old, new = self
        is_known = new is None or bool(new.item and (new.item.sha256 or new.item.type != "file"))
        return (old is None or old.gap is None) and is_known

    @property
    def shift(self) -> Shift:
        return self.old.item if self.old else None, self.new.item if self.new else None

    def is_a_loss(self, path: str) -> bool:
        """Of something that cannot simply be made again."""
        if self.is_covered or self.old is None:
            return False
        return self.old.gap != "left out" or name_of(path) == ".git"


def uncovered_note(changes: Mapping[str, Change]) -> Iterator[str]:
    named = [
        f"{'changed' if old and new else 'deleted' if old else 'made'} '{path}' "
        f"({(old and old.gap) or (new and new.gap)})"
        for path, (old, new) in sorted(changes.items(), key=lambda it: not it[1].is_a_loss(it[0]))
        if not changes[path].is_covered
    ]
    if named:
        more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        listed = ", ".join(named[:_MOST_NAMED])
        yield f"Not covered, so a rollback does not take it back: {listed}{more}."
