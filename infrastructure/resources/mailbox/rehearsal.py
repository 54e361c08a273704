"""Tries undos on a mailbox without changing it, and says what can be done about each conflict."""

from collections.abc import Mapping
from dataclasses import replace

from ....application.ports.rewrite import Rewritten
from ....domain.effect import Batch, Change, Effect
from ....domain.merge import State, Take
from ..common.effects import state_of
from ..common.items import Try
from ..common.stepwise import ItemRehearsal
from .messages import DELETED, Message, changed, effect_of, image_of, message_of, shifts_of, without
from .move_history import MoveHistory
from .server import Server
from .undo_plan import UndoPlanner


class MailRehearsal(ItemRehearsal):
    def __init__(self, server: Server, history: MoveHistory) -> None:
        self._server, self._planner = server, UndoPlanner(server, history)

    def plan(self, effect: Effect) -> Effect:
        shifts = [
            (now, it if it.folder == now.folder else it._replace(uidvalidity=0, uid=0))
            for now, it in self._planner.plan(shifts_of(effect))
        ]
        return effect_of(shifts, destructive=False)

    def reverse(self, it: Try) -> Rewritten:
        written = super().reverse(it)
        return replace(written, unverified=self._planner.doubt)

    def assume(self) -> None:
        self._planner.assume()

    def read(self, batch: Batch) -> Mapping[int, State]:
        shifts = [(message_of(before), message_of(after)) for _, before, after in batch.changes]
        found = [now for _, now in self._planner.find(shifts)]
        lost = [after for (_, after), now in zip(shifts, found, strict=True) if now is None]
        folders = self._server.folders.names if lost else []
        copies = (it for name in folders for it in self._server.copies_of(lost, name))
        elsewhere = [it for it in copies if it.place not in self._planner.accounted_for]
        states = {}
        for at, (_, after) in enumerate(shifts):
            if now := found[at] or self._only_copy(after, elsewhere):
                states[at] = state_of(batch, image_of(now))
                elsewhere = [it for it in elsewhere if it.place != now.place]  # Not for its twin.
        return states

    def overwriting(self, batch: Batch, change: Change, now: State | None) -> dict[Take, Change]:
        before, after = message_of(change[1]), message_of(change[2])
        if now is None or before.folder not in self._server.folders.names:
            return {}
        present = message_of(list(now.values()))
        flags = changed(after.flags, without(present.flags, without(present.flags, [DELETED])), ())
        after = present._replace(flags=flags, labels=after.labels)
        return {"before": (change[0], change[1], image_of(after))}

    def _only_copy(self, message: Message, candidates: list[Message]) -> Message | None:
        """Where a mail program has moved it, unless there are several like it."""
        copies = [it for it in candidates if self._server.resembles(message, it)]
        return copies[0] if len(copies) == 1 or (copies and self._server.gmail) else None
