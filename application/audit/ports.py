"""What the audit use cases need besides the store."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple, Protocol

from ...domain.aggregate import Ref
from ..ports.resource import Link
from ..ports.store import EventFilter, LoggedEvent
from .answers import Mention, ProofAnswer, TotalsAnswer, Verification
from .requests import ExportFormat, Verify

Progress = Callable[[str, int, int], None]
"""The stage, how much of it is done, and how much there is."""


def unwatched(stage: str, done: int, total: int) -> None:
    """Progress that nobody is shown."""


class Item(NamedTuple):
    resource: str
    collection: str
    key: str


class Touch(NamedTuple):
    position: int
    """The position of the event that names the effect."""
    place: int
    """The item's index among the effect's changes."""
    action_id: str


@dataclass(frozen=True)
class Figures:
    events_by_type: dict[str, int]
    events_by_code: dict[str, int]
    actions_by_status: dict[str, int]
    oldest_pending_at: datetime | None
    unsigned_events: int
    checkpoint_at: datetime | None


class AuditViews(Protocol):
    """The views that follow the log. Each question first brings its view up to date."""

    def size(self) -> int: ...

    def histories(self, streams: list[str]) -> dict[str, list[LoggedEvent]]: ...

    def touches(
        self, item: Item, after: tuple[int, int] | None, limit: int, *, attempts: bool, newest: bool
    ) -> list[Touch]: ...

    def collections(self) -> list[str]:
        """The names of all that any action has changed, or would have."""

    def totals(
        self, principal: str | None, after: tuple[date, str], last_day: date, limit: int
    ) -> list[TotalsAnswer]:
        """In order of day, and then of principal."""

    def figures(self) -> Figures: ...

    def follow(self) -> None:
        """Apply a bounded batch of new events to the views."""

    def rebuild(self, on_progress: Progress) -> int: ...


class LogSigner(Protocol):
    def public_key(self) -> str: ...

    def sign(self, now: datetime) -> str:
        """Sign the log as it is. Raises `InvalidState` if that contradicts a checkpoint."""

    def latest(self) -> tuple[int, str, datetime] | None:
        """The last checkpoint's size, its note, and when it was made."""

    def inclusion(self, position: int, size: int) -> ProofAnswer: ...

    def consistency(self, earlier: int, size: int) -> ProofAnswer: ...

    def verify(self, request: Verify, on_progress: Progress) -> Verification: ...


Words = Callable[[LoggedEvent, str | None], str | None]
"""Takes an event and its words, and gives what may be shown of them."""


class Shown(NamedTuple):
    """How an export is narrowed for its caller."""

    is_visible: Callable[[LoggedEvent], bool] | None
    words: Words


class Exporter(Protocol):
    def export(
        self,
        where: EventFilter,
        format: ExportFormat,
        now: datetime,
        shown: Shown,
        *,
        contents: bool,
    ) -> Iterator[bytes]: ...


Links = Callable[[Collection[str]], Sequence[Link]]
"""As `Resource.links`."""


class Redaction(Protocol):
    """What erasing one item takes, as a search of the whole journal found it."""

    @property
    def replaced(self) -> Mapping[str | None, Mapping[Ref, Ref]]:
        """By run, the entries that hold it, each with the one that would take its place."""

    @property
    def altered(self) -> Set[str]:
        """The actions that those entries belong to."""

    @property
    def mentions(self) -> Sequence[Mention]: ...

    @property
    def unreadable_count(self) -> int: ...

    def check(self) -> None:
        """A guard. Raises `VersionConflict` if anything has happened that the search missed."""

    def write(self) -> None:
        """Call it inside the commit that records it, and `Tiers.tidy` afterwards."""
