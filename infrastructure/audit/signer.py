"""Signs checkpoints of the store's log, gives proofs, and checks the store against them."""

import logging
from base64 import b64encode
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from ...application.audit.answers import ProofAnswer, Verification
from ...application.audit.ports import Progress
from ...application.audit.requests import Verify
from ...domain.audit.checkpoint import Checkpoint, Note
from ...domain.errors import InvalidState
from ..projections.followers.tree import Tree
from ..settings.audit import AuditSettings
from ..store.checkpoints import SqlCheckpoints
from ..store.store import SqlStore
from .checkpoint_folder import CheckpointFolder
from .keys import KeyFile
from .stored_contents import StoredContents
from .verifier import Verifier

log = logging.getLogger(__name__)


class SqlLogSigner:
    def __init__(self, store: SqlStore, home: Path, settings: AuditSettings) -> None:
        self._store = store
        self._keys = KeyFile(home / settings.signing_key.expanduser(), settings.origin)
        self._folder = CheckpointFolder(home / settings.checkpoint_folder.expanduser())
        self._tree, self._kept = Tree(store.db), SqlCheckpoints(store.db)

    def public_key(self) -> str:
        return str(self._keys.key().public)

    def latest(self) -> tuple[int, str, datetime] | None:
        return self._kept.latest()

    def sign(self, now: datetime) -> str:
        # Read before the size, so that another server's new checkpoint cannot seem to be ahead.
        earlier = [(str(path), self._folder.read(path)) for path in self._folder.paths()[-1:]]
        if latest := self.latest():
            earlier.append(("the store's last checkpoint", latest[1]))
        size = self._store.log.size()
        for where, note in earlier:
            if not self._extends(note, size):
                log.error("No checkpoint was signed: the log does not go on from %s.", where)
                raise InvalidState(
                    f"The log does not go on from {where}, so it was not signed. "
                    "Run `safety-ledger audit verify`."
                )
        key = self._keys.key()
        note = str(key.sign(str(Checkpoint(key.name, size, self._tree.root(size)))))
        self._folder.add(size, key.public.id, note)
        self._kept.add(size, key.name, note, now)
        return note

    def inclusion(self, position: int, size: int) -> ProofAnswer:
        hashes = self._tree.inclusion_proof(position, size)
        leaves = [_text(record.hash) for record in self._store.log.at([position])]
        return self._proof(size, hashes).model_copy(update={"leaf_hash": next(iter(leaves), None)})

    def consistency(self, earlier: int, size: int) -> ProofAnswer:
        return self._proof(size, self._tree.consistency_proof(earlier, size))

    def verify(self, request: Verify, on_progress: Progress) -> Verification:
        own, events = self._keys.existing(), self._store.log
        verifier = Verifier(request, own.public if own else None, self._checkpoints())
        indexed, size, last = self._store.views.search.index.place()[0], events.size(), 0
        # Read past `size`, so that a concurrent purge's event explains the missing contents.
        for batch in events.batches():
            intact = [logged for record in batch if (logged := verifier.take(record))]
            contents = StoredContents(self._store, intact)
            for logged in intact:
                verifier.check_contents(logged, contents, contents.has_file)
            last = batch[-1].position
            on_progress("Events", min(verifier.events, size), size)
        if last < indexed:
            detail = f"The log ends at event {last}, and its index has seen {indexed}."
            verifier.findings.add("log_cut_short", last + 1, detail)
        return verifier.finish()

    def _checkpoints(self) -> Iterator[tuple[str, str]]:
        seen = set()
        for path in self._folder.paths():
            seen.add(note := self._folder.read(path))
            yield f"the checkpoint {path}", note
        for size, note in self._kept.all():
            if note not in seen:
                yield f"the store's checkpoint at {size}", str(note)

    def _extends(self, note: str, size: int) -> bool:
        try:
            earlier = Checkpoint.parse(Note.parse(note).text)
        except ValueError:
            return False
        return earlier.size <= size and self._tree.root(earlier.size) == earlier.root

    def _proof(self, size: int, hashes: list[bytes]) -> ProofAnswer:
        root = _text(self._tree.root(size))
        return ProofAnswer(size=size, root=root, hashes=list(map(_text, hashes)))


def _text(hash: bytes) -> str:
    return b64encode(hash).decode()
