"""A folder, as a sweep's analysers see it. What is hidden or is code is never a candidate."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ...application.makers.ports import ResourceView
from ...domain.errors import InvalidOperation
from ...domain.makers.findings import Item, Needs
from ...domain.rules.concern import listed
from ..resources.folder.companions import companions_among
from ..resources.folder.items import COLLECTION
from ..resources.folder.paths import ROOT, ancestors, joined, name_of, parent_of
from ..resources.folder.queries import LISTED
from .code_trees import CodeTrees
from .links import Links, Resolution
from .once import computed_once
from .paging import rows_of, too_many

_HASHED_AT_ONCE = 2_000
_NAMED_AS_A_COPY = re.compile(r"(?<![a-z])(?:copy|backup|bak|old|tmp)(?![a-z])|\(\d+\)|~$", re.I)


class Entry(NamedTuple):
    path: str
    type: str
    size: int | None
    modified: str
    target: str | None


_PLACES = [LISTED.index(name) for name in Entry._fields]


class FolderSurvey:
    def __init__(self, view: ResourceView) -> None:
        self._view, self._unreadable = view, set[str]()
        self._only = [glob.removeprefix("./").strip("/") for glob in view.only]
        self.notes: list[str] = []

    def count(self) -> int:
        return len(self._entries())

    def last_touched(self) -> Iterator[tuple[Item, datetime, str, float]]:
        for entry in self._visible("file"):
            with suppress(ValueError):  # A time beyond the calendar says nothing.
                modified = datetime.fromisoformat(entry.modified)
                yield Item(COLLECTION, entry.path), modified, "its modification time", 0.6

    def copies(self) -> Iterator[tuple[list[Item], float]]:
        by_size, by_hash = defaultdict(list), defaultdict(list)
        for entry in self._visible("file"):
            if entry.size:  # An empty file is usually there for its name.
                by_size[entry.size].append(entry.path)
        paths = [path for alike in by_size.values() if len(alike) > 1 for path in alike]
        for path, sha256 in self._hashes(paths):
            by_hash[sha256].append(path)
        for alike in map(set, by_hash.values()):
            if len(alike) > 1:
                yield [Item(COLLECTION, path) for path in sorted(alike, key=_originals_first)], 0.95

    def defects(self) -> Iterator[tuple[Item, str, float]]:
        for link in self._visible("link"):
            if self._resolved_links()[link.path].is_broken:
                yield Item(COLLECTION, link.path), f"A broken link to {link.target}.", 0.9
        for entry in self._entries():
            is_plain = entry.type in ("file", "folder") and not _is_hidden(entry.path)
            if is_plain and self._code().is_bytecode(entry.path) and self._is_whole(entry):
                yield Item(COLLECTION, entry.path), "Bytecode, which Python makes again.", 0.9
        needed = {item.key for item in self.needs()}
        in_use = set[str]()
        for entry in self._entries():
            if entry.type != "folder" or not self._is_all_seen(entry.path):
                in_use.update((entry.path, *ancestors(entry.path)))
            elif entry.path in needed or self._code().holds(entry.path):
                in_use.update(ancestors(entry.path))
        for folder in self._visible("folder"):
            if folder.path not in in_use:
                yield Item(COLLECTION, folder.path), "A folder with no files in it.", 0.8

    @computed_once
    def needs(self) -> Needs:
        needs = defaultdict(list)
        for link, way in self._resolved_links().items():
            for path in () if way.is_broken else dict.fromkeys(way.through):
                needs[Item(COLLECTION, path)].append(Item(COLLECTION, link))
        return dict(needs)

    def includes(self, item: Item) -> bool:
        """A glob that names a folder covers all that is in it."""
        return not self._only or any(
            fnmatchcase(path, glob)
            for path in (item.key, *ancestors(item.key))
            for glob in self._only
        )

    def removal(self, collection: str, keys: Sequence[str]) -> dict[str, Any]:
        return {"paths": list(keys)}

    def _hashes(self, paths: Sequence[str]) -> Iterator[list[str]]:
        start = 0
        while some := paths[start : start + _HASHED_AT_ONCE]:
            page = self._view.query({"paths": some, "max_rows": len(some)})
            yield from page["rows"]
            is_cut = page["truncated"] and page["rows"]
            start += some.index(page["rows"][-1][0]) + 1 if is_cut else len(some)

    @computed_once
    def _resolved_links(self) -> dict[str, Resolution]:
        entries = self._entries()
        targets = {it.path: it.target for it in entries if it.target is not None}

        def is_seen(path: str) -> bool:
            return self._view.may_read(path) and parent_of(path) not in self._unreadable

        # A grant can cover what is in a folder, and not the folder.
        types = {above: "folder" for link in targets for above in ancestors(link)}
        links = Links(types | {it.path: it.type for it in entries}, targets, is_seen)
        return {link: links.follow(link) for link in targets}

    def _visible(self, kind: str) -> Iterator[Entry]:
        code, in_sets = self._code(), self._in_sets()
        return (
            it
            for it in self._entries()
            if it.type == kind
            and not (_is_hidden(it.path) or it.path in in_sets or code.holds(it.path))
        )

    @computed_once
    def _names(self) -> dict[str, set[str]]:
        """What is in each folder."""
        names = {it.path: set[str]() for it in self._entries() if it.type == "folder"}
        for entry in self._entries():
            names.setdefault(parent_of(entry.path), set()).add(name_of(entry.path))
        return names

    @computed_once
    def _code(self) -> CodeTrees:
        code = CodeTrees(self._names())
        if roots := [f"'{it or '.'}'" for it in code.roots if not _is_hidden(it)]:
            self.notes.append(f"In packages and repositories only bytecode goes: {listed(roots)}.")
        return code

    @computed_once
    def _in_sets(self) -> set[str]:
        """Files that only work together. One may be old while the set is in use."""
        return {
            joined(folder, name)
            for folder, names in self._names().items()
            for companions in companions_among(names)
            for name in companions.names
        }

    def _is_whole(self, entry: Entry) -> bool:
        return entry.type != "folder" or self._is_all_seen(entry.path)

    def _is_all_seen(self, folder: str) -> bool:
        """A folder can look empty to someone who may not read what is in it."""
        in_scope = self._view.may_read(joined(folder, "any name at all"))
        return in_scope and folder not in self._unreadable and not _is_hidden(folder)

    @computed_once
    def _entries(self) -> list[Entry]:
        view, found = self._view, dict[str, Entry]()
        if view.may_read(ROOT):
            pending = [ROOT]
        else:
            tops = (top for it in view.description["collections"] for top in it["folders"])
            pending = [top for top in tops if view.may_read(top) or view.may_read(f"{top}/")]
            self.notes.append("Only the top-level folders within your grants were read.")
        while pending:
            for entry in self._listing(pending.pop()):
                if found.setdefault(entry.path, entry) is entry and entry.type == "folder":
                    pending.append(entry.path)
            if len(found) > view.most_items:
                raise too_many(view)
        return list(found.values())

    def _listing(self, folder: str) -> Iterator[Entry]:
        try:
            for row in rows_of(self._view, lambda at: {"path": folder or ".", "offset": at}):
                if len(row) == len(LISTED):
                    yield Entry(*(row[at] for at in _PLACES))
        except InvalidOperation as error:
            self._unreadable.add(folder)
            self.notes.append(f"'{folder or '.'}' was passed over. {error.detail}")


def _is_hidden(path: str) -> bool:
    return path.startswith(".") or "/." in path


def _originals_first(path: str) -> tuple[bool, int, int, str]:
    return bool(_NAMED_AS_A_COPY.search(path)), path.count("/"), len(name_of(path)), path
