"""Changes many items all or nothing, for an operation and for its undo alike.

New items are built under spare names. Renames then put them in place and set the old ones aside,
where they are checked once more. Nothing is removed until the marker is written.
"""

import os
import secrets
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from ....domain.errors import ResourceUnavailable
from ..common.attempts import Attempts
from .builder import Builder, Contents, adjust_folder, is_as_wanted
from .items import FolderTimes, Item, Shift, is_adjusted, lost, made
from .paths import parent_of, top_of
from .steps import Step, folder_times, restore_times, sync, tree_hash
from .tree import NoWay, Tree


class Mismatch(Exception):
    """An item is not as it was planned, most likely because someone changed it meanwhile."""

    def __init__(self, path: str) -> None:
        super().__init__("An item changed during the switch.")
        self.path = path


class Switch:
    def __init__(self, tree: Tree, shifts: Sequence[Shift]) -> None:
        self._tree = tree
        self._leaving = _by_top(filter(None, map(lost, shifts)))
        self._coming = _by_top(filter(None, map(made, shifts)))
        moves = [(old, new) for old, new in shifts if old and new and old.path != new.path]
        self._adjusted = [
            (old, new) for old, new in shifts if old and new and is_adjusted((old, new))
        ]
        self._moved = _by_top(new for _, new in moves)
        self._steps = self._planned({new.path: old.path for old, new in moves})
        self.times = folder_times(tree, _folders(self._steps))

    def carry_out(
        self, attempts: Attempts, attempt: str, contents: Contents, times: FolderTimes
    ) -> dict[str, Item]:
        """Returns the new items as they turned out. `times` are set after the commit."""
        tree, builder = self._tree, Builder(self._tree, contents)
        intent: dict[str, Any] = {
            "root": tree.inode,
            "steps": self._steps,
            "before": self.times,
            "after": times,
        }
        read_only = {new.path: new.mode for _, new in self._adjusted if _is_read_only(new)}
        if self._adjusted:
            intent |= {"adjusted": [old for old, _ in self._adjusted], "read_only": read_only}
            attempts.intend(attempt, intent | {"switching": False})
        adjusted = {new.path: self._adjust(old, new) for old, new in self._adjusted}
        for path, mode in read_only.items():  # Until `settle` has finished its work in them.
            _set_mode(tree, path, int(mode or "", 8) | stat.S_IWUSR)
        if self._coming:
            attempts.intend(attempt, intent | {"switching": False})
        for step in self._steps:
            if step.new_hash:
                builder.build(self._coming[step.path], step.new)
        built = {
            item.path: item
            for step in self._steps
            if step.new_hash
            for item in self._verified(step.new, self._coming[step.path], new=True)
        }
        sync(tree, self.times)
        attempts.intend(attempt, intent | {"switching": True})
        for step in self._steps:
            try:
                step.take(tree)
            except (FileExistsError, FileNotFoundError, NoWay):
                raise Mismatch(step.path) from None
            # An item that is set aside cannot be opened by name, so this check cannot be raced.
            if step.removes:
                self._verified(step.old, self._leaving[step.path])
            elif step.source:
                self._verified(step.path, self._moved[step.path])
        sync(tree, self.times)
        return built | adjusted

    def _adjust(self, old: Item, new: Item) -> Item:
        """It comes first, since a folder may need its permissions back before it can be filled."""
        if (found := self._tree.item(old.path)) is None or found.state != old.state:
            raise Mismatch(old.path)
        adjust_folder(self._tree, new.path, wanted := new._replace(modified=None))
        if (found := self._tree.item(new.path)) is None or not is_as_wanted(found, wanted):
            raise Mismatch(new.path)
        return found

    def _planned(self, sources: dict[str, str]) -> list[Step]:
        """Folders are made before anything moves into them, and removed after it has left."""
        token, steps = secrets.token_hex(6), list[Step]()
        for top, items in self._coming.items():
            steps.append(Step(top, "", top in self._leaving, tree_hash(items, top)))
        for top in self._moved:
            status = self._tree.status(sources[top])
            steps.append(Step(top, "", source=sources[top], inode=status.st_ino if status else 0))
        steps += [Step(top, "", True) for top in self._leaving if top not in self._coming]
        return [step._replace(tag=f"{token}-{n}") for n, step in enumerate(steps)]

    def _verified(self, place: str, items: Sequence[Item], *, new: bool = False) -> list[Item]:
        top, wanted, found = items[0].path, {item.path: item for item in items}, []
        try:
            for item, _ in self._tree.walk(place):
                item = item._replace(path=top + item.path[len(place) :])
                want = wanted.pop(item.path, None)
                if not want or not (is_as_wanted(item, want) if new else item.state == want.state):
                    raise Mismatch(item.path)
                found.append(item._replace(text=want.text))
        except (FileNotFoundError, NoWay):
            raise Mismatch(top) from None
        if wanted:
            raise Mismatch(min(wanted))
        return found


def settle(tree: Tree, intent: Any, *, committed: bool) -> None:
    """Clear away what a committed attempt set aside, or take an uncommitted one back."""
    if intent["root"] != tree.inode:
        raise ResourceUnavailable(
            "An action broke off, and the folder is no longer the one that it was changing. "
            "Mount or put back that folder, so that the action can be settled."
        )
    steps = [Step(*step) for step in intent["steps"]]
    for step in reversed(steps):
        if intent["switching"] and not committed:
            step.take_back(tree)
        step.tidy(tree, committed=committed)
    for folder in reversed([] if committed else intent.get("adjusted", [])):
        with suppress(NoWay, FileNotFoundError):
            adjust_folder(tree, folder[0], Item(*folder)._replace(modified=None))
    for path, mode in intent.get("read_only", {}).items() if committed else ():
        with suppress(NoWay):
            _set_mode(tree, path, int(mode, 8))
    restore_times(tree, intent["after" if committed else "before"])
    sync(tree, _folders(steps))


def _is_read_only(folder: Item) -> bool:
    return folder.mode is not None and not int(folder.mode, 8) & stat.S_IWUSR


def _set_mode(tree: Tree, path: str, mode: int) -> None:
    with tree.folder(path) as folder:
        os.fchmod(folder, mode)


def _by_top(items: Iterable[Item]) -> dict[str, list[Item]]:
    by_path = {item.path: item for item in items}
    groups: dict[str, list[Item]] = {}
    for path, item in by_path.items():
        groups.setdefault(top_of(path, by_path), []).append(item)
    return groups


def _folders(steps: Iterable[Step]) -> set[str]:
    return {parent_of(path) for step in steps for path in (step.path, step.source) if path}
