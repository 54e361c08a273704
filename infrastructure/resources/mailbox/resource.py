"""A mailbox behind the resource port. Each call has a connection of its own."""

import imaplib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any

from ....application.ports.resource import (
    Approval,
    InScope,
    Keep,
    Preview,
    ResourceConfig,
    UndoConflict,
)
from ....application.ports.rewrite import Marker, Rewrite
from ....domain.effect import Effect
from ....domain.errors import InvalidOperation, ResourceUnavailable, StalePreview, StoreUnavailable
from ....domain.facts import Facts
from ....domain.merge import Conflict
from ....domain.operation import Operation
from ...journal.packing import PackedEffect
from ..common.attempts import Attempts
from ..common.digests import digest_of
from ..common.stepwise import Planned, Rehearsal, StepwiseResource
from .address import Address
from .connection import connected, is_refusal
from .facts import facts_about
from .message_moves import MessageMissing, MessageMoves, Runner, Task, task_for
from .messages import COLLECTION, SEEN, Message, Place, by_message, effect_of, shifts_of, without
from .move_history import MoveHistory
from .operations import OPERATIONS, Change, Read, change_in
from .plan import Plan, expunge_warnings, plan
from .queries import read
from .rehearsal import MailRehearsal
from .selection import RENUMBERED, Chosen, choose
from .server import Server
from .undo_plan import UndoPlanner

LOST_TRACK = (
    "The action broke off, and a message was then moved or expunged, so nobody can tell whether "
    "the action had moved it first. Its other messages are as they were."
)
UNTRACED = (
    "A message left its folder, and cannot be identified in the destination, so nobody can tell "
    "where it is now. Look for it there. The action's other messages are as they were."
)


