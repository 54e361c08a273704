"""Lists folders and reads files, within a caller's scope."""

import base64
import codecs
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, cast

from ....application.ports.resource import InScope
from ....application.settings import Limits
from ....domain.errors import Forbidden, InvalidOperation
from ..sql.results import bounded_result
from .globs import entries, matches
from .items import time_text
from .operations import Read
from .paths import checked, is_spare, joined, spelt
from .tree import Tree, type_of

LISTED = ("path", "type", "size", "modified", "mode", "target")


def read(tree: Tree, query: Read, in_scope: InScope, limits: Limits) -> dict[str, Any]:
    if query.paths is not None:
        hashes = _hashes(tree, filter(in_scope, map(checked, query.paths)))
        page = islice(hashes, query.offset, None)
        return bounded_result(("path", "sha256"), page, query.max_rows, limits)
    path = checked(query.path, root_allowed=True)
    status = tree.status(path)
    kind = type_of(status) if status else None
    allowed = in_scope(path) or (kind in ("folder", None) and in_scope(joined(path, "")))
    if kind == "file" and allowed and query.glob is None:
        return _contents(tree, path, query, limits)
    if query.glob is not None:
        paths = matches(tree, query.glob, path, in_scope)
    elif kind == "folder":
        paths = (joined(path, name) for name, _ in entries(tree, path) if not is_spare(name))
    else:
        paths = iter([path])
    rows = _rows(tree, filter(in_scope, paths))
    first = list(islice(rows, 1))
    # Whether something exists is itself kept from a caller who may not read it.
    if not first and not allowed:
        raise Forbidden(f"You have no grant to read '{path or '.'}'. Ask an admin for one.")
    if not first:
        with tree.folder(path) if kind else tree.beside(path):  # Raises for a bad parent.
            if kind is None:
                raise InvalidOperation(f"There is no '{path}'.")
    page = islice(chain(first, rows), query.offset, None)
    return bounded_result(LISTED, page, query.max_rows, limits)


def _rows(tree: Tree, paths: Iterator[str]) -> Iterator[list[Any]]:
    for path in paths:
        status = tree.status(path)
        if status is None or tree.is_home(status):
            continue
        kind, target = type_of(status), None
        if kind == "link":
            with tree.beside(path) as (folder, name):
                target = spelt(os.readlink(name, dir_fd=folder))
        size, mode = status.st_size if kind == "file" else None, stat.S_IMODE(status.st_mode)
        yield [path, kind, size, time_text(status.st_mtime_ns), f"{mode:04o}", target]


def _hashes(tree: Tree, paths: Iterator[str]) -> Iterator[list[Any]]:
    """What is not a file that can be read is left out, as is what is out of scope."""
    for path in paths:
        with suppress(InvalidOperation, FileNotFoundError, PermissionError):
            if (status := tree.status(path)) and type_of(status) == "file":
                with tree.file(path) as file:
                    sha256 = hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
                yield [path, sha256]


def _contents(tree: Tree, path: str, query: Read, limits: Limits) -> dict[str, Any]:
    with tree.file(path) as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(min(query.offset, size))
        data = file.read(min(query.max_bytes, limits.query_bytes))
    text = _text(data, query.offset + len(data) >= size) if query.encoding == "utf-8" else None
    end = query.offset + len(data if text is None else text.encode())
    content = ["base64", base64.b64encode(data).decode()] if text is None else ["utf-8", text]
    return {
        "columns": ["path", "size", "next_offset", "encoding", "content"],
        "rows": [[path, size, end if end < size else None, *content]],
        "truncated": end < size,
    }


def _text(data: bytes, is_last: bool) -> str | None:
    """A character that the page cuts in two is left for the next page."""
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(data, is_last)
    except UnicodeDecodeError:
        return None
    return None if "\0" in text or (data and not text) else text
