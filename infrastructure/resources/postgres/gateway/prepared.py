"""A session's prepared statements, whether they were made by a message or by PREPARE."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .....application.ports.gateway import ClientError
from .....domain.errors import TooLarge
from .commands import Command

MOST_PREPARED = 10_000
_NAME_BYTES = 63


def key_of(name: bytes) -> bytes:
    """The server takes longer names that begin alike for one."""
    return name[:_NAME_BYTES]


@dataclass
class Prepared:
    command: Command
    types: Sequence[int]

    def note_types(self, message: bytes) -> None:
        """From the server's description, which has those that the client left open."""
        if message[:1] == b"t":
            self.types = struct.unpack_from(f"!{(len(message) - 7) // 4}I", message, 7)


class PreparedStatements:
    def __init__(self, most_bytes: int) -> None:
        self._known: dict[bytes, Prepared] = {}
        self._most_bytes, self._bytes = most_bytes, 0
        self.has_unnamed = False
        """Whether the server still has the unnamed one."""

    def add(self, name: bytes, prepared: Prepared) -> Callable[[], None]:
        """Returns what takes that back, should the server refuse it."""
        key, size = key_of(name), len(prepared.command.text)
        if key and (len(self._known) >= MOST_PREPARED or self._bytes + size > self._most_bytes):
            raise TooLarge(
                f"A connection can keep at most {MOST_PREPARED:,} prepared statements, of "
                f"{self._most_bytes:,} bytes in all. Close some."
            )
        earlier = self.pop(key)
        self._put(key, prepared)

        def take_back() -> None:
            self.pop(key)
            if earlier and key:
                self._put(key, earlier)

        return take_back

    def pop(self, key: bytes) -> Prepared | None:
        gone = self._known.pop(key, None)
        self._bytes -= len(gone.command.text) if gone and key else 0
        return gone

    def clear(self) -> None:
        self._known, self._bytes, self.has_unnamed = {}, 0, False

    def named(self, name: bytes) -> Prepared:
        if (found := self._known.get(key_of(name))) is None:
            what = (
                f'prepared statement "{name.decode(errors="replace")}"'
                if name
                else "unnamed prepared statement"
            )
            raise ClientError("26000", f"{what} does not exist")
        return found

    def resolved(self, command: Command) -> Command:
        """With what it runs, if it is an EXECUTE."""
        if not command.executes:
            return command
        return command.running(self.named(command.executes.encode()).command)

    def note_done(self, command: Command) -> None:
        if command.verb == "prepare":
            self.add(command.name.encode(), Prepared(command, ()))
        elif command.verb == "deallocate" and command.shape.endswith(" all"):
            for key in [key for key in self._known if key]:
                self.pop(key)
        elif command.verb == "deallocate":
            self.pop(key_of(command.name.encode()))

    def _put(self, key: bytes, prepared: Prepared) -> None:
        self._known[key] = prepared
        self._bytes += len(prepared.command.text) if key else 0
