"""Before a person edits an action: does it still name the items that they were shown?

Values are not compared, since the replacement gets a preview of its own.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ...domain.action import UNDECIDED, Action
from ...domain.effect import Effect, affected_count
from ...domain.errors import StalePreview
from ...domain.routing import STALE
from ..common.lookups import load_action, load_caller
from ..limits.freeze_check import FreezeCheck
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from .assess import Assessment, Assessor, CheckFailed
from .execute import Execution
from .intent import Intent


@dataclass(frozen=True)
class Rechecks:
    store: Store
    clock: Clock
    registry: Registry
    freeze_check: FreezeCheck
    assessor: Assessor
    execution: Execution

    def has_moved(self, action: Action, intent: Intent) -> bool:
        """Whether it now names other items. The first time, it raises `StalePreview` instead.

        The action then has a new preview. If this raised every time, an action on a table that
        keeps growing could never be edited.
        """
        name, proposer = action.proposed.resource, load_caller(self.store, action.proposed.proposer)
        self.freeze_check.require_none(name, proposer.name)
        resource = self.registry.resource_of(action)
        assess, preview = partial(self.assessor.assess, proposer, name, resource, intent), None
        with suppress(CheckFailed):
            if self._is_as_shown(action, now := assess(rules_only=True)):
                return False
            preview = now.preview
        if action.times_stale or action.status not in UNDECIDED:
            return True
        raise self._shown_afresh(action, assess(preview))

    def _is_as_shown(self, action: Action, now: Assessment) -> bool:
        journal = self.store.journal
        if action.preview and now.preview:
            return _items(journal.read_effect(action.preview.effect)) == _items(now.preview.effect)
        shown = journal.read(action.validated.verdict).get("intended")
        return not (action.preview or now.preview) and shown == now.intended

    def _shown_afresh(self, action: Action, now: Assessment) -> StalePreview:
        journal = self.store.journal
        shown = journal.read(action.validated.verdict).get("intended") or {}
        was = affected_count(action.preview.changes) if action.preview else shown.get("count")
        count = affected_count(now.preview.effect.counts) if now.preview else now.facts.target_count
        contents = journal.contents(action.run_id)
        action.go_stale(self.clock.stamp())
        self.assessor.apply_to(action, now, contents, STALE)
        if action.status == "approved":  # A bound covers it, but its reviewer wants it changed.
            action.hold(self.clock.stamp(), STALE)
        with suppress(VersionConflict):
            self.store.save(action, contents=contents)
            self.execution.resume_after_opinion(action, now)
        change = "other items" if was in (None, count) else f"{count:,} instead of {was:,}"
        return StalePreview(
            f"The data has changed since you saw this action, so nothing was done. It now reaches "
            f"{change}. Review it as it is now.",
            action=load_action(self.store, action.id),
        )


def _items(effect: Effect) -> Counter[str]:
    """A checksum for each collection. New rows are only counted, as each run draws new keys."""
    sums = Counter[str]()
    for batch in effect.batches():
        sums[batch.collection] += sum(
            1 if before is None else hash((key, after is None))
            for key, before, after in batch.changes
        )
    return sums
