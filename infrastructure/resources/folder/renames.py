"""Renames that cannot replace anything, and removal of what an attempt set aside."""

import ctypes
import errno
import os
import stat
from contextlib import suppress

from .paths import joined
from .tree import AS_FOLDER, Tree

_NO_REPLACE, _EXCHANGE = 1, 2
_renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)


def rename(tree: Tree, source: str, target: str) -> None:
    """Raises `FileExistsError` where the target is taken."""
    with tree.beside(source) as old, tree.beside(target) as new:
        if _atomically(old, new, _NO_REPLACE):
            return
        if tree.status(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        os.rename(old[1], new[1], src_dir_fd=old[0], dst_dir_fd=new[0])


def exchange(tree: Tree, one: str, other: str) -> bool:
    """Swap two names in one step. False where the system cannot."""
    with tree.beside(one) as old, tree.beside(other) as new:
        return _atomically(old, new, _EXCHANGE)


def discard(tree: Tree, top: str) -> None:
    pending = [(top, False)]
    while pending:
        path, emptied = pending.pop()
        if (status := tree.status(path)) is None:
            continue
        with tree.beside(path) as (folder, name):
            if emptied:
                os.rmdir(name, dir_fd=folder)
            elif stat.S_ISDIR(status.st_mode):
                _unlock(folder, name)
                pending.append((path, True))
                pending.extend((joined(path, inner), False) for inner in tree.names(path))
            else:
                os.unlink(name, dir_fd=folder)


def _unlock(folder: int, name: bytes) -> None:
    """A read-only folder cannot be emptied."""
    descriptor = os.open(name, AS_FOLDER, dir_fd=folder)
    with suppress(PermissionError):
        os.fchmod(descriptor, 0o700)
    os.close(descriptor)


def _atomically(old: tuple[int, bytes], new: tuple[int, bytes], how: int) -> bool:
    if _renameat2 is None:
        return False
    if _renameat2(*old, *new, how) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        return False
    raise OSError(code, os.strerror(code))
