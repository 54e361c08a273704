"""Remembers that the ledger let a run's calls through, until something may have changed that.

Opening the ledger to ask takes several times as long as a snapshot.
"""

import hashlib
import os
import time
from contextlib import closing, suppress
from pathlib import Path

import apsw

from .database import read_state, write_state
from .snapshot import Snapshot

_LASTS_SECONDS = 300
"""So that a grant or a token that runs out is noticed, and old runs expire."""


class Clearance:
    def __init__(self, home: Path, token: str, run_id: str) -> None:
        self._home = home
        settings = ""
        with suppress(OSError):
            settings = (home / "safety-ledger.toml").read_bytes().hex()
        self._key = hashlib.sha256(ascii((token, run_id, settings)).encode()).hexdigest()

    def log_size(self) -> int | None:
        """None for a store that is not the home's own file, and so is always asked."""
        return self._ask("SELECT coalesce(max(position), 0) FROM events")

    def principal(self, snapshot: Snapshot) -> str | None:
        """Whose calls were let through, unless the ledger must be asked again."""
        with snapshot.transaction(writes=False) as db:
            given = (read_state(db, "clearances") or {}).get(self._key)
        if given is None or time.time() >= given["until"]:
            return None
        # Freezes, pauses, grants and resources all have events of their own.
        news = "SELECT count(*) FROM events WHERE position > ? AND run_id ISNULL"
        return given["principal"] if self._ask(news, given["position"]) == 0 else None

    def give(self, snapshot: Snapshot, principal: str, position: int, until: float) -> None:
        """`position` is the log's size from before the ledger was asked."""
        now = time.time()
        until = min(until, now + _LASTS_SECONDS)
        with snapshot.transaction() as db:
            given = (read_state(db, "clearances") or {}).items()
            current = {key: it for key, it in given if now < it["until"]}
            current[self._key] = {"principal": principal, "position": position, "until": until}
            write_state(db, "clearances", current)

    def _ask(self, query: str, *parameters: int) -> int | None:
        if os.environ.get("SAFETY_LEDGER_STORE", "").strip():
            return None
        path, flags = os.fspath(self._home / "ledger.db"), apsw.SQLITE_OPEN_READWRITE
        with suppress(apsw.Error), closing(apsw.Connection(path, flags=flags)) as db:
            db.set_busy_timeout(1000)
            return int(db.execute(query, parameters).get)
        return None
