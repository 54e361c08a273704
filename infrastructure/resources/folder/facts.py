"""What the checker should know about the files that an operation changes."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from ....application.ports.resource import ResourceConfig
from ....domain.facts import Facts, Finding
from ....domain.operation import Operation
from ....domain.rules.concern import size_in_words
from ..common.hints import hinted
from .companions import DATABASE, JOURNALS, companions_among
from .globs import entries
from .items import Shift, key_of, lost, time_number
from .paths import ROOT, ancestors, joined, name_of, parent_of, spelt
from .tree import NoWay, Tree

LINK_SEARCH = 20_000
"""How many names are looked at for links to the items, nearest to the root first."""

_LEAST_LOSS = 256
"""Bytes. A file of a line or two often halves, as when a setting is removed."""
_GIVES_ACCESS = re.compile(r"(?:^|/)(?:authorized_keys2?|sudoers|sudoers\.d/[^/]+|\.htpasswd)$")
_A_CREDENTIAL = re.compile(
    r"(?:^|/)(?:\.env(?:\.(?:local|prod\w*))?|id_(?:rsa|ecdsa|ed25519)|\.netrc|\.pgpass"
    r"|credentials(?:\.json)?|[^/]+\.(?:pem|p12|pfx|jks|kdbx))$"
)
_A_TRAIL = re.compile(
    r"(?:^|[/._-])audit(?:[._-][^/]*)?\.(?:log|jsonl)(?:\.[^/]+)?$", re.IGNORECASE
)
_IN_A_REPOSITORY = re.compile(r"((?:.*/)?\.(?:git|hg|svn))/.*(?<!\.lock)", re.DOTALL)


def facts_about(
    tree: Tree, config: ResourceConfig, operation: Operation, shifts: Sequence[Shift], now: datetime
) -> Facts:
    vacated = {old.path for old, new in shifts if old and not (new and new.path == old.path)}
    findings = [
        *hinted_among(config, shifts),
        *_recent(config, shifts, now),
        *_linked(tree, vacated),
    ]
    findings += [*_shrunk(shifts), *_telling_names(shifts), *_separated(tree, shifts, vacated)]
    by_glob = bool(vacated and operation.params.get("glob"))
    return Facts(
        noun="files",
        targets=tuple(map(key_of, shifts)),
        findings=tuple(findings),
        unfiltered=by_glob and all(n in vacated or n.startswith(".") for n in tree.names(ROOT)),
        can_narrow=operation.name == "delete",
        unit="file",
    )


def hinted_among(config: ResourceConfig, shifts: Sequence[Shift]) -> Iterator[Finding]:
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


def _shrunk(shifts: Sequence[Shift]) -> Iterator[Finding]:
    for old, new in shifts:
        if not (old and new and old.size and new.size is not None):
            continue
        if new.size < old.size / 2 and (old.size - new.size >= _LEAST_LOSS or not new.size):
            detail = f"goes from {size_in_words(old.size)} to {size_in_words(new.size)}"
            yield Finding("shrunk", frozenset([old.path]), old.path, detail=detail)


def _telling_names(shifts: Sequence[Shift]) -> Iterator[Finding]:
    gone = [it.path for it in map(lost, shifts) if it and it.type == "file"]
    arriving = {key_of(it): it[1].path for it in shifts if it[1]}
    granting = frozenset(key for key, path in arriving.items() if _GIVES_ACCESS.search(path))
    found = (
        Finding("privilege", granting, "a list of who may sign in"),
        Finding("credential", frozenset(filter(_A_CREDENTIAL.search, gone)), "keys or secrets"),
        Finding("trail", frozenset(filter(_A_TRAIL.search, gone)), "an audit log"),
    )
    return (it for it in found if it.keys)


def _separated(tree: Tree, shifts: Sequence[Shift], vacated: Collection[str]) -> Iterator[Finding]:
    """A move takes one path, so a set stays whole only if its folder moves or all of it goes."""
    changed = {old.path for old, _ in shifts if old}
    for folder in sorted({parent_of(path) for path in changed}.difference(vacated)):
        for it in companions_among(tree.names(folder)):
            paths = {joined(folder, name) for name in it.names}
            if (parted := paths & changed) and not paths.issubset(vacated):
                yield Finding("separated", frozenset(parted), it.what)
    for old, new in shifts:  # SQLite would replay another database's journal into this one.
        arrives = new and new.type == "file" and not (old and parent_of(old.path) in vacated)
        if new and arrives and new.path not in changed and _has_a_journal(tree, new.path):
            yield Finding("separated", frozenset([key_of((old, new))]), DATABASE.what)
    inside = filter(None, map(_IN_A_REPOSITORY.fullmatch, changed))
    if parts := frozenset(it[0] for it in inside if it[1] not in vacated):
        yield Finding("separated", parts, "the rest of a repository")


def _has_a_journal(tree: Tree, path: str) -> bool:
    names = set(tree.names(parent_of(path)))
    return any(name_of(path) + ending in names for ending in JOURNALS)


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
