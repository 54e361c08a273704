"""Undo as a three-way merge of each message's folder and flags: before, after and now."""

from collections.abc import Sequence

from ....application.ports.resource import UndoConflict
from ....domain.merge import Conflict
from .messages import COLLECTION, DELETED, MARKS, Message, Place, Shift, changed, without
from .move_history import MoveHistory
from .server import Server


class UndoPlanner:
    def __init__(self, server: Server, history: MoveHistory) -> None:
        self._server, self._history = server, history
        self._assumed: dict[object, Message] = {}
        """Each message as it would be after the undos that were planned so far."""
        self._planned: dict[object, Message] = {}
        self.accounted_for: set[Place] = set()
        """The places of the messages that the latest plan found, whether or not it failed."""
        self.doubt: str | None = None
        """Of the latest plan."""

    def plan(self, done: Sequence[Shift]) -> list[Shift]:
        """Each message as it is and as it should be. Raises `UndoConflict`."""
        shifts, conflicts, found = [], [], self.find(done)
        self.accounted_for = {now.place for _, now in found if now}
        for (before, after), (_, now) in zip(done, found, strict=True):
            reason = self._conflict_reason(before, after, now)
            if now and not reason:
                shifts.append((now, _merged(before, after, now)))
            else:
                words = f"The message '{before.subject[:80]}' cannot be restored: {reason}."
                obstacle = (COLLECTION, str(after.place))
                conflicts.append(Conflict(COLLECTION, str(before.place), words, obstacle=obstacle))
        if conflicts:
            raise UndoConflict(conflicts)
        self.doubt = next(
            filter(None, map(self._doubt_about, done, (it for it, _ in shifts))), None
        )
        self._planned = {name: wanted for (name, _), (_, wanted) in zip(found, shifts, strict=True)}
        return shifts

    def assume(self) -> None:
        """Act as if the latest plan were carried out."""
        self._assumed |= self._planned

    def find(self, done: Sequence[Shift]) -> list[tuple[object, Message | None]]:
        """What tells each message apart, and its state now."""
        found = self._find(done)
        names = [
            after.fingerprint if self._server.gmail else real and real.place
            for (_, after), real in zip(done, found, strict=True)
        ]
        return [(it, self._assumed.get(it, real)) for it, real in zip(names, found, strict=True)]

    def _find(self, done: Sequence[Shift]) -> list[Message | None]:
        server = self._server
        if server.gmail:
            return [next(iter(server.copies_of([m], m.folder)), None) for _, m in done]
        starts = [(new if new.uid else old).place for old, new in done]
        ends = [self._history.end_of(start) for start in starts]
        present, found = server.at(ends), list[Message | None]()
        for (_, after), start, end in zip(done, starts, ends, strict=True):
            if message := present.get(end):
                # A move of the ledger's own may have changed its date as well as its size.
                followed = end != start and message.envelope == after.envelope
                message = message if followed or server.resembles(after, message) else None
            elif server.enter(end.folder) != end.uidvalidity:
                # The folder was renumbered, so the message itself is all there is to go by.
                alike = server.copies_of([after], end.folder)
                same = [it for it in alike if it.fingerprint == after.fingerprint] or alike
                message = same[0] if len(same) == 1 and same[0] not in found else None
            found.append(message)
        return found

    def _doubt_about(self, done: Shift, now: Message) -> str | None:
        before, after = done
        end = self._history.end_of((after if after.uid else before).place)
        if now.fingerprint == after.fingerprint or now.uidvalidity in (0, end.uidvalidity):
            return None
        return (
            f"The folder '{now.folder}' was renumbered, and the message that was taken for "
            f"'{before.subject[:80]}' only looks like it: its header or its size differs."
        )

    def _conflict_reason(self, before: Message, after: Message, now: Message | None) -> str | None:
        if now is None:
            return f"it was moved or expunged from '{after.folder}' since"
        if not self._is_in(now, after.folder):
            return f"it was moved to '{now.folder}' since"
        if before.folder not in self._server.folders.names:
            return f"the folder '{before.folder}' is gone. Create it again, and retry"
        if before.folder != after.folder and DELETED in without(now.flags, after.flags):
            return "someone has flagged it as deleted since"
        return None

    def _is_in(self, message: Message, folder: str) -> bool:
        folders = self._server.folders
        if message.folder == folder or not self._server.gmail or folders.is_emptied(message.folder):
            return message.folder == folder
        return folder == folders.roles.get("all") or folders.label_of(folder) in message.labels


def _merged(before: Message, after: Message, now: Message) -> Message:
    """Flags and labels that the action left alone keep whatever they are now."""
    flags, labels = (
        changed(
            getattr(now, marks),
            without(getattr(before, marks), getattr(after, marks)),
            without(getattr(after, marks), getattr(before, marks)),
        )
        for marks in MARKS
    )
    folder = now.folder if before.folder == after.folder else before.folder
    return now._replace(folder=folder, flags=flags, labels=labels)
