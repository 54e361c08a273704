"""The renames that switch a folder from one state to another, and how to take each one back."""

import errno
import hashlib
import json
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from .items import FolderTimes, Item
from .paths import SPARE, joined, name_of, parent_of
from .renames import discard, exchange, rename
from .tree import NoWay, Tree

log = logging.getLogger(__name__)


class Step(NamedTuple):
    """What happens at one path. Spare names are beside it, and so on the same file system."""

    path: str
    tag: str
    removes: bool = False
    new_hash: str | None = None
    """The `tree_hash` of the new item, if there is one."""
    source: str | None = None
    """Where the item is moved from, with `inode` to know it by."""
    inode: int | None = None

    @property
    def new(self) -> str:
        return joined(parent_of(self.path), f"{SPARE}{self.tag}.new")

    @property
    def old(self) -> str:
        return joined(parent_of(self.path), f"{SPARE}{self.tag}.old")

    def take(self, tree: Tree) -> None:
        if self.source:
            rename(tree, self.source, self.path)
        elif self.removes and self.new_hash and exchange(tree, self.new, self.path):
            rename(tree, self.new, self.old)
        else:
            if self.removes:
                rename(tree, self.path, self.old)
            if self.new_hash:
                rename(tree, self.new, self.path)

    def take_back(self, tree: Tree) -> None:
        """Reverse the step, however far it got, and keep anyone's later changes."""
        if self.source:
            there = tree.status(self.path)
            if there and (there.st_ino == self.inode or not tree.status(self.source)):
                self._put_back(tree, self.path, self.source)
            return
        if self.removes and self.new_hash and _hash_at(tree, self.new) not in (None, self.new_hash):
            rename(tree, self.new, self.old)  # The exchange has happened.
        if (
            self.new_hash
            and not tree.status(self.new)
            and _hash_at(tree, self.path) == self.new_hash
        ):
            rename(tree, self.path, self.new)
        if tree.status(self.old):
            self._put_back(tree, self.old, self.path)

    def tidy(self, tree: Tree, *, committed: bool) -> None:
        try:
            discard(tree, self.old if committed else self.new)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY, errno.ENOTEMPTY):
                raise
            # Such as an immutable file. Trying again would only hold up every later action.
            log.warning("%s%s.* cannot be removed: %s.", SPARE, self.tag, error.strerror)

    def _put_back(self, tree: Tree, source: str, target: str) -> None:
        try:
            rename(tree, source, target)
        except (FileExistsError, NoWay):
            name = f"{name_of(target)[:50]}.recovered-{self.tag}"
            around = parent_of(target if tree.status(target) else source)
            rename(tree, source, joined(around, name))
            log.warning("A path was taken, so its item is now named *.recovered-%s.", self.tag)


def tree_hash(items: Iterable[Item], top: str) -> str:
    listed = sorted((item.path[len(top) :], *item.substance) for item in items)
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()


def folder_times(tree: Tree, folders: Iterable[str]) -> FolderTimes:
    return {
        path: [status.st_mtime_ns, listing_of(tree, path)]
        for path in folders
        if (status := tree.status(path))
    }


def restore_times(tree: Tree, times: FolderTimes) -> None:
    """A folder gets its time back only if it holds the same names as it did then."""
    for path, (time, listing) in times.items():
        if listing_of(tree, path) == listing:
            with suppress(NoWay, OSError), tree.folder(path) as folder:
                os.utime(folder, ns=(os.fstat(folder).st_atime_ns, time))


def sync(tree: Tree, folders: Iterable[str]) -> None:
    for path in folders:
        with suppress(NoWay), tree.folder(path) as folder:
            os.fsync(folder)


def _hash_at(tree: Tree, top: str) -> str | None:
    return tree_hash((item for item, _ in tree.walk(top)), top) if tree.status(top) else None


def listing_of(tree: Tree, path: str) -> str:
    return hashlib.sha256("/".join(tree.names(path)).encode()).hexdigest()
