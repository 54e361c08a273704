"""Where git's branches stand. Undo leaves `.git` alone, so a report says which have moved."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

_CHECKED_OUT = "HEAD"


def branches_in(root: str) -> dict[str, str]:
    """Each one's commit, and the name of the one that is checked out."""
    in_a_repository = any((it / ".git").exists() for it in (Path(root), *Path(root).parents))
    if not (in_a_repository and (git := shutil.which("git"))):
        return {}
    shown = "--format=%(HEAD)%(objectname) %(refname)"
    listing = subprocess.run(
        [git, "-C", root, "for-each-ref", shown, "refs/heads", "refs/stash"],
        env={name: it for name, it in os.environ.items() if not name.startswith("GIT_")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    found = {}
    for line in listing.stdout.decode(errors="replace").splitlines():
        commit, _, name = line[1:].partition(" ")
        found[name := name.removeprefix("refs/heads/")] = commit
        if line.startswith("*"):
            found[_CHECKED_OUT] = name
    return found


def moves(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        what = "the stash" if name == "refs/stash" else f"the branch '{name}'"
        if old == new or (name == _CHECKED_OUT and not old):
            continue
        if name == _CHECKED_OUT:
            did = f"checked out {f'{new!r}' if new else 'no branch'} in the place of '{old}'"
        elif old and new:
            did = f"moved {what} from {old[:12]} to {new[:12]}"
        else:
            did = f"deleted {what}, which was at {old[:12]}" if old else f"made {what}"
        yield f"The run {did}. A rollback leaves .git as it is."
