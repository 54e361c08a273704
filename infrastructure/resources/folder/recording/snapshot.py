"""A folder's snapshot, and the tool calls that are running in the folder.

Whenever a call begins or ends, the folder is compared with the snapshot. What has changed goes to
the calls that were running meanwhile. With none, it is someone else's work.
"""

import json
import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from .....domain.errors import TooLarge
from .....domain.recording import Call
from ..paths import ROOT, ancestors
from .contents import Contents
from .database import FILE, FOLDER, SnapshotDatabase, read_state, write_state
from .git import Branches, branches_in
from .scan import Scope, Signatures, scan, scan_paths


class Running(NamedTuple):
    number: int
    call: Call
    began: float


class Snapshot(SnapshotDatabase):
    @classmethod
    def all_in(cls, home: Path) -> list["Snapshot"]:
        return [cls(it.parent) for it in sorted(home.glob(f"{FOLDER}/*/{FILE}"))]

    @property
    def contents(self) -> Contents:
        return Contents(self.folder / "contents")

    @contextmanager
    def changing(self) -> Iterator[apsw.Connection]:
        """Contents that it releases go only once it has committed, so a kill cannot lose any."""
        with self.transaction() as db:
            yield db
            has_released = db.execute("SELECT 1 FROM released LIMIT 1").get
        if has_released:
            with self.transaction() as db:
                if not db.execute("SELECT 1 FROM observed LIMIT 1").get:
                    unused = "SELECT sha256 FROM released LEFT JOIN items USING (sha256)"
                    unused += " WHERE path ISNULL"
                    self.contents.remove(str(it) for (it,) in db.execute(unused).fetchall())
                    db.execute("DELETE FROM released")

    def resource(self) -> str:
        with self.transaction(writes=False) as db:
            return str(read_state(db, "resource"))

    def scope(self) -> Scope | None:
        with self.transaction(writes=False) as db:
            return _scope(db) if read_state(db, "scope") else None

    def begin(self, call: Call | None) -> None:
        """Raises `TooLarge` if some contents found no room. The call is then not running."""
        with self.changing() as db:
            self._observe(db)
            is_full, scope = read_state(db, "is_full"), _scope(db)
            if call and not is_full:
                _start(db, call)
            write_state(db, "used_at", time.time())
        if is_full:
            raise TooLarge(
                f"The snapshot of {scope.root} needs more than {scope.store_size / 2**20:g} MB. "
                "Under [recording] in the settings, raise store_mb or add to also_leave_out."
            )

    def end(self, call: Call, principal: Callable[[], str]) -> list[str]:
        """Returns the IDs of the actions that it has led to."""
        with self.changing() as db:
            same = [it for it in _running(db) if it.call.is_same_as(call)]
            if not same:  # It has lapsed, or its start was missed. What changed is in doubt.
                number = _start(db, call._replace(principal=principal()))
                made = _of_run(call.run_id, self._observe(db))
                _stop(db, [number])
                return made
            number = same[-1].number
            earlier = db.execute("SELECT action_id FROM unconfirmed WHERE call = ?", (number,))
            made = [str(id) for (id,) in earlier.fetchall()]
            made += _of_run(call.run_id, self._observe(db, same[-1].call))
            db.execute("UPDATE unconfirmed SET call = NULL WHERE call = ?", (number,))
            _stop(db, [number])
            return made

    def abandon(self, run_id: str) -> list[str]:
        """The agent's turn is over, so its calls that are still running will never end."""
        with self.changing() as db:
            numbers = [it.number for it in _running(db) if it.call.run_id == run_id]
            made = _of_run(run_id, self._observe(db)) if numbers else []
            _stop(db, numbers)
            return made

    def observe(self, *, only_if_lapsed: bool = False) -> None:
        with self.transaction(writes=False) as db:
            is_due = any(_has_lapsed(it, _scope(db)) or not only_if_lapsed for it in _running(db))
        if is_due:
            with self.changing() as db:
                self._observe(db)

    def is_running(self, call: Call) -> bool:
        with self.transaction(writes=False) as db:
            return any(it.call.is_same_as(call) for it in _running(db))

    def unsettled_runs(self) -> set[str]:
        with self.transaction(writes=False) as db:
            observed = {str(id) for (id,) in db.execute("SELECT run_id FROM observed")}
            return observed | {it.call.run_id for it in _running(db)}

    def has_news(self) -> bool:
        """Whether it holds anything that the ledger does not have yet."""
        with self.transaction(writes=False) as db:
            ended = "SELECT 1 FROM unconfirmed WHERE call ISNULL"
            return bool(db.execute(f"SELECT 1 FROM observed UNION ALL {ended} LIMIT 1").get)

    @contextmanager
    def ledgers_turn(self) -> Iterator[Callable[[Collection[str]], None]]:
        """What the ledger changes in this block is no call's work. Name the paths beforehand."""
        if not self.exists:
            yield lambda _: None
            return
        named: set[str] = set()

        def about_to_change(paths: Collection[str]) -> None:
            if _running(db):
                named.update({ROOT, *paths}, *map(ancestors, paths))
                self._observe(db, only=named)

        with self.changing() as db:
            yield about_to_change
            if named:
                self._observe(db, only=named, is_nobodys=True)

    def _observe(
        self,
        db: apsw.Connection,
        ending: Call | None = None,
        only: Collection[str] | None = None,
        *,
        is_nobodys: bool = False,
    ) -> dict[str, str]:
        """Returns the ID of each action that it leads to, and its run's."""
        scope, running = _scope(db), _running(db)
        known: Signatures = dict(db.execute("SELECT path, signature FROM items"))
        if only is None:
            found, branches = scan(scope), branches_in(scope.root)
        else:
            found, branches = scan_paths(scope, only, known), read_state(db, "branches")
        git = Branches(read_state(db, "branches") or {}, branches or {})
        made: dict[str, str] = {}
        write_state(db, "branches", branches)
        if found != known or (running and any(git.moves())):
            from .observation import Observation  # Slow to import.

            it = Observation(db, scope, self.contents, [] if is_nobodys else running, ending, git)
            made = it.take_in(known, found)
        if only is None:
            lapsed = (it for it in running if it.call != ending and _has_lapsed(it, scope))
            _stop(db, [it.number for it in lapsed])
        return made


def _of_run(run_id: str, made: dict[str, str]) -> list[str]:
    return [action_id for action_id, it in made.items() if it == run_id]


def _scope(db: apsw.Connection) -> Scope:
    return Scope(*read_state(db, "scope"))


def _running(db: apsw.Connection) -> list[Running]:
    rows = db.execute("SELECT number, call, began FROM calls ORDER BY number")
    return [Running(number, call_from(json.loads(call)), began) for number, call, began in rows]


def call_from(fields: list[Any]) -> Call:
    call = Call(*fields)
    return call._replace(files=tuple(call.files))


def _start(db: apsw.Connection, call: Call) -> int:
    db.execute("INSERT INTO calls VALUES (NULL, ?, ?)", (json.dumps(call), time.time()))
    return db.last_insert_rowid()


def _stop(db: apsw.Connection, numbers: list[int]) -> None:
    for number in numbers:
        db.execute("DELETE FROM calls WHERE number = ?1", (number,))
        db.execute("DELETE FROM unconfirmed WHERE call = ?1", (number,))


def _has_lapsed(it: Running, scope: Scope) -> bool:
    if it.call.process is None:
        return time.time() > it.began + scope.call_seconds
    try:
        os.kill(it.call.process, 0)
    except (ProcessLookupError, PermissionError):
        return True
    return False
