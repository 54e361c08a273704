"""The gateway's ports. A database relays a client's session, and asks the gate to commit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, Protocol

from ...domain.effect import ChangeCount
from ...domain.errors import LedgerError
from ...domain.grants import Access
from ..settings import GatewaySettings
from .resource import NotPreviewable, Target


@dataclass(frozen=True, slots=True)
class Query:
    text: str


@dataclass(frozen=True, slots=True)
class Parse:
    name: bytes
    text: str
    types: Sequence[int]


@dataclass(frozen=True, slots=True)
class Bind:
    portal: bytes
    statement: bytes
    formats: Sequence[int]
    values: Sequence[bytes | None]
    result_formats: Sequence[int]


@dataclass(frozen=True, slots=True)
class Describe:
    is_portal: bool
    name: bytes


@dataclass(frozen=True, slots=True)
class Close:
    is_portal: bool
    name: bytes


@dataclass(frozen=True, slots=True)
class Execute:
    portal: bytes
    most_rows: int


@dataclass(frozen=True, slots=True)
class CopyData:
    data: bytes


Signal = Literal["sync", "flush", "copy done", "copy failed", "function call"]
Message = Query | Parse | Bind | Describe | Close | Execute | CopyData | Signal
"""What a client sends, in the terms of PostgreSQL's protocol."""

REFUSED = "42501"
"""The SQLSTATE of every refusal."""


class ClientError(Exception):
    """The client is sent this, and its transaction fails."""

    def __init__(self, sqlstate: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.sqlstate, self.message, self.hint = sqlstate, message, hint


class SessionEnded(ClientError):
    """The same, and then the connection is closed."""


class ClientGone(Exception):
    """It has hung up."""


class Client(Protocol):
    def receive(self, seconds: float | None = None) -> Message:
        """Raises `TimeoutError`, `ClientGone`, or `SessionEnded` for a malformed message."""

    def send(self, messages: bytes | bytearray) -> None:
        """The server's messages, or parts of one in order. They may wait for `flush`."""

    def send_error(self, error: ClientError) -> None: ...

    def flush(self) -> None: ...


class ClientTransaction(Target, Protocol):
    """A client's transaction that has written, and has asked to commit.

    As a `Target` it ignores the operation that it is given. Its effect is the one that it had.
    """

    statements: Sequence[Mapping[str, Any]]
    """Those that may have written, as the parameters of a `transaction` have them."""
    counts: Sequence[ChangeCount]
    reason: str | None
    wait_seconds: float
    outcome: Literal["not committed", "committed", "in doubt"]

    def digest(self, salt: bytes) -> str:
        """The same when the same transaction is sent again, whichever keys it draws."""

    def let_go(self) -> None:
        """Roll back, so that no lock is held. `apply` can still store the same rows."""

    def keeps_locks(self) -> bool:
        """After `let_go`. Whether its session has locks that outlast a transaction."""

    def pause(self, seconds: float) -> bool:
        """After `let_go`. Returns False if the client has sent a cancel request."""


class Gate(Protocol):
    """One connection's way to the ledger. Each method raises `ClientError` for a refusal."""

    def access(self, *, to_write: bool) -> Access:
        """The client's grants as they are now."""

    def refuse(self, statements: Sequence[str], why: LedgerError | NotPreviewable) -> NoReturn:
        """Put the refusal on the record."""

    def commit(self, transaction: ClientTransaction) -> None:
        """Returns only if the transaction's changes have committed."""


class Relay(ABC):
    """One client's own session with a database."""

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, str]:
        """The settings that a client is told when it connects."""

    @property
    @abstractmethod
    def cancel_key(self) -> bytes:
        """Eight bytes, by which any server of this ledger can cancel what the session is doing."""

    @abstractmethod
    def serve(self, client: Client, gate: Gate) -> None:
        """Until it raises `ClientGone` or `SessionEnded`."""


class Relayed(ABC):
    """A resource that speaks PostgreSQL's protocol."""

    @abstractmethod
    def relay(
        self, settings: GatewaySettings, run_id: str, options: Mapping[str, str]
    ) -> AbstractContextManager[Relay]:
        """`options` are the settings that the client asked for when it connected."""

    @abstractmethod
    def cancel(self, key: bytes) -> bool:
        """Returns False if the key is not that of one of its sessions."""
