"""The port that every kind of resource implements.

A `LedgerError` from any method means that the resource is as it was. Where that is not known, such
as after a connection lost during a commit, the method raises `InDoubt` and the ledger asks
`outcome`. Every method may be called from several threads and processes at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol, TypeVar

from ...domain.action_events import Executor
from ...domain.aggregate import Ref
from ...domain.effect import Cell, ChangeCount, Effect, Reversibility
from ...domain.errors import InvalidOperation, InvalidRequest, StalePreview
from ...domain.facts import Facts, Hints
from ...domain.grants import Access
from ...domain.merge import Conflict
from ...domain.operation import Operation
from ...domain.returned_rows import ReturnedRows
from ...domain.schema_change import SchemaChange
from ..settings import Limits, RecordingSettings
from .recorder import Recorder
from .rewrite import Commit, Marker, Writer

T = TypeVar("T")

InScope = Callable[[str], bool]
"""Whether the caller may see a table, path, mail folder or tool of this name."""


@dataclass(frozen=True)
class Preview:
    effect: Effect
    digest: str
    """Names the operation and its effect, less what the pins leave out. Keyed with the salt."""
    pins: Mapping[str, Any] = field(default_factory=dict)
    """JSON that `apply` needs to work out the same digest, such as which columns are clocks."""
    reversibility: Reversibility = "exact"
    unpinned: Sequence[str] = ()
    """Values, as `collection.column`, that differ on each run, so that no approval fixes them."""
    reads: Sequence[str] = ()
    """The collections that the operation itself reads, which a grant's scope must cover too."""
    notes: Sequence[str] = ()
    """Sentences for the reviewer, such as how many more items matched than were taken."""
    acts_outside: bool = False
    """It does something that its effect does not show, such as sending a notification."""
    schema_changes: Sequence[SchemaChange] = ()


@dataclass(frozen=True)
class Uncommitted:
    """An operation that has run once, in a transaction that is still open."""

    preview: Preview
    """Its effect is the real one, with all that undo needs."""
    returned: ReturnedRows | None
    commit: Callable[[str, str], Marker] | None
    """Takes the attempt and the receipt. None if it changed too much, and has been rolled back."""
    can_be_approved: bool
    """Whether `preview` would have given the same. That may take more than one run."""


@dataclass(frozen=True)
class Approval:
    """What was approved, and so what `apply` must reproduce."""

    digest: str
    salt: bytes
    pins: Mapping[str, Any]
    action_id: str | None = None
    on_returned: Callable[[ReturnedRows | None], None] = lambda _: None
    """Takes the rows that the statements returned. `apply` calls it before `keep`."""


@dataclass(frozen=True)
class Link:
    child: str
    columns: Sequence[str]
    parent: str
    key_of: Callable[[Sequence[Cell]], str]
    """The parent's key, from a child's cells in those columns."""


Keep = Callable[[Effect], Ref]
"""Makes the undo data durable. `apply` calls it before committing, and gives up if it raises."""


class NotPreviewable(Exception):
    """A well-formed operation that can have no preview. The action is blocked, for good."""

    def __init__(
        self, cause: Literal["irreversible", "linked", "uncapturable"], detail: str
    ) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail


class StatementFailed(InvalidOperation):
    """Its words can quote what the statement read, so they need a grant on those collections."""

    def __init__(self, detail: str, reads: Collection[str]) -> None:
        super().__init__(detail)
        self.reads = reads


class NewPreview(StalePreview):
    """Raised by `apply` after a slow dry run that a person allowed, and `preview` had skipped."""

    def __init__(self, preview: Preview) -> None:
        super().__init__("It has been tried, and has a new preview.")
        self.preview = preview


class UndoConflict(Exception):
    """Undo would destroy later work, or could not be verified. Nothing was changed."""

    def __init__(self, conflicts: Sequence[Conflict], left_count: int = 0) -> None:
        super().__init__(conflicts[0].reason)
        self.conflicts = conflicts
        """There can be too many to hold in memory, so do not copy it."""
        self.left_count = left_count
        """As in `Rewritten`, if that is all of the items."""


class RewritesLost(UndoConflict):
    """The resource holds the action, and none of the undos that the ledger knows of."""


class InDoubt(Exception):
    """The attempt may or may not have taken effect."""


class Unknowable(Exception):
    """The attempt may have taken effect, and asking cannot tell. A person must settle it."""


