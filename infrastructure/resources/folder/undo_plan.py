"""Undo as a three-way merge of each item's states: before the action, after it, and now."""

import math
from collections.abc import Callable, Iterator, Sequence

from ....application.ports.resource import UndoConflict
from ....domain.merge import Conflict
from .items import COLLECTION, Item, Shift, is_adjusted, key_of
from .paths import ROOT, ancestors, joined, name_of, parent_of
from .tree import Tree, type_of

_SETTINGS = ("mode", "owner", "attributes")


class Outlook:
    """The folder as it is, or as it would be after the undos of a rehearsal."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._assumed: dict[str, dict[str, Item | None]] = {}

    def assume(self, shifts: Sequence[Shift]) -> None:
        gone = [(old.path, None) for old, _ in shifts if old]
        for path, item in [*gone, *((new.path, new) for _, new in shifts if new)]:
            self._assumed.setdefault(parent_of(path), {})[name_of(path)] = item

    def item(self, path: str) -> Item | None:
        assumed = self._assumed.get(parent_of(path), {})
        return assumed[name_of(path)] if name_of(path) in assumed else self._tree.item(path)

    def type(self, path: str) -> str | None:
        if self.is_assumed(path):
            item = self.item(path)
            return item.type if item else None
        status = self._tree.status(path)
        return type_of(status) if status else None

    def paths_in(self, path: str) -> list[str]:
        assumed = self._assumed.get(path, {})
        names = {name for name in self._tree.names(path) if name not in assumed}
        return [joined(path, n) for n in sorted(names | {n for n in assumed if assumed[n]})]

    def may_change(self, path: str) -> bool:
        return self.is_assumed(path) or self._tree.may_change(path)

    def is_assumed(self, path: str) -> bool:
        return name_of(path) in self._assumed.get(parent_of(path), {})


def without_occupied_folders(
    outlook: Outlook, done: Sequence[Shift], is_uncovered: Callable[[str], bool]
) -> tuple[list[Shift], list[str]]:
    """A folder that a recorded call made stays if it holds what is not covered, such as a cache.

    Also gives those paths.
    """
    known = {after.path for _, after in done if after}
    new = {after.path for before, after in done if after and not before and after.type == "folder"}
    inside = (path for folder in sorted(new) for path in outlook.paths_in(folder))
    occupants = [path for path in inside if path not in known and is_uncovered(path)]
    staying = new.intersection(above for path in occupants for above in ancestors(path))
    return [shift for shift in done if key_of(shift) not in staying], occupants


def plan_undo(outlook: Outlook, done: Sequence[Shift]) -> list[Shift]:
    """The shifts that undo these. Raises `UndoConflict`."""
    now = {after.path: outlook.item(after.path) for _, after in done if after}
    done = [shift for shift in done if not _is_back(outlook, shift, now)]
    # Parts of an effect may have been undone apart. A folder must come before what is in it.
    done.sort(key=_depth_if_folder)
    if conflicts := list(_conflicts(outlook, done, now)):
        raise UndoConflict(conflicts)
    return [_inverse(before, after, now[after.path] if after else None) for before, after in done]


def _depth_if_folder(shift: Shift) -> float:
    is_folder = any(item and item.type == "folder" for item in shift)
    return key_of(shift).count("/") if is_folder else math.inf


def _is_back(outlook: Outlook, shift: Shift, now: dict[str, Item | None]) -> bool:
    """Whether someone has already given a file its earlier contents."""
    before, after = shift
    if before is None or before.type == "folder" or (after and after.path != before.path):
        return False
    present = now[after.path] if after else outlook.item(before.path)
    is_as_left = after and present and present.substance == after.substance
    return bool(present and present.substance == before.substance and not is_as_left)


def _inverse(before: Item | None, after: Item | None, now: Item | None) -> Shift:
    if not (before and after and now):
        return now, before
    if before.path != after.path:
        return now, now._replace(path=before.path)
    theirs = {s: getattr(now, s) for s in _SETTINGS if getattr(now, s) != getattr(after, s)}
    return now, before._replace(**theirs)


def _conflicts(
    outlook: Outlook, done: Sequence[Shift], now: dict[str, Item | None]
) -> Iterator[Conflict]:
    returning = {it[0].path for it in done if it[0] and not is_adjusted(it)}
    for shift in done:
        (before, after), key = shift, key_of(shift)
        if after and (parent_of(after.path) not in now or now[parent_of(after.path)]):
            if changed := _changed(key, before, after, now[after.path]):
                yield changed
            elif parent_of(after.path) not in now and not outlook.may_change(parent_of(after.path)):
                yield _locked(key, parent_of(after.path))
            elif after.type == "folder" and not is_adjusted(shift):
                for path in outlook.paths_in(after.path):
                    if path not in now:
                        yield _blocked(key, f"'{path}' was put in '{after.path}' since.", path)
        if before and before.path not in now and (around := parent_of(key)) not in returning:
            if around != ROOT and outlook.type(around) != "folder":
                reason = f"'{key}' cannot go back, because the folder '{around}' is gone."
                yield _blocked(key, reason, around)
            elif outlook.type(key):
                yield _blocked(key, f"'{key}' cannot go back: its path is in use again.", key)
            elif not outlook.may_change(around):
                yield _locked(key, around)


def _changed(key: str, before: Item | None, after: Item, now: Item | None) -> Conflict | None:
    if now is None:
        return _blocked(key, f"'{after.path}' was deleted or moved since.", after.path)
    if now.substance != after.substance:
        what, column = ("edited", "sha256") if now.type == after.type else ("replaced", "type")
        reason, obstacle = f"'{after.path}' was {what} since.", (COLLECTION, after.path)
        return Conflict(COLLECTION, key, reason, column, now._asdict(), obstacle)
    for setting in _SETTINGS:
        written = getattr(after, setting)
        is_ours = before is None or getattr(before, setting) != written
        if is_ours and getattr(now, setting) != written:
            reason = f"Someone changed the {setting} of '{after.path}' since."
            return Conflict(COLLECTION, key, reason, setting, now._asdict())
    return None


def _locked(key: str, folder: str) -> Conflict:
    return Conflict(COLLECTION, key, f"The ledger's user may no longer change '{folder or '.'}'.")


def _blocked(key: str, reason: str, obstacle: str) -> Conflict:
    return Conflict(COLLECTION, key, reason, obstacle=(COLLECTION, obstacle))
