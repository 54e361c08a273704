"""What the checker should know about the files that an operation changes."""

import os
import posixpath
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from ....application.ports.resource import ResourceConfig
from ....domain.facts import Facts, Finding
from ....domain.operation import Operation
from ..common.hints import hinted
from .globs import entries
from .items import Shift, key_of, lost, time_number
from .paths import ROOT, ancestors, joined, parent_of, spelt
from .tree import NoWay, Tree

LINK_SEARCH = 20_000
"""How many names are looked at for links to the items, nearest to the root first."""


def facts_about(
    tree: Tree, config: ResourceConfig, operation: Operation, shifts: Sequence[Shift], now: datetime
) -> Facts:
    vacated = {old.path for old, new in shifts if old and not (new and new.path == old.path)}
    findings = [*_hinted(config, shifts), *_recent(config, shifts, now), *_linked(tree, vacated)]
    by_glob = bool(vacated and operation.params.get("glob"))
    return Facts(
        noun="files",
        targets=tuple(map(key_of, shifts)),
        findings=tuple(findings),
        unfiltered=by_glob and all(n in vacated or n.startswith(".") for n in tree.names(ROOT)),
        can_narrow=operation.name == "delete",
    )


def _hinted(config: ResourceConfig, shifts: Sequence[Shift]) -> Iterator[Finding]:
    """A hint that names a folder covers all that is in it."""
    for kind, glob in hinted(config.hints):
        pattern = glob.removeprefix("./").strip("/")
        keys = frozenset(
            key_of(shift)
            for shift in shifts
            for item in filter(None, shift)
            if any(fnmatchcase(path, pattern) for path in (item.path, *ancestors(item.path)))
        )
        if keys:
            yield Finding(kind, keys, glob)


def _recent(config: ResourceConfig, shifts: Sequence[Shift], now: datetime) -> Iterator[Finding]:
    since = (now - timedelta(days=config.limits.recent_days)).timestamp() * 10**9
    keys = frozenset(
        item.path
        for item in filter(None, map(lost, shifts))
        if item.type == "file" and item.modified and time_number(item.modified) >= since
    )
    if keys:
        yield Finding("recent", keys, "modification time")


def _linked(tree: Tree, vacated: Collection[str]) -> Iterator[Finding]:
    """Symbolic links that stay behind, and would then point at nothing."""
    pending, seen, keys = deque([ROOT] if vacated else []), 0, set()
    prefix = spelt(bytes(tree.root)).rstrip("/") + "/"
    while pending and seen < LINK_SEARCH:
        place = pending.popleft()
        with suppress(OSError, NoWay):
            for name, kind in entries(tree, place):
                seen, path = seen + 1, joined(place, name)
                if kind == "folder" and path not in vacated:
                    pending.append(path)
                elif kind == "link" and path not in vacated:
                    with tree.beside(path) as (folder, link):
                        target = spelt(os.readlink(link, dir_fd=folder))
                    meant = posixpath.normpath(posixpath.join(prefix, parent_of(path), target))
                    if meant.removeprefix(prefix) in vacated:
                        keys.add(meant.removeprefix(prefix))
    if keys:
        yield Finding("linked", frozenset(keys), "symbolic links")
