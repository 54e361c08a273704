"""One attempt to execute an action: save its claim, commit it with a marker, record the outcome.

The claim is an event, so one of any number of threads and processes wins it. After that, only the
resource's marker says whether the attempt committed.
"""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace

from ...domain.action import Action
from ...domain.aggregate import Aggregate, Stamp
from ...domain.effect import Effect
from ...domain.errors import (
    CircuitOpen,
    ContentsUnavailable,
    LedgerError,
    ResourceUnavailable,
    StalePreview,
    StoreUnavailable,
)
from ..ports.clock import Clock
from ..ports.resource import AlreadyExecuted, NotPreviewable, Unknowable
from ..ports.rewrite import Marker
from ..ports.store import Contents, Store
from ..resources.circuit_breakers import CircuitBreakers
from .admission import Admission
from .claims import Claims

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unsaved:
    """What a new or newly assessed action has not saved yet. It goes in the claim's commit."""

    contents: Contents | None = None
    others: Sequence[Aggregate] = ()
    guard: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Attempts:
    store: Store
    clock: Clock
    breakers: CircuitBreakers
    admission: Admission
    claims: Claims

    def claim(
        self, action: Action, stamp: Stamp, attempt: str, previewed: Effect, unsaved: Unsaved
    ) -> Action:
        """Returns a copy, so that the action is unchanged after `MustWait` or another refusal."""
        claimed = copy_of(action)
        claimed.start_execution(stamp, attempt)

        def admit() -> None:
            unsaved.guard()
            self.admission.check(claimed, previewed)

        self.store.save(*unsaved.others, claimed, contents=unsaved.contents, guard=admit)
        return claimed

    def finish(self, action: Action, commit: Callable[[], tuple[Marker, Effect]]) -> Action:
        """Call `commit` for a claimed action, and record whatever comes of it."""
        try:
            with self.breakers.around(action.proposed.resource, executing=True):
                marker, effect = commit()
        except (StalePreview, NotPreviewable):
            raise
        except AlreadyExecuted as done:  # The ledger was restored from a backup.
            return self._record_earlier(action, done.marker)
        except LedgerError as error:
            return self.record_failure(action, error)
        except Unknowable as why:
            return self.claims.record_unknown(action, why)
        except Exception as error:
            log.exception("Execution of action %s ended in doubt.", action.id)
            if self.claims.settle(action).status == "approved":
                raise ResourceUnavailable(
                    f"The attempt broke off ({type(error).__name__}) and changed nothing.",
                    retry_after=5,
                    action=action,
                ) from error
            return action
        return self.claims.record_executed(action, marker, effect)

    def record_failure(self, action: Action, error: LedgerError) -> Action:
        """Nothing changed. After an outage the approval stands, and the error is raised again."""
        if isinstance(error, ResourceUnavailable | StoreUnavailable | CircuitOpen):
            action.interrupt(self.clock.stamp(), error.code)
            self.store.save(action)
            error.action = action
            raise error
        contents = self.store.journal.contents(action.run_id)
        action.fail(self.clock.stamp(), error.code, contents.note(error.detail))
        self.store.save(action, contents=contents)
        return action

    def _record_earlier(self, action: Action, marker: Marker) -> Action:
        try:
            return self.claims.record_executed(action, marker)
        except ContentsUnavailable:
            if action.preview is None:
                raise
            # The preview had the same digest, so it can stand in.
            stand_in = replace(marker, receipt=action.preview.effect)
            return self.claims.record_executed(action, stand_in)


def copy_of(action: Action) -> Action:
    other = copy(action)
    other.pending = [*action.pending]
    return other
