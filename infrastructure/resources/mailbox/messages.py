"""A message as the ledger knows it, and its image in an effect. The body is never copied."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from email.errors import MessageError
from email.header import decode_header, make_header
from typing import Any, NamedTuple

from ....domain.effect import OWN_KEY, Batch, Effect, Image
from ...journal.packing import PackedEffect

COLLECTION = "messages"
DELETED, SEEN = "\\Deleted", "\\Seen"
MARKS = ("flags", "labels")


class Place(NamedTuple):
    folder: str
    uidvalidity: int
    uid: int

    def __str__(self) -> str:
        return f"{self.folder}/{self.uidvalidity}/{self.uid}"


class Message(NamedTuple):
    folder: str
    uidvalidity: int
    uid: int
    """Both numbers are 0 for a message that has yet to arrive in the folder."""
    flags: Sequence[str]
    labels: Sequence[str]
    date: str
    """When the server received it."""
    sender: str
    to: str
    subject: str
    message_id: str
    size: int
    fingerprint: str
    """Gmail's ID, or else a hash of its header and size, which a move changes on some servers."""

    @property
    def place(self) -> Place:
        return Place(self.folder, self.uidvalidity, self.uid)

    @property
    def envelope(self) -> tuple[str, ...]:
        return self.sender, self.to, self.subject, self.message_id


Shift = tuple[Message, Message]
"""One message before and after."""

COLUMNS = tuple("from" if name == "sender" else name for name in Message._fields)


def without(marks: Iterable[str], others: Iterable[str]) -> list[str]:
    """Flags and labels are the same in any capitals."""
    folded = {mark.casefold() for mark in others}
    return sorted(mark for mark in marks if mark.casefold() not in folded)


def changed(marks: Iterable[str], add: Iterable[str], remove: Iterable[str]) -> list[str]:
    kept = without(marks, remove)
    return sorted({*kept, *without(add, kept)})


def header_text(header: bytes, name: str) -> str:
    """One field as a person reads it, however badly it was encoded."""
    found = re.search(rb"(?im)^%s:(.*(?:\n[ \t].*)*)" % name.encode(), header)
    value = re.sub(rb"\r?\n", b"", found[1]).strip() if found else b""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        text = value.decode("cp1252", "replace")
    text = re.sub(r"(?:=\?[\w*-]+\?[bqBQ]\?[ -~]*?\?=(?:\s+(?==\?))?)+", _decoded, text[:4_000])
    return re.sub("[\0-\x1f\ud800-\udfff]", " ", text)[:1_000]


def effect_of(shifts: Sequence[Shift], *, destructive: bool) -> Effect:
    changes = [(str(before.place), image_of(before), image_of(after)) for before, after in shifts]
    return PackedEffect.of([Batch(COLLECTION, COLUMNS, changes, {}, "folder", destructive)])


def shifts_of(effect: Effect) -> list[Shift]:
    changes = (change for batch in effect.batches() for change in batch.changes)
    return [(message_of(before), message_of(after)) for _, before, after in changes]


def by_message(effect: Effect, name_of: Callable[[Message], str]) -> Iterator[Batch]:
    """To compare actions: each message under one name in all, with a cell for each of its marks."""
    for key, *images in (change for batch in effect.batches() for change in batch.changes):
        before, after = map(message_of, images)
        held = [
            {f"{marks[:-1]} {mark.casefold()}" for marks in MARKS for mark in getattr(it, marks)}
            for it in (before, after)
        ]
        columns = sorted(held[0] ^ held[1])
        cells: list[Image] = [
            [it.folder, *(int(column in marks) for column in columns)]
            for it, marks in zip((before, after), held, strict=True)
        ]
        change = name_of(before if before.uid else after), cells[0], cells[1]
        yield Batch(COLLECTION, ["folder", *columns], [change], {OWN_KEY: key})


def _decoded(words: re.Match[str]) -> str:
    try:
        return str(make_header(decode_header(words[0])))
    except (LookupError, ValueError, MessageError):
        return words[0]


def image_of(message: Message) -> Image:
    folder, uidvalidity, uid, flags, labels = message[:5]
    marks = " ".join(flags), json.dumps(labels, ensure_ascii=False) if labels else None
    return folder, uidvalidity or None, uid or None, *marks, *message[5:]


def message_of(image: Any) -> Message:
    folder, uidvalidity, uid, flags, labels, *rest = image
    marks = flags.split(), json.loads(labels or "[]")
    return Message._make([folder, uidvalidity or 0, uid or 0, *marks, *rest])
