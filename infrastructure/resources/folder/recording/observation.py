"""Brings a snapshot up to date, and gives what has changed to the calls that may have done it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import apsw

from .....domain.recording import Call, Share, shares_of
from ..items import time_text
from ..paths import ROOT, ancestors, parent_of, spelt
from ..tree import Tree
from .changes import Change, uncovered_note
from .contents import Contents
from .database import write_state
from .entries import Entry, Reader, entry_at
from .git import Branches
from .scan import LEFT_OUT, UNREADABLE, Scope, Signatures

if TYPE_CHECKING:
    from .snapshot import Running

_CLOCK_TICK = 2
"""Seconds, on the coarsest file systems."""
_MOVED_IN = "It was moved here from a place that is not covered, so undo would remove it."
_ONLY_COPY = "The call also removed something that is not covered, and this may be its only copy."
_HISTORY_LOST = "Not covered, so a rollback does not take it back: commits are gone from .git."


@dataclass
class Observation:
    db: apsw.Connection
    scope: Scope
    contents: Contents
    running: Sequence["Running"]
    ending: Call | None
    branches: Branches
    _changes: dict[str, Change] = field(default_factory=dict)

    def take_in(self, known: Signatures, found: Signatures) -> dict[str, str]:
        """Returns the ID of each action that this leads to, and its run's."""
        updates = list(self._read(known, found))
        self.contents.sync()
        for path, old, new, _ in updates:
            is_news = ROOT in known and not _was_hidden(path, old, new, known, found)
            if path != ROOT and is_news and (change := Change(old, new)).is_real:
                self._changes[path] = change._replace(old=old and self._as_stored(old))
        shares = list(self._shares())
        made = {self._add(it): it.calls[0].run_id for it in shares}
        authors = {path: it.calls[0].run_id for it in shares for path in it.paths}
        makers = {path: it.calls[0].run_id for it in shares for path in self._made_in(it)}
        for path, old, new, signature in updates:
            if new and old and path not in self._changes:
                new = new._replace(written_by=old.written_by, made_by=old.made_by)
            elif new:
                new = new._replace(written_by=authors.get(path), made_by=makers.get(path))
            self._write(path, old, new, signature)
        return made

    def _read(
        self, known: Signatures, found: Signatures
    ) -> Iterator[tuple[str, Entry | None, Entry | None, int | None]]:
        for path in known.keys() - found.keys():
            if not any(found.get(it) == UNREADABLE for it in (*ancestors(path), ROOT)):
                yield path, entry_at(self.db, path), None, None
        changed = [path for path, it in found.items() if known.get(path) != it]
        if not changed:
            return
        with closing(Tree(Path(self.scope.root), Path(self.scope.home))) as tree:
            reader = Reader(self.db, tree, self.scope, self.contents)
            for path in sorted(changed):
                old = entry_at(self.db, path)
                new, is_settled = reader.read(path, found[path], old)
                yield path, old, new, found[path] if is_settled else None
        write_state(self.db, "is_full", reader.is_full)

    def _as_stored(self, entry: Entry) -> Entry:
        """Someone may have deleted its contents from the home."""
        is_gone = entry.kept and not self.contents.path_of(entry.kept).exists()
        return entry._replace(gap="not stored") if is_gone else entry

    def _shares(self) -> Iterator[Share]:
        """In a share, the path `ROOT` stands for the branches."""
        calls, root = [it.call for it in self.running], spelt(os.fsencode(self.scope.root))
        doubts = dict.fromkeys(_possible_copies(self._changes), _ONLY_COPY)
        doubts |= dict.fromkeys(_moved_in(self._changes, self._began - _CLOCK_TICK), _MOVED_IN)
        commands = [it for it in calls if not it.files] if any(self.branches.moves()) else []
        of_branches = list(shares_of([ROOT], root, commands, self.ending))
        for share in shares_of(sorted(self._changes.keys() - doubts), root, calls, self.ending):
            if (twin := share._replace(paths=[ROOT])) in of_branches:
                of_branches.remove(twin)
                share.paths.append(ROOT)
            yield share
        yield from of_branches
        for doubt in (_MOVED_IN, _ONLY_COPY):
            paths = sorted(path for path, it in doubts.items() if it == doubt)
            for share in shares_of(paths, root, calls, self.ending):
                yield share._replace(doubt=doubt)

    def _made_in(self, share: Share) -> list[str]:
        """The paths that hold this run's work alone, and so not what it may have moved there."""
        run_id = share.calls[0].run_id
        changes = {path: self._changes[path] for path in share.paths if path != ROOT}
        if share.doubt or any(old and old.made_by != run_id for old, _ in changes.values()):
            return []
        since = time_text(int((self._began - _CLOCK_TICK) * 10**9))
        items = (new.item for _, new in changes.values() if new)
        return [it.path for it in items if it and (it.modified or "") >= since]

    @property
    def _began(self) -> float:
        return min((it.began for it in self.running), default=0)

    def _add(self, share: Share) -> str:
        changes = {path: self._changes[path] for path in share.paths if path != ROOT}
        around = {parent_of(path) for path in changes}
        moves = list(self.branches.moves()) if ROOT in share.paths else []
        is_history_lost = bool(moves) and self.branches.is_history_lost(self.scope.root)
        body = {
            "calls": share.calls,
            "doubt": share.doubt,
            "changes": [it for it in changes.values() if it.is_covered],
            "folders": {
                path: old for path in around if (old := entry_at(self.db, path)) and old.listing
            },
            "branches": self.branches,
            "notes": [*uncovered_note(changes), *[_HISTORY_LOST] * is_history_lost, *moves],
            "is_incomplete": is_history_lost
            or any(it.is_a_loss(path) for path, it in changes.items()),
        }
        row = action_id, _, _ = str(uuid4()), share.calls[0].run_id, json.dumps(body)
        self.db.execute("INSERT INTO observed VALUES (?, ?, ?)", row)
        for it in self.running if self.ending not in share.calls else ():
            if it.call in share.calls:
                self.db.execute("INSERT INTO unconfirmed VALUES (?, ?)", (action_id, it.number))
        return action_id

    def _write(
        self, path: str, old: Entry | None, new: Entry | None, signature: int | None
    ) -> None:
        if old and old.kept:
            self.db.execute("INSERT OR IGNORE INTO released VALUES (?)", (old.kept,))
        if new is None:
            self.db.execute("DELETE FROM items WHERE path = ?", (path,))
        else:
            row = path, signature, new.kept, new.item and new.item.size, json.dumps(new)
            self.db.execute("REPLACE INTO items VALUES (?, ?, ?, ?, ?)", row)


