"""Reads the items that a scan shows to have changed, and keeps their contents."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import apsw

from .....domain.errors import InvalidOperation
from ..items import Item, time_text
from ..paths import ROOT
from ..steps import listing_of
from ..tree import Tree, type_of
from .contents import Contents
from .scan import LEFT_OUT, UNREADABLE, Scope

Gap = Literal["left out", "too large", "unreadable", "not stored"]


class Entry(NamedTuple):
    """What the snapshot has for one path."""

    item: Item | None
    gap: Gap | None = None
    """Why it could not be brought back."""
    inode: int = 0
    changed_at: float = 0
    listing: str | None = None
    """For a folder, a hash of the names in it."""
    written_by: str | None = None
    """The run that gave a file these contents."""
    made_by: str | None = None
    """The run that made it, if it holds nobody else's work."""
    type: str | None = None
    """Known even where there is no item."""

    @classmethod
    def of(cls, fields: Sequence[Any]) -> "Entry":
        return cls(fields[0] and Item(*fields[0]), *fields[1:])

    @property
    def kept(self) -> str | None:
        """The hash of its contents, if the snapshot has those."""
        return self.item.sha256 if self.item and self.gap is None else None


def entry_at(db: apsw.Connection, path: str) -> Entry | None:
    text = db.execute("SELECT entry FROM items WHERE path = ?", (path,)).get
    return Entry.of(json.loads(text)) if text else None


def stored_size(db: apsw.Connection) -> int:
    both = (
        "SELECT sha256, size FROM items WHERE sha256 NOT NULL UNION SELECT sha256, size FROM kept"
    )
    return int(db.execute(f"SELECT total(size) FROM ({both})").get)


class Reader:
    def __init__(self, db: apsw.Connection, tree: Tree, scope: Scope, contents: Contents) -> None:
        self._db, self._tree, self._scope, self._contents = db, tree, scope, contents
        self._room: int | None = None
        self._added: set[str] = set()
        self.is_full = False

    def read(self, path: str, signature: int, old: Entry | None) -> tuple[Entry | None, bool]:
        """Also says whether the signature can stand for what was read."""
        try:
            return self._read(path, signature, old)
        except PermissionError:
            return self._unread(path, "unreadable"), True
        except (FileNotFoundError, InvalidOperation):  # It has just gone, or become something else.
            return old, False

    def _unread(self, path: str, gap: Gap) -> Entry:
        with suppress(OSError, InvalidOperation):
            if status := self._tree.status(path):
                return Entry(None, gap, status.st_ino, type=type_of(status))
        return Entry(None, gap)

    def _read(self, path: str, signature: int, old: Entry | None) -> tuple[Entry | None, bool]:
        if signature in (LEFT_OUT, UNREADABLE):
            return self._unread(path, "left out" if signature == LEFT_OUT else "unreadable"), True
        if (status := self._tree.status(path)) is None:
            return None, False
        # A write within one tick of the file system's clock would leave the signature as it is.
        tick = 0.02 if status.st_ctime_ns % 10**9 else 2
        is_settled = abs(time.time() - status.st_ctime) > tick
        known = Entry(None, None, status.st_ino, status.st_ctime, type=type_of(status))
        if type_of(status) == "special":
            return known._replace(gap="left out"), True
        is_large = status.st_size > self._scope.largest_file
        if type_of(status) == "file" and (is_large or self.is_full):
            # One that was kept so far is hashed, so that undo can put those contents back.
            unread = Item(path, "file", status.st_size, modified=time_text(status.st_mtime_ns))
            if is_large or not (old and old.kept):
                shown = self._tree.item(path) if old and old.kept else unread
                return known._replace(
                    item=shown, gap="too large" if is_large else "not stored"
                ), is_large
        top = Item(ROOT, "folder", modified=time_text(status.st_mtime_ns))
        item = top if path == ROOT else self._tree.item(path)
        if item is None:
            return None, False
        if item.type == "folder":
            known = known._replace(listing=listing_of(self._tree, path))
        is_kept = not item.sha256 or self._keep(item)
        return known._replace(
            item=item, gap=None if is_kept else "not stored"
        ), is_settled and is_kept

    def _keep(self, item: Item) -> bool:
        sha256, size = item.sha256 or "", item.size or 0
        is_known = self._db.execute("SELECT 1 FROM items WHERE sha256 = ? LIMIT 1", (sha256,)).get
        if sha256 in self._added or (is_known and self._contents.path_of(sha256).exists()):
            return True
        if self._room is None:
            self._room = self._scope.store_size - stored_size(self._db)
        if size > self._room:
            self.is_full = True
            return False
        with self._tree.file(item.path) as file:
            if not self._contents.add(file, sha256, size):
                return False
        self._room -= size
        self._added.add(sha256)
        return True