class AlreadyExecuted(Exception):
    """The resource holds this action, under an attempt of which the ledger has no record."""

    def __init__(self, marker: Marker) -> None:
        self.marker = marker


class Target(Protocol):
    """What assessing and executing an action need. `Resource` documents each method."""

    def preview(self, operation: Operation, salt: bytes) -> Preview: ...

    def begin(
        self, operation: Operation, salt: bytes, action_id: str, most: float
    ) -> AbstractContextManager[Uncommitted | None]: ...

    def apply(
        self, operation: Operation, approval: Approval, attempt: str, keep: Keep
    ) -> Marker: ...

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts: ...

    def statement_of(self, operation: Operation) -> str | None: ...


def target_for(target: Target, operation: Operation, access: Access) -> Target:
    """Even a schema change's dry run takes the owner's rights, so it needs the permission."""
    if isinstance(target, Resource) and access.has("schema"):
        return target.migrator_for(operation) or target
    return target


class Resource(ABC):
    executor: Executor = "ledger"
    """With "caller", the ledger previews and approves, and never calls `apply` or commits."""
    atomic = False
    """Whether a writer can take many rewrites, and commit them as one."""

    @abstractmethod
    def preview(self, operation: Operation, salt: bytes) -> Preview:
        """Dry-run the operation. Raises `InvalidOperation`, `TooLarge` or `NotPreviewable`."""

    @abstractmethod
    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        """All or nothing: apply, capture, compare the digest, `keep`, and write a marker.

        Raises `StalePreview` for any other digest and `InvalidState` for a voided attempt. It may
        also raise `AlreadyExecuted`, or whatever `preview` does.
        """

    def begin(
        self, operation: Operation, salt: bytes, action_id: str, most: float
    ) -> AbstractContextManager[Uncommitted | None]:
        """Run the operation, to be judged before it commits. Leaving the block rolls it back.

        If it changes far more than `most` items, its locks are not kept for that. It raises what
        `apply` does. None means that it must be previewed and applied instead.
        """
        return nullcontext()

    @abstractmethod
    def outcome(self, attempt: str) -> Marker | None:
        """The attempt's marker. Without one, void the attempt so that it can never commit."""

    @abstractmethod
    def rewrite(
        self, expected: Iterable[ChangeCount], work: Callable[[Writer], T], attempt: str | None
    ) -> T:
        """Call `work` with a writer. Whatever it does not commit is thrown away.

        `expected` is about what will be written. With no attempt it is a dry run, which cannot
        commit. If the resource has to make way for another writer, `work` is called afresh, but
        never once it has called `commit`.
        """

    def standing(self, commits: Sequence[Commit]) -> set[str]:
        """The IDs of those actions that it holds and has not undone, whatever was restored since.

        A resource with no history of its own takes the ledger's word.
        """
        return {commit.action_id for commit in commits if commit.undone_in is None}

    def executed_after(self, sequence: int) -> set[str]:
        """The IDs of the actions that committed later and are not undone, by its own history."""
        return set()

    def lost_redos(self, commits: Sequence[Commit]) -> set[str]:
        """The IDs of those redone actions that it no longer holds whole, as after a restore."""
        return set()

    def links(self, collections: Collection[str]) -> Sequence[Link]:
        """How the items of these collections name their parents."""
        return ()

    def renaming(self) -> Callable[[Effect], Effect]:
        """Gives effects the names that their collections, items and columns have now, if it can."""
        return lambda effect: effect

    @abstractmethod
    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        """A bounded read that can change nothing, as JSON with `columns`, `rows`, `truncated`.

        Raises `Forbidden` when it names something out of scope.
        """

    @abstractmethod
    def describe(self, in_scope: InScope) -> dict[str, Any]:
        """JSON with `operations` (each one's JSON Schema) and `collections`. It has no contents."""

    @abstractmethod
    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        """Gather facts for the checker. The effect is None after `NotPreviewable`."""

    def migrator_for(self, operation: Operation) -> Target | None:
        """For an operation that changes the schema, which the resource itself refuses."""
        return None

    def recorder(self) -> Recorder | None:
        """For a resource whose changes can be seen after they have happened."""
        return None

    def statement_of(self, operation: Operation) -> str | None:
        """A hash that is the same for operations that differ only in their parameters' values.

        Without one, the operation cannot be approved with a bound.
        """
        return None

    def narrow(self, operation: Operation, keys: Sequence[str]) -> Operation:
        """The same operation, on only these of its targets. See `Facts.can_narrow`."""
        raise InvalidOperation(f"'{operation.name}' cannot leave items out. Edit its parameters.")

    def soften(self, operation: Operation, keys: Sequence[str], now: datetime) -> Operation:
        """The gentler operation that `Facts.gentler` names, on these targets."""
        raise InvalidOperation(f"'{operation.name}' has no gentler form. Edit its parameters.")

    def diagnose(self, fix: bool = False) -> list[str]:
        """A sentence for each thing that is not guarded, and why. `fix` first mends what it can."""
        return []

    def close(self) -> None:  # noqa: B027
        """Let go of connections."""