def _was_hidden(
    path: str, old: Entry | None, new: Entry | None, known: Signatures, found: Signatures
) -> bool:
    """Whether it only seems to come or go, since a folder above it is not looked into."""
    side = found if new is None else known if old is None else {}
    return any(side.get(it) in (LEFT_OUT, UNREADABLE) for it in ancestors(path))


def _possible_copies(changes: dict[str, Change]) -> set[str]:
    """New files, if one whose contents are not kept has gone, as `gzip` or `mv` would leave it."""
    gone = [it.old for it in changes.values() if it.old and not it.new]
    if not any(it.gap and it.type == "file" for it in gone):
        return set()
    kept = {it.kept for it in gone}
    files = {
        path
        for path, (old, new) in changes.items()
        if not old and new and new.kept and new.kept not in kept
    }
    return _with_new_folders(files, changes)


def _moved_in(changes: dict[str, Change], began: float) -> set[str]:
    """New files that are older than the call, with contents that it has not removed elsewhere.

    They came inside a folder that was renamed, such as `.git`. That folder counts as one of them.
    """
    lost = {it.old.kept for it in changes.values() if it.old}
    files = {
        path
        for path, (old, new) in changes.items()
        if not old and new and new.kept and new.kept not in lost and new.changed_at < began
    }
    return _with_new_folders(files, changes)


def _with_new_folders(files: set[str], changes: dict[str, Change]) -> set[str]:
    """And the new folders above them, with all that those hold."""
    above = {
        it for path in files for it in ancestors(path) if it in changes and not changes[it].old
    }
    return files | {it for it in changes if it in above or not above.isdisjoint(ancestors(it))}
