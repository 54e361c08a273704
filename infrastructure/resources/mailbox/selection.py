"""Finds the messages that a query, some UIDs or some keys name: one list, newest first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ....application.ports.resource import InScope
from ....domain.errors import Forbidden, InvalidOperation
from .criteria import parse
from .folders import INBOX
from .messages import Message, Place
from .move_history import MoveHistory
from .operations import Choice
from .server import Server

RENUMBERED = "The server has renumbered the folder, so these UIDs name nothing. Search again."


@dataclass
class Chosen:
    messages: list[Message]
    matched: int
    folders: list[str]
    """Those that were looked in."""
    notes: list[str] = field(default_factory=list)


def choose(
    server: Server,
    history: MoveHistory,
    choice: Choice,
    most: int,
    skip: int = 0,
    in_scope: InScope = lambda folder: True,
) -> Chosen:
    page = slice(0, 1) if choice.latest else slice(skip, skip + most)
    if choice.keys:
        return _by_keys(server, history, choice.keys, page, in_scope)
    search = parse(choice.query or "", datetime.now(UTC).date(), gmail=server.gmail)
    typed = [name for name in (choice.folder, search.folder) if name is not None] or [INBOX]
    _require(in_scope, [server.folders.find(name) or name for name in typed])
    folder, *others = map(server.folders.named, typed)
    if others not in ([], [folder]):
        raise InvalidOperation("The query and folder name different folders. Give one of them.")
    if choice.uidvalidity not in (None, server.enter(folder)):
        return Chosen([], 0, [folder], [RENUMBERED])
    if choice.uids:
        numbers = ",".join(map(str, sorted(set(choice.uids))))
        uids = server.newest_first(folder, [b"UID", numbers.encode()])
    else:
        # What another client has flagged as deleted is gone, as far as its user knows.
        live = [] if b"DELETED" in search.criteria else [b"UNDELETED"]
        uids = server.newest_first(folder, [*live, *search.criteria])
    notes = _missing(sorted(set(choice.uids or ()) - set(uids)))
    return Chosen(server.messages(folder, uids[page]), len(uids), [folder], notes)


def _by_keys(
    server: Server, history: MoveHistory, keys: Sequence[str], page: slice, in_scope: InScope
) -> Chosen:
    parts = {key: key.rsplit("/", 2) for key in keys}
    ways = {
        key: list(history.places_from(Place(f, int(v), int(u)))) for key, (f, v, u) in parts.items()
    }
    _require(in_scope, [way[0].folder for way in ways.values()])
    present = server.at(place for way in ways.values() for place in way)
    ends = {key: next(filter(present.__contains__, way), None) for key, way in ways.items()}
    found = [present[place] for place in set(ends.values()) if place]
    found.sort(key=lambda message: (message.date, message.place), reverse=True)
    _require(in_scope, [message.folder for message in found])
    notes = _missing([key for key, place in ends.items() if place is None])
    return Chosen(found[page], len(found), sorted({w[0].folder for w in ways.values()}), notes)


def _require(in_scope: InScope, folders: list[str]) -> None:
    for folder in folders:
        if not in_scope(folder):
            raise Forbidden(f"You have no grant to read '{folder[:200]}'. Ask an admin for one.")


def _missing(names: Sequence[object]) -> list[str]:
    listed = ", ".join(map(str, names[:10])) + (", and more" if len(names) > 10 else "")
    return [f"Not found, and so left out: {listed}."] if names else []
