"""The ledger's own storage: events, the journal, the views that decisions read, and leases."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, TypeVar

from ...domain.action import Status
from ...domain.aggregate import Aggregate, Event, Ref
from ...domain.effect import ChangeCount, Effect
from ...domain.run import RunStatus
from ...domain.verdict import Category, Level

A = TypeVar("A", bound=Aggregate)


class VersionConflict(Exception):
    """Someone else saved the aggregate first, and nothing was saved. Load it again."""


class Contents(Protocol):
    """Journal entries that will be written in the same transaction as the events that name them."""

    def note(self, value: Any) -> Ref:
        """Add some JSON. A model, at any depth, goes as its fields."""

    def effect(self, effect: Effect) -> Ref: ...


class Journal(Protocol):
    """Reads raise `ContentsUnavailable` for an entry that is gone or does not match its hash."""

    def contents(self, run_id: str | None) -> Contents:
        """Entries with a run expire, and are purged, with it."""

    def read(self, ref: Ref) -> Any: ...

    def read_effect(self, ref: Ref) -> Effect: ...

    def keep_note(self, run_id: str, value: Any) -> Ref:
        """Make some JSON durable now, with no event."""

    def keep(
        self, run_id: str, effect: Effect, unless_same_as: Ref, just_saved: Contents | None = None
    ) -> Ref:
        """Make an effect durable now, reusing the other entry if it is identical and intact.

        If that entry is among the contents that were `just_saved`, it is not read back.
        """


@dataclass(frozen=True, kw_only=True)
class Facets:
    """What both actions and events can be found by. All that are given must hold."""

    principal: str | None = None
    """Who did it, owns it, or is its subject."""
    approver: str | None = None
    collection: str | None = None
    key: str | None = None
    """An item that it changed or would change: a row's key, or a path."""
    levels: Sequence[Level] = ()
    categories: Sequence[Category] = ()
    overridden: bool = False
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class ActionFilter(Facets):
    run_id: str | None = None
    statuses: Sequence[Status] = ()
    proposer: str | None = None
    resource: str | None = None


@dataclass(frozen=True)
class EventFilter(Facets):
    run_id: str | None = None
    action_id: str | None = None
    statuses: Sequence[Status] = ()
    resource: str | None = None
    types: Sequence[str] = ()
    actor: str | None = None
    code: str | None = None
    owner: str | None = None
    """Only what this principal may see as an agent."""


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """The resource, the collection and the times must all hold for one of the run's actions."""

    owner: str | None = None
    statuses: Sequence[RunStatus] = ()
    resource: str | None = None
    collection: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    executed: bool = False
    """Only an action's execution counts, and not its proposal."""


@dataclass(frozen=True)
class Window:
    """A page of a list, by position in the log."""

    after: int | None = None
    limit: int | None = None
    newest_first: bool = False


@dataclass(frozen=True)
class LoggedEvent:
    position: int
    event: Event
    run_id: str | None
    action_id: str | None


class Views(Protocol):
    """Written in the same transaction as the events, so never behind them."""

    def actions(self, where: ActionFilter, window: Window) -> list[tuple[int, str]]:
        """Each action's first position and ID. To filter by `Facets`, use `find_actions`."""

    def find_actions(self, where: ActionFilter, window: Window) -> list[tuple[int, str]]:
        """By any filter. It may first have to bring the search index up to date."""

    def actions_beginning(self, prefix: str) -> list[str]: ...

    def due_actions(self, now: datetime) -> list[str]: ...

    def executions(self, *run_ids: str) -> list[str]:
        """The runs' actions that executed or may have, in the order in which that was recorded."""

    def executed_since(
        self,
        resource: str,
        sequence: int,
        limit: int = 2**62,
        *,
        even_undone: bool = False,
    ) -> list[str]:
        """Actions that committed then or later, latest first. By default, those that stand."""

    def undone_since(self, action_id: str, before: int) -> list[str]:
        """Its resource's actions of a sequence below `before`, undone after it had executed."""

    def runs(self, where: RunFilter, window: Window) -> list[tuple[int, str]]: ...

    def run_changes(self, run_id: str) -> dict[str, tuple[ChangeCount, ...]]:
        """By resource, what its actions changed when they executed."""

    def run_counts(self, run_id: str) -> dict[Status, int]: ...

    def runs_rolling_back(self) -> list[str]: ...

    def principals(self) -> list[str]: ...

    def token_holder(self, token_hash: str) -> str | None: ...

    def resources(self) -> list[str]: ...

    def freezes(self, now: datetime) -> list[str]:
        """Freezes that have not ended or been lifted."""

    def events(self, where: EventFilter, window: Window) -> list[LoggedEvent]: ...


@dataclass(frozen=True)
class RememberedRequest:
    fingerprint: str
    attempt: str
    outcome: str | None


class IdempotencyKeys(Protocol):
    def begin(self, key: str, fingerprint: str, attempt: str, now: datetime) -> RememberedRequest:
        """Store the request unless its key is known, and return the stored one."""

    def finish(self, key: str, outcome: str) -> None: ...

    def forget(self, key: str, attempt: str) -> None: ...

    def forget_before(self, moment: datetime) -> None: ...


class Leases(Protocol):
    def attempt(self) -> AbstractContextManager[str]:
        """A new attempt's name. It is live until the block ends or the process dies."""

    def is_live(self, attempt: str) -> bool: ...


class Store(Protocol):
    @property
    def journal(self) -> Journal: ...

    @property
    def views(self) -> Views: ...

    @property
    def idempotency_keys(self) -> IdempotencyKeys: ...

    @property
    def leases(self) -> Leases: ...

    def cached_reads(self, *, since_last_save: bool = False) -> AbstractContextManager[None]:
        """Let reads in this block come from the process's cache, which saves queries.

        They may miss what others commit during the block, so do not poll in one. They always show
        this thread's own saves, and a guard's reads are never stale. With `since_last_save`, the
        block counts as having begun at this thread's last save, which saves one more query.
        """

    def load(self, kind: type[A], id: str) -> A | None: ...

    def load_many(self, kind: type[A], ids: Sequence[str]) -> list[A]:
        """Those that exist, in the order given."""

    def read_ahead(self, notes: Sequence[Ref], effects: Sequence[Ref] = ()) -> Journal:
        """A journal that has prefetched, in one query, those of these that are small."""

    def save(
        self,
        *aggregates: Aggregate,
        contents: Contents | None = None,
        guard: Callable[[], None] | None = None,
        along_with: Callable[[], None] | None = None,
    ) -> None:
        """Write pending events, contents and views, all or nothing. Raises `VersionConflict`.

        The guard runs first, under the ledger's write lock, so whatever it reads still holds at
        the commit. It must only read: `along_with` is for other writes to the store. Either may
        run on another thread, and more than once. If anything raises, the aggregates and contents
        are left as they were.
        """

    def check(self) -> None:
        """Raises `StoreUnavailable` unless the store answers."""

    def close(self) -> None: ...
