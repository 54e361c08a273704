"""Works out what an operation would do to each message, by reading alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ....domain.errors import InvalidOperation
from .criteria import KEYWORD
from .messages import Message, Shift, changed, without
from .operations import CAP, Change, Flag, Move, Trash
from .selection import Chosen
from .server import Server

_SYSTEM = {name.lower(): f"\\{name}" for name in ("Seen", "Flagged", "Answered", "Draft")}
_SYSTEM |= {"read": "\\Seen", "starred": "\\Flagged"}
PLAIN_EXPUNGE = (
    "The server has neither MOVE nor UIDPLUS. While a move is finished, messages that other "
    "clients flagged as deleted lose that flag for a moment, so that they are not expunged."
)


@dataclass(frozen=True)
class Plan:
    shifts: list[Shift]
    notes: list[str]
    reads: list[str]
    destructive: bool = False


def plan(server: Server, change: Change, chosen: Chosen) -> Plan:
    notes, reads, destructive = list(chosen.notes), list(chosen.folders), False
    if isinstance(change, Flag):
        shifts, labelled = _flagged(server, change, chosen.messages)
        reads += labelled
    else:
        destination = _destination(server, change)
        if chosen.folders == [destination] and not change.keys:
            raise InvalidOperation(
                f"These messages are in '{destination}' already, and the ledger never destroys "
                "mail for good. Choose another folder."
            )
        shifts = [(m, _moved(server, m, destination)) for m in chosen.messages]
        destructive = server.folders.is_emptied(destination)
        notes += expunge_warnings(server)
    changing = [(before, after) for before, after in shifts if before != after]
    if more := 0 if change.latest else chosen.matched - len(shifts):
        notes.append(
            f"{more:,} more matched. This takes the newest {len(shifts)}, and an action takes at "
            f"most {CAP}."
        )
    if len(changing) < len(shifts):
        notes.append(f"Already so, and left out: {len(shifts) - len(changing)}.")
    return Plan(changing, notes or ["Nothing matches."] * (not shifts), reads, destructive)


def expunge_warnings(server: Server) -> list[str]:
    return [] if server.can("MOVE") or server.can("UIDPLUS") else [PLAIN_EXPUNGE]


def _destination(server: Server, change: Change) -> str:
    if isinstance(change, Move):
        return server.folders.named(change.destination)
    return server.folders.special("trash" if isinstance(change, Trash) else "archive")


def _moved(server: Server, message: Message, destination: str) -> Message:
    if message.folder == destination:
        return message
    labels: list[str] = []
    if server.gmail and not server.folders.is_emptied(destination):
        new, old = (server.folders.label_of(name) for name in (destination, message.folder))
        labels = changed(message.labels, filter(None, [new]), filter(None, [old]))
    return message._replace(folder=destination, uidvalidity=0, uid=0, labels=labels)


def _flagged(
    server: Server, flag: Flag, messages: Sequence[Message]
) -> tuple[list[Shift], list[str]]:
    add, remove = ([_flag(name) for name in names] for names in (flag.add, flag.remove))
    put, take = ([_label(server, n) for n in ns] for ns in (flag.add_labels, flag.remove_labels))
    if len(without(add, remove)) < len(add) or set(put) & set(take):
        raise InvalidOperation("The same flag or label is both added and removed. Choose one.")
    if any(message.folder in take for message in messages):
        raise InvalidOperation("That label is the folder itself. Use archive or move instead.")
    shifts = [
        (m, m._replace(flags=changed(m.flags, add, remove), labels=changed(m.labels, put, take)))
        for m in messages
    ]
    return shifts, put + take


def _flag(name: str) -> str:
    bare = name.removeprefix("\\").lower()
    if bare in _SYSTEM:
        return _SYSTEM[bare]
    if bare == "deleted":
        raise InvalidOperation(
            "Any mail program may destroy a message that is flagged as deleted. Use trash instead."
        )
    if bare == "unread":
        raise InvalidOperation("To mark a message as unread, remove the flag 'seen'.")
    if not re.fullmatch(KEYWORD, name) or len(name) > 50:
        raise InvalidOperation(
            f"'{name[:50]}' is not a flag. Use seen, flagged, answered, draft, or a keyword of "
            "up to 50 ASCII letters and digits."
        )
    return name


def _label(server: Server, typed: str) -> str:
    """Only the user's own labels: one of Gmail's could put a message in the trash unannounced."""
    if not server.gmail:
        raise InvalidOperation("This server has no labels. Use a keyword in add or remove.")
    name = server.folders.named(typed)
    if server.folders.label_of(name) != name:
        raise InvalidOperation(f"'{name}' is one of Gmail's own folders. Use move instead.")
    return name
