"""Lists a folder quickly, with a signature for each item that changes whenever the item does."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from stat import S_ISDIR
from typing import NamedTuple

from ..paths import ROOT, SPARE, name_of, raw, spelt

LEFT_OUT = 0
"""The signature of an item that is not looked into. Only its presence is noted."""
UNREADABLE = 1

Signatures = dict[str, int]


class Scope(NamedTuple):
    """What a folder's snapshot covers. It is kept with the snapshot, since settings load slowly."""

    root: str
    inode: int
    home: str
    leave_out: Sequence[str]
    largest_file: int
    store_size: int
    call_seconds: float

    @property
    def is_intact(self) -> bool:
        """Whether the folder at its path is still the one that was added."""
        return os.path.isdir(self.root) and os.lstat(self.root).st_ino == self.inode

    def matcher(self) -> Callable[[str], object]:
        """Takes a path. `.git` is always left out, so undo never writes in it."""
        globs = [it.removeprefix("./").rstrip("/") for it in (".git", *self.leave_out)]
        names = re.compile("|".join(translate(it) for it in globs if "/" not in it)).match
        if not (paths := [translate(it.lstrip("/")) for it in globs if "/" in it]):
            return lambda path: names(name_of(path))
        whole = re.compile("|".join(paths)).match
        return lambda path: names(name_of(path)) or whole(path)


def signature_of(it: os.stat_result) -> int:
    return hash((it.st_mode, it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns))


def scan(scope: Scope) -> Signatures:
    """A folder that is gone is empty."""
    try:
        top = os.lstat(scope.root)
    except FileNotFoundError:
        return {}
    found, is_left_out = {ROOT: signature_of(top)}, scope.matcher()
    pending = [(ROOT, scope.root)] if S_ISDIR(top.st_mode) else []
    while pending:
        folder, place = pending.pop()
        prefix = f"{folder}/" if folder else ""
        try:
            with os.scandir(place) as entries:
                for entry in entries:
                    name = entry.name
                    path = prefix + (name if name.isascii() else spelt(os.fsencode(name)))
                    if is_left_out(path):
                        found[path] = LEFT_OUT
                    elif not name.startswith(SPARE):
                        try:
                            status = entry.stat(follow_symlinks=False)
                        except FileNotFoundError:
                            continue
                        found[path] = signature_of(status)
                        if S_ISDIR(status.st_mode):
                            if entry.path == scope.home or status.st_dev != top.st_dev:
                                found[path] = LEFT_OUT
                            else:
                                pending.append((path, entry.path))
        except (FileNotFoundError, NotADirectoryError):
            del found[folder]
        except OSError:  # Also a mount that has died, or a path that is too long.
            found[folder] = UNREADABLE
    return found


def scan_paths(scope: Scope, paths: Iterable[str], known: Signatures) -> Signatures:
    """As `scan`, if only these paths can have changed. They include the folders above each."""
    found, is_left_out = dict(known), scope.matcher()
    for path in sorted(paths):
        found.pop(path, None)
        if found.get(path.rpartition("/")[0], LEFT_OUT) != LEFT_OUT or path == ROOT:
            try:
                status = os.lstat(os.path.join(os.fsencode(scope.root), raw(path)))
            except (FileNotFoundError, NotADirectoryError):
                continue
            found[path] = LEFT_OUT if path and is_left_out(path) else signature_of(status)
    return found
