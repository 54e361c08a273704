"""The few things that the ledger asks of a mail server, in its own terms."""

import hashlib
import imaplib
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from imapclient.imap_utf7 import decode
from imapclient.response_parser import parse_message_list

from ....domain.errors import InvalidOperation
from .address import Address
from .folders import Folders
from .messages import Message, Place, changed, header_text, without

_FETCHED = ["FLAGS", "INTERNALDATE", "RFC822.SIZE", "BODY.PEEK[HEADER]"]
_AT_ONCE = 500
_UID_SET = rb"(\d{1,10}(?:[:,]\d{1,10})*)"
_COPYUID = re.compile(rb"(\d{1,10}) %s %s" % (_UID_SET, _UID_SET))
_IMPLIED = ("\\Trash", "\\Spam", "\\Starred")
"""Gmail labels that only repeat the folder or a flag."""


class Server:
    def __init__(self, client: Any, address: Address) -> None:
        self.client = client
        """An IMAPClient, most of whose methods have no types."""
        self.gmail = self.can("X-GM-EXT-1")
        self.folders = Folders(self.client.list_folders(), address, gmail=self.gmail)
        self._selected: tuple[str, bool] | None = None
        self._status: dict[bytes, Any] = {}

    def can(self, capability: str) -> bool:
        return bool(self.client.has_capability(capability))

    def enter(self, folder: str, *, write: bool = False) -> int:
        """Returns the folder's UIDVALIDITY, or 0 if there is no such folder."""
        if folder not in self.folders.names:
            return 0
        if self._selected not in ((folder, write), (folder, True)):
            self._selected = None
            self._status = self.client.select_folder(folder, readonly=not write)
            self._selected = (folder, write)
        return int(self._status[b"UIDVALIDITY"])

    def refresh(self) -> None:
        """A server may go on showing a selected folder as it was, so select it anew."""
        self._selected = None

    def next_place(self, folder: str) -> Place:
        """Whatever arrives in the folder from now on has at least this UID."""
        self.refresh()
        validity = self.enter(folder)
        uid = self._status.get(b"UIDNEXT") or max(self.search(folder, [b"ALL"]), default=0) + 1
        return Place(folder, validity, uid)

    def search(self, folder: str, criteria: Sequence[bytes]) -> list[int]:
        if not self.enter(folder):
            return []
        # IMAPClient's own search() leaves brackets and braces in a string unquoted.
        charset = [] if _is_ascii(criteria) else [b"CHARSET", b"UTF-8"]
        return self._matching(b"SEARCH", [*charset, *criteria])

    def newest_first(self, folder: str, criteria: Sequence[bytes]) -> list[int]:
        """By arrival. UIDs do not say, since an old message that is moved in gets a new one."""
        if self.can("SORT") and self.enter(folder):
            charset = b"US-ASCII" if _is_ascii(criteria) else b"UTF-8"
            return self._matching(b"SORT", [b"(ARRIVAL)", charset, *criteria])[::-1]
        fetched = self._fetch(self.search(folder, criteria), ["INTERNALDATE"])
        return sorted(fetched, key=lambda uid: (_date(fetched[uid]), uid), reverse=True)

    def messages(self, folder: str, uids: Iterable[int]) -> list[Message]:
        """Those that exist, in the order given."""
        if not (validity := self.enter(folder)):
            return []
        parts = _FETCHED + ["X-GM-MSGID", "X-GM-LABELS"] * self.gmail
        return [
            self._message(Place(folder, validity, uid), data)
            for uid, data in self._fetch(list(uids), parts).items()
            if data.get(b"BODY[HEADER]") is not None
        ]

    def at(self, places: Iterable[Place]) -> dict[Place, Message]:
        groups: dict[tuple[str, int], list[int]] = {}
        for folder, validity, uid in places:
            groups.setdefault((folder, validity), []).append(uid)
        return {
            message.place: message
            for (folder, validity), uids in groups.items()
            if self.enter(folder) == validity
            for message in self.messages(folder, uids)
        }

    def resembles(self, known: Message, found: Message) -> bool:
        """Whether it can be the same message, though its size or header may have changed."""
        alike = (known.date, known.envelope) == (found.date, found.envelope)
        return known.fingerprint == found.fingerprint or (alike and not self.gmail)

    def copies_of(self, known: Sequence[Message], folder: str, from_uid: int = 1) -> list[Message]:
        """The messages in a folder that resemble any of these, oldest UID first."""
        if self.gmail:
            keys = {b"X-GM-MSGID %d" % int(message.fingerprint) for message in known}
        else:
            keys = {b"(LARGER %d SMALLER %d)" % (max(m.size - 1, 0), m.size + 1) for m in known}
        uids = set(self.uids_from(folder, from_uid, [*[b"OR"] * (len(keys) - 1), *sorted(keys)]))
        if not self.gmail:
            dates = {message.date for message in known}
            dated = self._fetch(self.uids_from(folder, from_uid), ["INTERNALDATE"])
            uids |= {uid for uid, data in dated.items() if _date(data) in dates}
        found = sorted(self.messages(folder, sorted(uids)))
        return [it for it in found if any(self.resembles(message, it) for message in known)]

    def uids_from(self, folder: str, first: int, criteria: Sequence[bytes] = ()) -> list[int]:
        # The range n:* takes in the last message even if its UID is below n.
        return [
            uid for uid in self.search(folder, [b"UID %d:*" % first, *criteria]) if uid >= first
        ]

    def transfer(self, uids: Sequence[int], folder: str, *, move: bool) -> dict[int, Place]:
        """Moves or copies from the selected folder. Returns the new places that COPYUID names."""
        answers = self.client._imap.untagged_responses
        answers.pop("COPYUID", None)
        (self.client.move if move else self.client.copy)(sorted(uids), folder)
        places: dict[int, Place] = {}
        for answer in answers.pop("COPYUID", []):
            if parts := _COPYUID.fullmatch(answer or b""):
                old, new = (_uid_set(part, len(uids)) for part in parts.groups()[1:])
                if len(old) == len(new):
                    there = (Place(folder, int(parts[1]), uid) for uid in new)
                    places.update(zip(old, there, strict=True))
        return places

    def body_hash(self, message: Message) -> bytes | None:
        """The same whatever its line endings. None if the message is gone."""
        self.enter(message.folder)
        data = self._fetch([message.uid], ["BODY.PEEK[TEXT]"]).get(message.uid, {})
        if (body := data.get(b"BODY[TEXT]")) is None:
            return None
        return hashlib.sha256(body.replace(b"\r\n", b"\n")).digest()

    def source(self, message: Message, most: int) -> bytes:
        """The start of the message as it was sent. Reading it does not mark it as seen."""
        self.enter(message.folder)
        data = self._fetch([message.uid], [f"BODY.PEEK[]<0.{most}>"]).get(message.uid, {})
        return bytes(data.get(b"BODY[]<0>") or b"")

    def _matching(self, command: bytes, arguments: Sequence[bytes]) -> list[int]:
        try:
            return _numbers(self.client._raw_command_untagged(command, arguments))
        except imaplib.IMAP4.error as error:
            if _is_ascii(arguments) or "charset" not in str(error).lower():
                raise
        raise InvalidOperation(
            "This mail server searches only in ASCII. Leave out the words that have other "
            "characters, or read the messages and name them by their keys."
        )

    def _fetch(self, uids: list[int], parts: list[str]) -> dict[int, Any]:
        fetched: dict[int, Any] = {}
        for start in range(0, len(uids), _AT_ONCE):
            fetched |= self.client.fetch(uids[start : start + _AT_ONCE], parts)
        return fetched

    def _message(self, place: Place, data: dict[bytes, Any]) -> Message:
        header, size, labels = data[b"BODY[HEADER]"], data[b"RFC822.SIZE"], list[str]()
        fingerprint = hashlib.sha256(b"%d %s" % (size, header)).hexdigest()[:32]
        if self.gmail:
            # Gmail may leave out the label of the folder that is selected.
            own = filter(None, [self.folders.label_of(place.folder)])
            labels = changed(map(decode, map(_atom, data[b"X-GM-LABELS"])), own, _IMPLIED)
            fingerprint = str(data[b"X-GM-MSGID"])
        flags = without((_atom(f).decode(errors="replace") for f in data[b"FLAGS"]), ["\\Recent"])
        fields = (header_text(header, name) for name in ("From", "To", "Subject", "Message-ID"))
        return Message._make([*place, flags, labels, _date(data), *fields, size, fingerprint])


def _atom(parsed: bytes | int | None) -> bytes:
    """IMAPClient reads a flag or label such as 2026 as a number, and NIL as None."""
    return parsed if isinstance(parsed, bytes) else b"NIL" if parsed is None else b"%d" % parsed


def _is_ascii(parts: Iterable[bytes]) -> bool:
    return all(part.isascii() for part in parts)


def _numbers(answer: list[Any]) -> list[int]:
    return [uid for line in answer if line for uid in parse_message_list([line])]


def _uid_set(text: bytes, most: int) -> list[int]:
    """Such as 4,7:9. Empty if it names more than `most`."""
    ends = (sorted(map(int, part.split(b":"))) for part in text.split(b","))
    ranges = [range(pair[0], pair[-1] + 1) for pair in ends]
    return [uid for run in ranges for uid in run] if sum(map(len, ranges)) <= most else []


def _date(data: dict[bytes, Any]) -> str:
    received = data.get(b"INTERNALDATE") or datetime.fromtimestamp(0, UTC)
    return received.astimezone(UTC).isoformat().replace("+00:00", "Z")
