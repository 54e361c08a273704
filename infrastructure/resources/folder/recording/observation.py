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

from .....domain.recording import UNFINISHED, Call, Share, shares_of
from ..paths import ROOT, ancestors, parent_of, spelt
from ..tree import Tree
from .changes import Change, uncovered_note
from .contents import Contents
from .database import write_state
from .entries import Entry, Reader, entry_at
from .scan import LEFT_OUT, UNREADABLE, Scope, Signatures

if TYPE_CHECKING:
    from .snapshot import Running

_MOVED_IN = "It was moved here from a place that is not covered, so undo would remove it."


@dataclass
class Observation:
    db: apsw.Connection
    scope: Scope
    contents: Contents
    running: Sequence["Running"]
    ending: Call | None
    _changes: dict[str, Change] = field(default_factory=dict)

    def take_in(self, known: Signatures, found: Signatures, branches: Sequence[str]) -> list[str]:
        """Returns the IDs of the actions that this leads to."""
        updates = list(self._read(known, found))
        self.contents.sync()
        for path, old, new, _ in updates:
            is_news = ROOT in known and not _was_hidden(path, old, new, known, found)
            if path != ROOT and is_news and (change := Change(old, new)).is_real:
                self._changes[path] = change
        shares = list(self._shares(is_branch_moved=bool(branches)))
        made = [self._add(it, branches if ROOT in it.paths else ()) for it in shares]
        authors = {path: it.calls[0].run_id for it in shares for path in it.paths}
        for path, old, new, signature in updates:
            if new and old and path not in self._changes:
                new = new._replace(written_by=old.written_by)
            elif new:
                new = new._replace(written_by=authors.get(path))
            self._write(path, old, new, signature)
        remove_released(self.db, self.contents)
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

    def _shares(self, *, is_branch_moved: bool) -> Iterator[Share]:
        calls, root = [it.call for it in self.running], spelt(os.fsencode(self.scope.root))
        commands = [it for it in calls if not it.files]
        began = min((it.began for it in self.running), default=0)
        moved_in = _moved_in(self._changes, began)
        own = [path for path in self._changes if path not in moved_in]
        by_commands = (
            list(shares_of([ROOT], root, commands, self.ending)) if is_branch_moved else []
        )
        for share in shares_of(sorted(own), root, calls, self.ending):
            twin = next((it for it in by_commands if it.calls == share.calls), None)
            if twin and twin.doubt == share.doubt:
                by_commands.remove(twin)
                share.paths.append(ROOT)
            yield share
        yield from by_commands
        for share in shares_of(sorted(moved_in), root, calls, self.ending):
            yield share._replace(doubt=_MOVED_IN)

    def _add(self, share: Share, branches: Sequence[str]) -> str:
        changes = {path: self._changes[path] for path in share.paths if path != ROOT}
        around = {parent_of(path) for path in changes}
        body = {
            "calls": share.calls,
            "doubt": share.doubt,
            "changes": [it for it in changes.values() if it.is_covered],
            "folders": {
                path: old for path in around if (old := entry_at(self.db, path)) and old.listing
            },
            "notes": [*uncovered_note(changes), *branches],
            "is_incomplete": any(it.is_a_loss(path) for path, it in changes.items()),
        }
        row = action_id, _, _ = str(uuid4()), share.calls[0].run_id, json.dumps(body)
        self.db.execute("INSERT INTO observed VALUES (?, ?, ?)", row)
        for it in self.running if share.doubt == UNFINISHED else ():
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


def remove_released(db: apsw.Connection, contents: Contents) -> None:
    if not db.execute("SELECT 1 FROM observed LIMIT 1").get:
        unused = "SELECT sha256 FROM released LEFT JOIN items USING (sha256) WHERE path ISNULL"
        contents.remove(str(sha256) for (sha256,) in db.execute(unused).fetchall())
        db.execute("DELETE FROM released")


def _was_hidden(
    path: str, old: Entry | None, new: Entry | None, known: Signatures, found: Signatures
) -> bool:
    """Whether it only seems to come or go, since a folder above it is not looked into."""
    side = found if new is None else known if old is None else {}
    return any(side.get(it) in (LEFT_OUT, UNREADABLE) for it in ancestors(path))


def _moved_in(changes: dict[str, Change], began: float) -> set[str]:
    """New files that are older than the call, with contents that it has not removed elsewhere.

    They came inside a folder that was renamed, such as `.git`. That folder counts as one of them.
    """
    lost = {it.old.kept for it in changes.values() if it.old}
    files = {
        path
        for path, (old, new) in changes.items()
        if not old and new and new.kept and new.kept not in lost and new.changed_at < began - 2
    }
    above = {
        it for path in files for it in ancestors(path) if it in changes and not changes[it].old
    }
    return {path for path in changes if path in above or not above.isdisjoint(ancestors(path))}
