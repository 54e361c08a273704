"""Makes files, folders and links under a spare name, complete before anyone can see them."""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from .items import Item, attributes_from, time_number
from .paths import raw
from .tree import AS_FOLDER, Tree, attributes_of

CHUNK = 2**20
_HOLE = bytes(CHUNK)
_SET_ID = stat.S_ISUID | stat.S_ISGID

Contents = Callable[[str], BinaryIO]
"""Opens the contents that have this hash."""


class Builder:
    def __init__(self, tree: Tree, contents: Contents) -> None:
        self._tree, self._contents = tree, contents
        self._files: dict[str, str] = {}
        """Where each file was built, for its hard links."""

    def build(self, items: Sequence[Item], spare: str) -> None:
        """The first item takes the spare name, and the others are inside it."""
        placed = [(spare + item.path[len(items[0].path) :], item) for item in items]
        for path, item in placed:
            with self._tree.beside(path) as (folder, name):
                if item.type == "folder":
                    os.mkdir(name, 0o700 if item.mode else 0o777, dir_fd=folder)
                elif item.type == "link":
                    _make_link(folder, name, item)
                elif item.hard_link_to in self._files:
                    with self._tree.beside(self._files[item.hard_link_to]) as (at, first):
                        os.link(
                            first, name, src_dir_fd=at, dst_dir_fd=folder, follow_symlinks=False
                        )
                else:
                    self._make_file(folder, name, item)
                    self._files[item.path] = path
        # Folders come last: filling one changes its time, and it may be read-only.
        for path, item in reversed(placed):
            if item.type == "folder":
                adjust_folder(self._tree, path, item)

    def _make_file(self, folder: int, name: bytes, item: Item) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with (
            self._contents(item.sha256 or "") as source,
            open(os.open(name, flags, 0o600 if item.mode else 0o666, dir_fd=folder), "wb") as file,
        ):
            while chunk := source.read(CHUNK):
                if chunk == _HOLE:
                    file.seek(CHUNK, os.SEEK_CUR)  # So a sparse file fits where it fitted before.
                else:
                    file.write(chunk)
            file.truncate()
            _finish(file.fileno(), item)


def adjust_folder(tree: Tree, path: str, item: Item) -> None:
    with tree.beside(path) as (folder, name):
        descriptor = os.open(name, AS_FOLDER, dir_fd=folder)
    try:
        _finish(descriptor, item)
    finally:
        os.close(descriptor)


def is_as_wanted(found: Item, wanted: Item) -> bool:
    """Owners and security labels count only where permitted, so they are not compared here."""
    if found.substance != wanted.substance or wanted.modified not in (None, found.modified):
        return False
    if wanted.mode is None or found.mode is None:
        return True
    ignored = 0 if found.owner == wanted.owner else _SET_ID
    same_mode = int(found.mode, 8) | ignored == int(wanted.mode, 8) | ignored
    return same_mode and _own_attributes(found) == _own_attributes(wanted)


def _own_attributes(item: Item) -> dict[str, bytes]:
    found = attributes_from(item.attributes)
    return {name: value for name, value in found.items() if not name.startswith("security.")}


def _make_link(folder: int, name: bytes, item: Item) -> None:
    os.symlink(raw(item.target or ""), name, dir_fd=folder)
    if item.owner:
        with _where_permitted():
            os.chown(name, *_ids(item.owner), dir_fd=folder, follow_symlinks=False)
    if item.modified:
        time = time_number(item.modified)
        os.utime(name, ns=(time, time), dir_fd=folder, follow_symlinks=False)


def _finish(descriptor: int, item: Item) -> None:
    """The order matters: a new owner clears privileges, and the mode may forbid the rest."""
    if item.mode and item.owner:
        mode, (user, group) = int(item.mode, 8), _ids(item.owner)
        for ids in ((-1, group), (user, -1)):
            with _where_permitted():
                os.fchown(descriptor, *ids)
        now = os.fstat(descriptor)
        if (now.st_uid, now.st_gid) != (user, group):
            mode &= ~_SET_ID  # It would run with the ledger's own rights.
        wanted = attributes_from(item.attributes)
        for inherited in attributes_of(descriptor).keys() - wanted.keys():
            with _where_permitted():
                os.removexattr(descriptor, raw(inherited))
        for name in sorted(wanted, key=lambda name: name.startswith("system.")):
            with _where_permitted():
                os.setxattr(descriptor, raw(name), wanted[name])
        os.fchmod(descriptor, mode)
    if item.modified:
        time = time_number(item.modified)
        os.utime(descriptor, ns=(time, time))
    os.fsync(descriptor)


def _ids(owner: str) -> tuple[int, int]:
    user, group = owner.split(":")
    return int(user), int(group)


@contextmanager
def _where_permitted() -> Iterator[None]:
    """Ignore a refusal. The built item is verified afterwards."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
