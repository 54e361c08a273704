"""Follows a symbolic link through a listing, as the system would on the disk."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..resources.folder.paths import ROOT, joined, parent_of

_MOST_HOPS = 40


@dataclass
class Resolution:
    through: list[str] = field(default_factory=list)
    """The items that following it passes or ends at."""
    is_broken: bool = False
    """False if unknown, as for a target outside the folder, which may only be unmounted."""


class Links:
    def __init__(
        self, types: Mapping[str, str], targets: Mapping[str, str], is_seen: Callable[[str], bool]
    ) -> None:
        """`is_seen` says whether a path would be in the listing, if it existed."""
        self._types, self._targets, self._is_seen = types, targets, is_seen
        self._alike = {_folded(path): path for path in types} if targets else {}

    def follow(self, link: str) -> Resolution:
        way = Resolution()
        way.is_broken = self._walk(parent_of(link), self._targets[link], way)
        return way

    def _walk(self, place: str, target: str, way: Resolution) -> bool:
        if target.startswith("/"):
            return self._from_outside(target.split("/"), way)
        names = target.split("/")
        while names:
            name = names.pop(0)
            if place != ROOT and self._types.get(place, "folder") != "folder":
                return True
            if name == "..":
                if place == ROOT:
                    return self._from_outside(names, way)
                place = parent_of(place)
            elif name not in ("", "."):
                path = joined(place, name)
                # Some file systems ignore letter case.
                found = path if path in self._types else self._alike.get(_folded(path))
                if found is None:
                    return self._is_seen(path)
                way.through.append(found)
                if found not in self._targets:
                    place = found
                elif sum(it in self._targets for it in way.through) > _MOST_HOPS:
                    return True
                elif self._targets[found].startswith("/"):
                    return self._from_outside([*self._targets[found].split("/"), *names], way)
                else:
                    names = [*self._targets[found].split("/"), *names]
        return False

    def _from_outside(self, names: list[str], way: Resolution) -> bool:
        """An outside path may lead back in. The root's location is unknown, so try each suffix."""
        for tail in (names[at:] for at in range(len(names))):
            if tail[0] in self._types and len(way.through) < 10 * _MOST_HOPS:
                way.through.append(tail[0])
                self._walk(ROOT, "/".join(tail), way)
        return False


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()
