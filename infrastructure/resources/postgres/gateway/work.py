"""What a client's transaction has done so far, as far as its commit needs to know."""

import base64
import math
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import Format

from .....application.ports.gateway import Bind
from .....application.settings import Limits
from .....domain.errors import TooLarge
from ..capture.write_counts import Writes
from ..migration.migration import Migration
from ..session.connection import Connection
from ..statements.mentions import Mentions
from ..statements.schema_changes import Ddl
from .cancelling import cancelled_after
from .commands import Command


@dataclass(frozen=True)
class Bound:
    """A statement with its values."""

    command: Command
    types: Sequence[int]
    bind: Bind
    may_write: bool = False

    def for_the_record(self) -> dict[str, Any]:
        formats = self.bind.formats or [Format.TEXT]
        parameters = [
            _shown(value, formats[at % len(formats)], self.types[at] if at < len(self.types) else 0)
            for at, value in enumerate(self.bind.values)
        ]
        return {"statement": self.command.text} | ({"parameters": parameters} if parameters else {})


@dataclass
class Work:
    limits: Limits
    began: float = field(default_factory=time.monotonic)
    is_explicit: bool = False
    """The client sent BEGIN. Otherwise it ends with the query, or at the next Sync."""
    opening: str = "BEGIN"
    """As the client sent it. A transaction that has failed cannot be asked for its modes."""
    earlier: Writes | None = None
    """The session's counts, taken before the first statement that may write."""
    writes: list[Bound] = field(default_factory=list)
    """The statements that may have written, less those that were rolled back."""
    mentions: Mentions = field(default_factory=Mentions)
    """Of those statements, the ones that failed or were rolled back included."""
    settings: list[Bound] = field(default_factory=list)
    acts_outside: bool = False
    holds_a_cursor: bool = False
    """The query of a cursor WITH HOLD runs at the commit."""
    migration: Migration | None = None
    """From its first DDL on."""
    concurrent: list[Ddl] = field(default_factory=list)
    """Its only statement, if that cannot run in a transaction."""
    _locked: tuple[float, int] | None = None
    """Since when its DDL has had a table of the application's locked, and its steps by then."""
    _savepoints: list[tuple[str, int, int, int]] = field(default_factory=list)
    """Each one's name, and how many writes, settings and migration steps came before it."""
    _bytes: int = 0

    def prepare_for(self, bound: Bound) -> None:
        """Call it before a statement that may write."""
        self._bytes += len(bound.command.text) + sum(len(it or b"") for it in bound.bind.values)
        limits = self.limits
        if len(self.writes) >= limits.statements_per_action or self._bytes > limits.body_bytes:
            raise TooLarge(
                f"A transaction can have at most {limits.statements_per_action:,} statements that "
                f"write, of {limits.body_bytes:,} bytes in all. Split it, or use COPY."
            )
        self.mentions.add(bound.command.vetted.mentions)

    def note_done(self, bound: Bound) -> None:
        command = bound.command
        self.holds_a_cursor |= "hold" in command.vetted.mentions.names
        if bound.may_write:
            self.writes.append(bound)
        elif command.outlasts_its_transaction:
            self.settings.append(bound)
        elif command.verb == "savepoint":
            steps = len(self.migration.done) if self.migration else 0
            self._savepoints.append((command.name, len(self.writes), len(self.settings), steps))
        elif command.verb in ("release", "rollback"):
            self._leave_savepoint(command)

    @contextmanager
    def running_ddl(self) -> Iterator[None]:
        """Its time is mostly the ledger's own rehearsal, so it does not count as the client's."""
        began = time.monotonic()
        try:
            yield
        finally:
            if self._locked:
                self._locked = self._locked[0] + time.monotonic() - began, self._locked[1]
        if self.migration and not self._locked and self.migration.locks():
            self._locked = time.monotonic(), len(self.migration.done)

    def note_failure(self) -> None:
        """With no savepoint to go back to, the server has let go of every lock."""
        if not self._savepoints:
            self._locked = None

    @property
    def must_unlock_at(self) -> float:
        return self._locked[0] + self.limits.schema_lock_seconds if self._locked else math.inf

    def limiting_the_commit(self, db: Connection) -> AbstractContextManager[None]:
        seconds = self.limits.statement_seconds
        return cancelled_after(db, seconds) if self.holds_a_cursor else nullcontext()

    def _leave_savepoint(self, command: Command) -> None:
        places = [at for at, it in enumerate(self._savepoints) if it[0] == command.name]
        if command.verb == "rollback":
            self.mentions.names.add("rollback")
        for at in places[-1:]:
            _, writes, settings, steps = self._savepoints[at]
            del self._savepoints[at + (command.verb == "rollback") :]
            if command.verb == "rollback":
                del self.writes[writes:], self.settings[settings:]
                if self.migration:
                    self.migration.go_back(steps)
                    self.earlier = self.migration.earlier
                if self._locked and steps < self._locked[1]:
                    self._locked = None


def _shown(value: bytes | None, format: int, oid: int) -> Any:
    if value is None:
        return None
    if format == Format.TEXT:
        return value.decode(errors="replace").replace("\0", "\ufffd")
    with suppress(psycopg.Error, ValueError, OverflowError, IndexError, struct.error):
        loaded = Transformer().get_loader(oid, Format.BINARY).load(value)
        if not isinstance(loaded, bytes | memoryview):
            return loaded if isinstance(loaded, int) else str(loaded).replace("\0", "\ufffd")
    return {"base64": base64.b64encode(value).decode()}