class Vault(Protocol):
    """Where file contents are kept for undo: once each, by SHA-256, and streamed."""

    def put(self, chunks: Iterable[bytes]) -> str:
        """Keep these contents durably, and return their hash in hex."""

    def adopt(self, files: Mapping[str, Path]) -> None:
        """Keep these files of the home, which have those hashes, without copying them."""

    def open(self, sha256: str) -> BinaryIO:
        """Raises `ContentsUnavailable` when no copy matches the hash."""


class CallLog(Protocol):
    """Markers, kept in the ledger, for outside calls that have no transaction to put one in."""

    def begin(self, attempt: str, subject: str) -> None:
        """Raises `InvalidState` if it is settled, and `StalePreview` if the subject is taken."""

    def finish(self, attempt: str, receipt: str | None) -> Marker | None:
        """With no receipt, the call is known to have changed nothing."""

    def outcome(self, attempt: str) -> Marker | None:
        """As `Resource.outcome`. Raises `Unknowable` for one that began and never finished."""


@dataclass(frozen=True)
class ResourceConfig:
    """Everything that a kind needs to reach one resource."""

    name: str
    url: str
    """With `${VARIABLE}` already replaced from the environment. It may hold a password."""
    home: Path
    """The ledger's home, which no resource may reach."""
    store_url: str | None
    """The ledger's own PostgreSQL database, if it has one."""
    limits: Limits
    hints: Hints
    vault: Vault
    setup: Mapping[str, Any] = field(default_factory=dict)
    """What `install` returned."""
    declared: Mapping[str, Any] = field(default_factory=dict)
    """The tools that the settings declare for it."""
    calls: CallLog | None = None
    copied_guard: str | None = None
    """The fingerprint of a guard that came with a copy. `install` makes it the copy's own."""
    recording: RecordingSettings = field(default_factory=RecordingSettings)


@dataclass(frozen=True)
class Installed:
    identity: str
    """The same for any two URLs that reach the same thing, and free of secrets."""
    setup: Mapping[str, Any] = field(default_factory=dict)
    """JSON to keep, such as a login that was made. It goes in the journal, never in an event."""
    is_new: bool = False
    """None of it was there before, so `uninstall` would leave things as they were."""


@dataclass(frozen=True)
class Examined:
    """What a database shows of its past, read without changing it."""

    markers: Collection[str] = ()
    """Those of the attempts asked about that committed there."""
    latest: str | None = None
    """The attempt that committed last."""
    setup: Mapping[str, Any] = field(default_factory=dict)
    """What `install` returned for the guard that is there. A copy has its original's."""
    fingerprint: str | None = None
    """Names that guard in this one database, and in no copy of it."""
    borrows_login: bool = False
    """Its login was made for another database, and one on the same server uses it."""


class ResourceKind(ABC):
    """One kind of resource, found by URL scheme in the `safety_ledger.resources` entry points."""

    @abstractmethod
    def install(self, config: ResourceConfig) -> Installed:
        """Check the URL and set up whatever guarding needs. It can safely be run again."""

    @abstractmethod
    def open(self, config: ResourceConfig) -> Resource:
        """Cheap, and it does not fail for a resource that is down."""

    def uninstall(self, config: ResourceConfig) -> None:  # noqa: B027
        """Take out everything that guarding put in."""

    def examine(self, config: ResourceConfig, attempts: Collection[str]) -> Examined | None:
        """None for a kind whose markers are not copied along with its data."""
        return None

    def is_same_database(self, known: ResourceConfig, new: ResourceConfig) -> bool | None:
        """Whether both reach one live database, and not a copy. None if that cannot be told."""
        return False

    def script(self, config: ResourceConfig) -> str:
        """What `install` would do, for an administrator to run instead."""
        raise InvalidRequest("This kind of resource needs no set-up script. Add it directly.")
