"""Globs as a shell reads them, without following links or entering the ledger's home."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from ....application.ports.resource import InScope
from ....domain.errors import InvalidOperation
from .paths import ROOT, checked, is_spare, joined, spelt
from .tree import NoWay, OutOfReach, Tree


def entries(tree: Tree, path: str) -> list[tuple[str, str]]:
    """Each name in a folder, with `folder`, `link` or `other`."""
    found = []
    with suppress(NoWay, OutOfReach), tree.folder(path) as folder, os.scandir(folder) as listing:
        for entry in listing:
            kind = "link" if entry.is_symlink() else "folder" if entry.is_dir() else "other"
            found.append((spelt(os.fsencode(entry.name)), kind))
    return sorted(found)


def matches(
    tree: Tree, glob: str, start: str = ROOT, in_scope: InScope = lambda path: True
) -> Iterator[str]:
    """`**` spans folders, a leading dot must be spelt out, and a final slash means folders only."""
    parts = checked(glob).split("/")
    if parts[-1] == "**":
        parts.append("*")

    def widened(places: set[int]) -> set[int]:
        for at in range(len(parts)):
            if at in places and parts[at] == "**":
                places.add(at + 1)
        return places

    # Each folder is listed once, with every place in the pattern that can apply to its names.
    pending = [(start, widened({0}))]
    while pending:
        folder, places = pending.pop()
        inner = []
        for name, kind in _searched(tree, folder, in_scope):
            fitting = {at for at in places if _fits(name, parts[at])}
            onward = {at if parts[at] == "**" else at + 1 for at in fitting}
            if len(parts) in onward and (kind == "folder" or not glob.endswith("/")):
                yield joined(folder, name)
            if kind == "folder" and (onward := onward - {len(parts)}):
                inner.append((joined(folder, name), widened(onward)))
        pending.extend(reversed(inner))


def _searched(tree: Tree, folder: str, in_scope: InScope) -> list[tuple[str, str]]:
    """An unreadable folder in scope is an error, since skipping it would hide matches."""
    try:
        return entries(tree, folder)
    except PermissionError:
        if not (in_scope(folder) or in_scope(f"{folder}/")):
            return []
        raise InvalidOperation(
            f"The ledger's user may not read '{folder[:200]}', so nobody can tell what matches "
            "there. Narrow the glob to other folders, as in 'docs/**/*.tmp', or let it read that."
        ) from None


def _fits(name: str, pattern: str) -> bool:
    hidden = name.startswith(".") and not pattern.startswith(".")
    return not hidden and not is_spare(name) and fnmatchcase(name, pattern)