class MailboxResource(StepwiseResource):
    def __init__(self, config: ResourceConfig) -> None:
        self._config = config
        self.attempts = Attempts(config, self._settle)

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        change = change_in(operation)
        self.attempts.catch_up()
        with self.server() as server:
            it = self._plan(server, change, digest_of(operation, salt, ()))
            pins = {"uidvalidity": {folder: server.enter(folder) for folder in it.reads}}
        effect = effect_of(it.shifts, destructive=it.destructive)
        return Preview(effect, _digest(operation, salt, it), pins, reads=it.reads, notes=it.notes)

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        change, name = change_in(operation), digest_of(operation, approval.salt, ())
        with self._attempt(attempt) as server:
            if any(server.enter(f) != was for f, was in approval.pins["uidvalidity"].items()):
                # Or the action's next preview would take whichever messages now have its UIDs.
                self.attempts.note(name, "renumbered")
                raise StalePreview("The server renumbered the folder after the preview.")
            it = self._plan(server, change, name)
            if _digest(operation, approval.salt, it) != approval.digest:
                raise StalePreview("The messages changed after the preview.")
            # Kept before the first command, since a move that is taken back still changes UIDs.
            receipt = keep(effect_of(it.shifts, destructive=it.destructive))
            floors: dict[str, Place] = {}
            tasks = [task_for(server, before, after, floors) for before, after in it.shifts]
            tasks = [Task(message=t.message, floor=t.floor) if t.floor else t for t in tasks]
            try:
                ends = self._run(server, attempt, MessageMoves(tasks=tasks, receipt=receipt))
            except MessageMissing as missing:
                if missing.gone:
                    raise StalePreview("Someone moved a message at the same moment.") from None
                raise InvalidOperation(
                    "The mail server accepted the change but did not make it. Check that the "
                    "folder can be written to, and that it can hold these flags."
                ) from None
            real = [(before, end) for (before, _), end in zip(it.shifts, ends, strict=True)]
            # This only adds the new UIDs, which undo can also find in the move history.
            with suppress(StoreUnavailable):
                receipt = keep(effect_of(real, destructive=it.destructive))
            return self.attempts.commit(attempt, receipt)

    def outcome(self, attempt: str) -> Marker | None:
        return self.attempts.outcome(attempt)

    @contextmanager
    def rehearsal(self) -> Iterator[Rehearsal]:
        with self.attempts.turn(), self.server() as server:
            yield MailRehearsal(server, self._history(server))

    def prepare(self, rewrite: Rewrite) -> Planned:
        with self.rehearsal() as rehearsal:
            return rehearsal.rewrite(rewrite)

    def undo(self, effect: Effect, attempt: str, receipt: str) -> Marker:
        with self._attempt(attempt) as server:
            done, floors = shifts_of(effect), dict[str, Place]()
            shifts = UndoPlanner(server, self._history(server)).plan(done)
            tasks = [task_for(server, now, wanted, floors) for now, wanted in shifts]
            for task, (before, _) in zip(tasks, done, strict=True):
                # After a renumbering, the move history stops before the message's present place.
                task.origin = None if server.gmail else self._history(server).end_of(before.place)
            try:
                self._run(
                    server, attempt, MessageMoves(tasks=tasks, receipt=receipt, is_rewrite=True)
                )
            except MessageMissing as missing:
                before, _ = done[[now for now, _ in shifts].index(missing.message)]
                reason = f"The message '{before.subject[:80]}' did not come back as it was."
                raise UndoConflict([Conflict(COLLECTION, str(before.place), reason)]) from None
            return self.attempts.commit(attempt, receipt)

    def renaming(self) -> Callable[[Effect], Effect]:
        with self.server() as server:
            history, is_gmail = self._history(server), server.gmail

        def name_of(message: Message) -> str:
            return message.fingerprint if is_gmail else str(history.end_of(message.place))

        return lambda effect: PackedEffect.of(by_message(effect, name_of))

    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        given = {name: value for name, value in params.items() if value is not None}
        query = Operation("query", given).typed(Read)
        with self.server() as server:
            return read(server, self._history(server), query, in_scope, self._config.limits)

    def describe(self, in_scope: InScope) -> dict[str, Any]:
        with self.server() as server:
            names = filter(in_scope, server.folders.names)
            folders = [{"name": name, "role": server.folders.role_of(name)} for name in names]
        return {
            "operations": {name: shape.model_json_schema() for name, shape in OPERATIONS.items()},
            "query": Read.model_json_schema(),
            "labels": server.gmail,
            "collections": [{"name": COLLECTION, "folders": folders}] if folders else [],
        }

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        with self.server() as server:
            return facts_about(
                server.folders, self._config, shifts_of(effect) if effect else [], now
            )

    def narrow(self, operation: Operation, keys: Sequence[str]) -> Operation:
        rest = {k: v for k, v in operation.params.items() if k not in Change.model_fields}
        return Operation(operation.name, rest | {"keys": list(keys)})

    def soften(self, operation: Operation, keys: Sequence[str], now: datetime) -> Operation:
        return Operation("archive", {"keys": list(keys)})

    def diagnose(self, fix: bool = False) -> list[str]:
        self.attempts.catch_up()
        with self.server() as server:
            faults = expunge_warnings(server)
            return faults + [server.folders.advice("trash")] * ("trash" not in server.folders.roles)

    @contextmanager
    def server(self) -> Iterator[Server]:
        address, limits = Address.of(self._config.url), self._config.limits
        with connected(address, limits.statement_seconds, limits.lock_wait_seconds) as client:
            yield Server(client, address)

    @contextmanager
    def _attempt(self, attempt: str) -> Iterator[Server]:
        with (
            self.attempts.turn(attempt),
            self.attempts.all_or_nothing(attempt),
            self.server() as it,
        ):
            yield it

    def _history(self, server: Server) -> MoveHistory:
        return MoveHistory(self.attempts, server.folders.names)

    def _plan(self, server: Server, change: Change, name: str) -> Plan:
        chosen = choose(server, self._history(server), change, change.most)
        if change.uids and self.attempts.recall(name):
            chosen = Chosen([], 0, chosen.folders, [RENUMBERED])
        return plan(server, change, chosen)

    def _runner(self, server: Server, attempt: str, moves: MessageMoves) -> Runner:
        return Runner(server, self._history(server), moves, partial(self.attempts.intend, attempt))

    def _run(self, server: Server, attempt: str, moves: MessageMoves) -> list[Message]:
        runner = self._runner(server, attempt, moves)
        try:
            return runner.start()
        except (MessageMissing, imaplib.IMAP4.error) as error:
            if not isinstance(error, MessageMissing) and not is_refusal(error):
                raise
            if moves.is_execution and runner.has_lost_track():
                self.attempts.mark_unknown(attempt, UNTRACED)
            if gone := runner.turn_round():
                raise MessageMissing(gone[0], gone=True) from None
            raise

    def _settle(self, attempt: str, intent: Any) -> None:
        """Finishing comes first: the server may still carry out a dead worker's last command."""
        if self.attempts.marker(attempt):
            return
        try:
            with self.server() as server:
                runner = self._runner(server, attempt, MessageMoves.model_validate(intent))
                if receipt := runner.moves.receipt:
                    try:
                        runner.resume()
                        self.attempts.commit(attempt, receipt)
                        return
                    except (MessageMissing, imaplib.IMAP4.error) as error:
                        if not isinstance(error, MessageMissing) and not is_refusal(error):
                            raise
                        if (
                            isinstance(error, MessageMissing)
                            and error.gone
                            and runner.moves.is_execution
                        ):
                            self.attempts.mark_unknown(attempt, LOST_TRACK)
                        runner.turn_round()
                runner.resume()
        except (MessageMissing, InvalidOperation) as error:
            raise ResourceUnavailable(
                f"An action that broke off cannot be taken back yet. {error}", retry_after=60
            ) from None


def _digest(operation: Operation, salt: bytes, it: Plan) -> str:
    """Opening a message does not make a move stale, but starring or answering it does."""
    items = (
        [message.place, message.fingerprint, message.labels, without(message.flags, [SEEN])]
        for shift in it.shifts
        for message in shift
    )
    return digest_of(operation, salt, [it.destructive, *items])
