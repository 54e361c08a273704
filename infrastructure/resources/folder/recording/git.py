"""What git knows of the folder. Undo leaves `.git` alone, so this only reads."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

STASH = "refs/stash"
_CHECKED_OUT = "HEAD"


class Branches(NamedTuple):
    """What `branches_in` gave at two snapshots."""

    before: Mapping[str, str]
    after: Mapping[str, str]

    @property
    def earlier_commit(self) -> str | None:
        """The one that was checked out."""
        return self.before.get(self.before.get(_CHECKED_OUT, ""))

    @property
    def is_switched(self) -> bool:
        """To another branch, which is at another commit."""
        name = self.after.get(_CHECKED_OUT, "")
        return name != self.before.get(_CHECKED_OUT) and self.after.get(name) != self.earlier_commit

    def moves(self) -> Iterator[str]:
        for name in sorted(self.before.keys() | self.after.keys()):
            old, new = self.before.get(name), self.after.get(name)
            what = "the stash" if name == STASH else f"the branch '{name}'"
            if old == new or (name == _CHECKED_OUT and not old):
                continue
            if name == _CHECKED_OUT:
                did = f"checked out {f'{new!r}' if new else 'no branch'} in the place of '{old}'"
            elif old and new:
                did = f"moved {what} from {old[:12]} to {new[:12]}"
            else:
                did = f"deleted {what}, which was at {old[:12]}" if old else f"made {what}"
            yield f"The run {did}. A rollback leaves .git as it is."

    def is_history_lost(self, root: str) -> bool:
        """As after `rm -rf .git; git init`. A commit that a branch merely leaves is still there."""
        left = [it for name, it in self.before.items() if self.after.get(name) != it]
        commits = [it for it in left if it != self.before.get(_CHECKED_OUT)]
        listing = _git(root, "cat-file", "--batch-check", given="\n".join(commits))
        return listing.count(" commit ") < len(commits)


def branches_in(root: str) -> dict[str, str]:
    """Each one's commit, and the name of the one that is checked out."""
    shown, found = "--format=%(HEAD)%(objectname) %(refname)", {}
    for line in _git(root, "for-each-ref", shown, "refs/heads", STASH).splitlines():
        commit, _, name = line[1:].partition(" ")
        found[name := name.removeprefix("refs/heads/")] = commit
        if line.startswith("*"):
            found[_CHECKED_OUT] = name
    return found


def blobs_in(root: str, commit: str) -> set[str]:
    """The IDs of its files' contents."""
    return {line.split()[2] for line in _git(root, "ls-tree", "-r", commit).split("\n") if line}


def _git(root: str, *arguments: str, given: str = "") -> str:
    """What it prints, which is nothing outside a repository."""
    in_a_repository = any(os.path.exists(it / ".git") for it in (Path(root), *Path(root).parents))
    if not (in_a_repository and (git := shutil.which("git"))):
        return ""
    return subprocess.run(
        [git, "-C", root, *arguments],
        env={name: it for name, it in os.environ.items() if not name.startswith("GIT_")},
        input=given.encode(),
        capture_output=True,
        check=False,
    ).stdout.decode(errors="replace")
