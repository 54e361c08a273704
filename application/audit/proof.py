"""Signs the log, proves what is in it, and checks that it has not changed."""

from base64 import b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from ...domain.audit.checkpoint import Checkpoint, Note
from ...domain.errors import InvalidRequest, InvalidState, NotFound
from ...domain.principal import Caller
from ..ports.clock import Clock
from .answers import CheckpointAnswer, KeyAnswer, ProofAnswer, Verification
from .ports import AuditViews, LogSigner, Progress, unwatched
from .requests import Verify

RETRY_AFTER = timedelta(minutes=1)


@dataclass
class Proof:
    clock: Clock
    views: AuditViews
    signer: LogSigner
    every: timedelta
    _not_before: datetime = field(default=datetime.min.replace(tzinfo=UTC), init=False)

    def key(self, caller: Caller) -> KeyAnswer:
        _require_auditor(caller)
        return KeyAnswer(key=self.signer.public_key())

    def checkpoint(self, caller: Caller) -> CheckpointAnswer:
        _require_auditor(caller)
        return _answer(self.signer.sign(self.clock.now()))

    def latest_checkpoint(self, caller: Caller) -> CheckpointAnswer:
        _require_auditor(caller)
        if (latest := self.signer.latest()) is None:
            raise NotFound(
                "There is no checkpoint yet. `safety-ledger audit checkpoint` makes one."
            )
        return _answer(latest[1])

    def checkpoint_if_due(self) -> None:
        now = self.clock.now()
        if not self.every or now < self._not_before:
            return
        size, _, made_at = self.signer.latest() or (0, "", now - self.every)
        # One dated in the future, by a wrong clock or an edit, must not put off the next.
        if abs(now - made_at) >= self.every and self.views.size() != size:
            self._not_before = now + min(RETRY_AFTER, self.every)  # In case signing fails.
            self.signer.sign(now)

    def inclusion(self, caller: Caller, position: int, size: int | None = None) -> ProofAnswer:
        """That this event is in the tree of the first `size`."""
        return self.signer.inclusion(position, self._size(caller, position, size))

    def consistency(self, caller: Caller, earlier: int, size: int | None = None) -> ProofAnswer:
        """That the tree of the first `size` events begins with that of the first `earlier`."""
        return self.signer.consistency(earlier, self._size(caller, earlier, size))

    def verify(
        self, caller: Caller, request: Verify, on_progress: Progress = unwatched
    ) -> Verification:
        _require_auditor(caller)
        return self.signer.verify(request, on_progress)

    def _size(self, caller: Caller, position: int, size: int | None) -> int:
        _require_auditor(caller)
        events = self.views.size()
        size = events if size is None else size
        if not 1 <= position <= size <= events:
            raise InvalidRequest(
                f"The log has {events} events. Give a size up to that, and a number up to the size."
            )
        return size


def _require_auditor(caller: Caller) -> None:
    caller.require("reviewer", "auditor", to="check or sign the record")


def _answer(note: str) -> CheckpointAnswer:
    try:
        it = Checkpoint.parse(Note.parse(note).text)
    except ValueError:
        raise InvalidState("The checkpoint is damaged. Run `safety-ledger audit verify`.") from None
    root = b64encode(it.root).decode()
    return CheckpointAnswer(origin=it.origin, size=it.size, root=root, note=note)
