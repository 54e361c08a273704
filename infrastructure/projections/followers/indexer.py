"""Keeps the tags, times and totals of events up to date."""

from collections.abc import Sequence

from ....application.ports.store import LoggedEvent
from ....domain.action import Action
from ...database.base import among
from . import tags, times
from .bitmaps import Tagging
from .follower import Follower, Place
from .totals import Tally

EVENTS_A_STEP = 1_000


class Indexer(Follower):
    NAME = "index"

    def _step(self, place: Place, goal: int) -> Place:
        after = place[0]
        batch = self._log.events_between(after, last := min(goal, after + EVENTS_A_STEP))
        tagging, tally = Tagging(), Tally()
        by_action: dict[str, list[LoggedEvent]] = {}
        others = []
        for logged in batch:
            tagging.add(tags.of_event(logged.event), [logged.position])
            if (stream := logged.event.originator_id).startswith(Action.stream("")):
                by_action.setdefault(stream, []).append(logged)
            else:
                others.append(logged)
        begun = [stream for stream, new in by_action.items() if new[0].event.originator_version > 1]
        histories = self._log.histories(begun)
        for stream, new in by_action.items():
            earlier = [it for it in histories.get(stream, ()) if it.position <= after]
            action = _retag(tagging, earlier, new)
            tally.count(action.proposed.proposer, [*earlier, *new], after)
        self._tag_owners(tagging, others)
        tagging.write(self._db)
        tally.write(self._db)
        times.write(self._db, batch)
        return last, 0

    def _tag_owners(self, tagging: Tagging, batch: Sequence[LoggedEvent]) -> None:
        """The owner is the run's, or else the actor, unless the action is someone else's."""
        run_ids = list({logged.run_id for logged in batch if logged.run_id})
        owners = dict(among(self._db, "SELECT id, owner FROM runs WHERE id", run_ids))
        for logged in batch:
            actor, run_owner = logged.event.actor, owners.get(logged.run_id)
            if logged.event.originator_id.startswith("run:"):
                tagging.add(tags.of_owner(run_owner or actor), [logged.position])
            elif logged.action_id is None or run_owner == actor:
                tagging.add(tags.of_owner(actor), [logged.position])


def _retag(tagging: Tagging, earlier: Sequence[LoggedEvent], new: Sequence[LoggedEvent]) -> Action:
    action = Action(new[0].action_id or "")
    for logged in earlier:
        action.replay(logged.event)
    before = tags.of_action(action, earlier) if earlier else set()
    for logged in new:
        action.replay(logged.event)
    history = [*earlier, *new]
    now = tags.of_action(action, history)
    tagging.remove(before - now, [logged.position for logged in earlier])
    tagging.add(now - before, [logged.position for logged in earlier])
    tagging.add(now, [logged.position for logged in new])
    return action
