"""Moves messages and sets their flags, all or nothing.

The plan is saved before the first command, and each step first reads the server's state. So after
a kill the plan can be run again, or reversed.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from ....application.ports.rewrite import UNDONE
from .copies import pair_up
from .expunge import expunge, unshield
from .messages import DELETED, MARKS, Message, Place, without
from .move_history import MoveHistory
from .server import Server


class MessageMissing(Exception):
    """A message is not in the planned folder, or lacks the planned flags."""

    def __init__(self, message: Message, *, gone: bool) -> None:
        super().__init__("A message is not where it should be.")
        self.message, self.gone = message, gone


class Task(BaseModel):
    message: Message
    """As it was at the start."""
    floor: Place | None = None
    """The folder to go to, with the lowest UID that the message can get there."""
    twin: Place | None = None
    """Its copy in that folder, once the server has named it or it has been found."""
    add: dict[str, list[str]] = {}
    remove: dict[str, list[str]] = {}
    """Both are keyed by `flags` and `labels`."""
    origin: Place | None = None
    """Its last place in the move history, if that differs from its current one."""


class MessageMoves(BaseModel):
    tasks: list[Task]
    receipt: str | None
    """The receipt to commit with. None once the plan has been reversed."""
    shielded: list[Place] = []
    is_rewrite: bool = False

    @property
    def is_execution(self) -> bool:
        """An undo that release 0.1.0 began says so only by its receipt."""
        return not self.is_rewrite and self.receipt != UNDONE


def task_for(server: Server, now: Message, wanted: Message, floors: dict[str, Place]) -> Task:
    """With a move, every wanted flag is named, as a folder on the way may have dropped some."""
    moves = wanted.folder != now.folder
    if moves and wanted.folder not in floors:
        floors[wanted.folder] = server.next_place(wanted.folder)
    return Task(
        message=now,
        floor=floors[wanted.folder] if moves else None,
        add={m: without(getattr(wanted, m), () if moves else getattr(now, m)) for m in MARKS},
        remove={m: without(getattr(now, m), getattr(wanted, m)) for m in MARKS},
    )


class Runner:
    def __init__(
        self,
        server: Server,
        history: MoveHistory,
        moves: MessageMoves,
        save_intent: Callable[[Any], None],
    ) -> None:
        self._server, self._history, self._save_intent = server, history, save_intent
        self.moves = moves
        self._saved: Any = None

    def start(self) -> list[Message]:
        self._save()
        return self._run(resumed=False)

    def resume(self) -> list[Message]:
        unshield(self._server, self.moves.shielded, self._shield)
        return self._run(resumed=True)

    def has_lost_track(self) -> bool:
        """Whether a message that cannot be found may have been moved by this plan."""
        server, found = self._server, self._locate()
        known = {there.place for _, there in found if there}
        for task, (here, there) in zip(self.moves.tasks, found, strict=True):
            if task.floor and not here and not there and server.can("MOVE"):
                folder, validity, first = task.floor
                if task.twin or server.enter(folder) != validity:
                    return True
                if {
                    Place(folder, validity, uid) for uid in server.uids_from(folder, first)
                } - known:
                    return True
        return False

    def turn_round(self) -> list[Message]:
        """Replace the plan with its reverse. Returns the messages that are gone."""
        server, floors, tasks, gone = self._server, dict[str, Place](), [], []
        for task, (here, there) in zip(self.moves.tasks, self._locate(), strict=True):
            was, now = task.message, there or here
            if now is None:
                gone.append(was)
                continue
            back = task_for(server, now, was, floors)
            if there and here and not server.gmail:
                back.twin = here.place
            if there is None:  # It never left, so what else differs is someone else's work.
                back.add = {m: _among(back.add[m], task.remove.get(m, [])) for m in MARKS}
            back.remove = {m: _among(back.remove[m], task.add.get(m, [])) for m in MARKS}
            if task.floor and not server.can("MOVE"):
                back.remove["flags"] += without([DELETED], was.flags)
            tasks.append(back.model_copy(update={"origin": task.origin or was.place}))
        self.moves = MessageMoves(tasks=tasks, receipt=None, shielded=self.moves.shielded)
        self._save()
        return gone

    def _run(self, *, resumed: bool) -> list[Message]:
        """Returns the messages as they ended up."""
        tasks, strict = self.moves.tasks, self.moves.receipt is not None
        found = self._locate() if resumed else [(task.message, None) for task in tasks]
        for task, (here, there) in zip(tasks, found, strict=True):
            if strict and not here and not there:
                raise MessageMissing(task.message, gone=True)
        self._send([(t, there) for t, (here, there) in zip(tasks, found, strict=True) if here])
        if not self._server.can("MOVE"):
            self._remove_originals()
        ends = self._ends()
        if self._apply_marks(ends):
            ends = self._ends()
        for task, end in ends:
            if any(any(self._lacking(task, end, marks)) for marks in MARKS) and strict:
                raise MessageMissing(task.message, gone=False)
            for start in {task.origin or task.message.place, task.message.place}:
                self._history.record(start, end.place)
        return [end for _, end in ends]

    def _locate(self) -> list[tuple[Message | None, Message | None]]:
        """For each task, its message in the old place and in the new."""
        server, tasks = self._server, self.moves.tasks
        server.refresh()
        present = server.at([t.message.place for t in tasks] + [t.twin for t in tasks if t.twin])
        here = [present.get(task.message.place) for task in tasks]
        there = [present.get(task.twin) if task.twin else None for task in tasks]
        for floor in {task.floor for task in tasks if task.floor}:
            going = [n for n, task in enumerate(tasks) if task.floor == floor and not there[n]]
            is_new = server.enter(floor.folder) == floor.uidvalidity and not server.gmail
            known = [tasks[n].message for n in going]
            arrivals = known and server.copies_of(known, floor.folder, floor.uid if is_new else 1)
            gone = [tasks[n].message for n in going if not here[n]]
            staying = [tasks[n].message for n in going if here[n]]
            unclaimed = [it for it in arrivals if it.place not in {t.twin for t in tasks}]
            for original, copy in pair_up(server, gone, staying, unclaimed):
                n = going[known.index(original)]
                there[n] = copy
                tasks[n].twin = None if server.gmail else copy.place
        return list(zip(here, there, strict=True))

    def _send(self, waiting: Sequence[tuple[Task, Message | None]]) -> None:
        server, groups = self._server, dict[tuple[str, int, str, bool], list[Task]]()
        for task, there in waiting:
            moves = server.can("MOVE") and self._leaves(task)
            if task.floor and (there is None or (server.gmail and moves)):
                folder, validity, _ = task.message.place
                groups.setdefault((folder, validity, task.floor.folder, moves), []).append(task)
        for (folder, validity, destination, moves), tasks in sorted(groups.items()):
            if server.enter(folder, write=True) == validity:
                places = server.transfer([t.message.uid for t in tasks], destination, move=moves)
                for task in tasks:
                    # Gmail's own IDs are surer: a message may have had that label already.
                    task.twin = None if server.gmail else places.get(task.message.uid)
                self._save()
        if server.can("MOVE") and not server.gmail and any(there for _, there in waiting):
            self._remove_originals()  # A MOVE that is cut off can leave a message in both places.

    def _remove_originals(self) -> None:
        """Only where the copy has been seen, so that no message is ever in neither place."""
        groups: dict[tuple[str, int], list[int]] = {}
        for here, there in self._locate():
            if here and there:
                groups.setdefault((here.folder, here.uidvalidity), []).append(here.uid)
        self._save()  # Without its original, a copy is harder to tell.
        for (folder, validity), uids in groups.items():
            if self._server.enter(folder, write=True) == validity:
                expunge(self._server, folder, uids, self._shield)

    def _ends(self) -> list[tuple[Task, Message]]:
        ends = []
        for task, (here, there) in zip(self.moves.tasks, self._locate(), strict=True):
            end = there if task.floor else here
            if end and not (task.floor and here and self._leaves(task)):
                ends.append((task, end))
            elif here or self.moves.receipt is not None:
                raise MessageMissing(task.message, gone=here is None)
        return ends

    def _apply_marks(self, ends: Sequence[tuple[Task, Message]]) -> bool:
        client, groups = self._server.client, dict[tuple[str, int, Any, Any], list[int]]()
        commands = {
            "flags": (client.add_flags, client.remove_flags),
            "labels": (client.add_gmail_labels, client.remove_gmail_labels),
        }
        for task, end in ends:
            for marks in MARKS:
                for send, names in zip(
                    commands[marks], self._lacking(task, end, marks), strict=True
                ):
                    if names:
                        group = (end.folder, end.uidvalidity, send, tuple(names))
                        groups.setdefault(group, []).append(end.uid)
        for (folder, validity, send, names), uids in groups.items():
            if self._server.enter(folder, write=True) == validity:
                send(uids, names, silent=True)
        return bool(groups)

    def _lacking(self, task: Task, now: Message, marks: str) -> tuple[list[str], list[str]]:
        """What is still to be added, and to be removed."""
        held = getattr(now, marks)
        return without(task.add.get(marks, []), held), _among(held, task.remove.get(marks, []))

    def _leaves(self, task: Task) -> bool:
        """Gmail's All Mail keeps a message until it goes to the trash."""
        folders = self._server.folders
        in_all = self._server.gmail and task.message.folder == folders.roles.get("all")
        return not in_all or bool(task.floor and folders.is_emptied(task.floor.folder))

    def _shield(self, places: Sequence[Place]) -> None:
        self.moves.shielded = list(places)
        self._save()

    def _save(self) -> None:
        if (intent := self.moves.model_dump(mode="json")) != self._saved:
            self._save_intent(intent)
            self._saved = intent


def _among(marks: Sequence[str], others: Sequence[str]) -> list[str]:
    return without(marks, without(marks, others))
