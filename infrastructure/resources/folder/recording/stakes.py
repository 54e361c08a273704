"""Which of a call's changes the rules judge. Alarms on ordinary work would soon be ignored."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .....application.ports.resource import ResourceConfig
from .....domain.recording import Call
from ..facts import hinted_among
from ..items import Item, Shift, key_of
from ..paths import spelt
from .changes import Change
from .contents import Contents
from .entries import Entry
from .git import STASH, Branches, blobs_in

_MOST_SCRATCH_FILES = 5
"""More than this may be the session's whole work."""


@dataclass
class Stakes:
    root: Path
    config: ResourceConfig
    contents: Contents
    calls: Sequence[Call]
    branches: Branches

    def among(self, changes: Sequence[Change], shifts: Sequence[Shift]) -> list[Shift]:
        """Each change has its shift. What a hint names is always judged."""
        hinted = {key for it in hinted_among(self.config, shifts) for key in it.keys}
        moved, scratch = _moved(shifts), self._scratch(changes)

        def is_routine(change: Change) -> bool:
            old, new = change.shift
            if self.branches.is_switched and self._is_switching(old):
                return True
            if change.old and old and new:
                return self._is_ordinary_edit(change.old, old, new)
            return key_of((old, new)) in moved or key_of((old, new)) in scratch

        return [
            shift
            for change, shift in zip(changes, shifts, strict=True)
            if key_of(shift) in hinted or not is_routine(change)
        ]

    def _scratch(self, changes: Sequence[Change]) -> set[str]:
        """What it deleted of the run's own making, if that is little."""
        run_id = self.calls[0].run_id
        own = [old.item for old, new in changes if old and old.made_by == run_id and not new]
        items = list(filter(None, own))
        is_little = sum(it.type == "file" for it in items) <= _MOST_SCRATCH_FILES
        return {it.path for it in items} if is_little else set()

    def _is_switching(self, old: Item | None) -> bool:
        """Whether the branch that was left has all that is lost."""
        is_file = old and old.sha256
        return bool(self._committed) and (not is_file or self._is_among(self._committed, old))

    def _is_ordinary_edit(self, was: Entry, old: Item, new: Item) -> bool:
        if old.type != new.type or 2 * (new.size or 0) < (old.size or 0):
            return False
        if old.path in self._named or was.made_by == self.calls[0].run_id:
            return True
        if self._is_among(self._committed, old) or self._is_among(self._stashed, old):
            return True
        if self._is_among(self._committed, new):  # Work that was never committed is thrown away.
            return False
        return was.written_by == self.calls[0].run_id or self._is_added_to(old, new)

    def _is_added_to(self, old: Item, new: Item) -> bool:
        before, after = self._read(old), self._read(new)
        return bool(before is not None and after and after != before and after.startswith(before))

    def _is_among(self, blobs: set[str], item: Item | None) -> bool:
        if not blobs or (data := self._read(item)) is None:
            return False
        kind = "sha1" if len(next(iter(blobs))) == 40 else "sha256"
        return hashlib.new(kind, b"blob %d\0%b" % (len(data), data)).hexdigest() in blobs

    def _read(self, item: Item | None) -> bytes | None:
        path = self.contents.path_of(item.sha256) if item and item.sha256 else None
        return path.read_bytes() if path and path.exists() else None

    @cached_property
    def _named(self) -> set[str]:
        root = spelt(os.fsencode(self.root))
        return {path.removeprefix(f"{root}/") for call in self.calls for path in call.files}

    @cached_property
    def _committed(self) -> set[str]:
        commit = self.branches.earlier_commit
        return blobs_in(os.fspath(self.root), commit) if commit else set()

    @cached_property
    def _stashed(self) -> set[str]:
        commit = self.branches.after.get(STASH)
        return blobs_in(os.fspath(self.root), commit) if commit else set()


def _moved(shifts: Sequence[Shift]) -> set[str]:
    """The paths at both ends."""
    came = {new.substance for old, new in shifts if new and not old}
    went = [old for old, new in shifts if old and not new and old.substance in came]
    # All folders are alike, and so are empty files. They only move along with something else.
    alike = {it.substance for it in went} if any(it.size for it in went) else set()
    return {it.path for shift in shifts for it in shift if it and it.substance in alike}
