"""A folder's snapshot behind the recorder port: what was observed becomes ordinary undo data."""

import json
import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import apsw

from .....application.ports.recorder import Coverage, Observed
from .....application.ports.resource import ResourceConfig
from .....domain.errors import TooLarge
from .....domain.recording import Call
from ...common.attempts import Attempts
from ..items import Item, Shift, effect_of, lost, time_number
from ..plan import SHOWN_BYTES, readable
from ..tree import Tree, type_of
from .changes import Change
from .database import FOLDER, read_state, write_state
from .entries import Entry
from .git import Branches
from .scan import LEFT_OUT, UNREADABLE, Scope
from .snapshot import Snapshot, call_from
from .stakes import Stakes

_MOST_TEXTS = 100


class FolderRecorder:
    def __init__(
        self,
        root: Path,
        config: ResourceConfig,
        attempts: Attempts,
        open_tree: Callable[[], AbstractContextManager[Tree]],
    ) -> None:
        self.root, self._config, self._attempts, self._open_tree = root, config, attempts, open_tree
        self.snapshot = Snapshot(config.home / FOLDER / attempts.folder.name)

    @property
    def scope(self) -> Scope:
        it = self._config.recording
        return Scope(
            os.fspath(self.root),
            int(self._config.setup.get("inode", 0)),
            os.fspath(self._config.home),
            [*it.leave_out, *it.also_leave_out],
            int(it.largest_file_mb * 2**20),
            int(it.store_mb * 2**20),
            it.call_minutes * 60,
        )

    def is_uncovered(self, tree: Tree, path: str) -> bool:
        status, scope = tree.status(path), self.scope
        is_odd = status and (type_of(status) == "special" or status.st_size > scope.largest_file)
        return bool(is_odd or scope.matcher()(path))

    def prepare(self) -> None:
        with self._open_tree(), self.snapshot.transaction() as db:
            if (earlier := read_state(db, "scope")) and Scope(*earlier) != self.scope:
                read_again = "UPDATE items SET signature = NULL WHERE signature NOT IN (?, ?)"
                db.execute(read_again, (LEFT_OUT, UNREADABLE))
            write_state(db, "scope", self.scope)
            write_state(db, "resource", self._config.name)

    def begin(self, call: Call) -> None:
        self.snapshot.begin(call)

    def end(self, call: Call) -> list[str]:
        return self.snapshot.end(call, lambda: call.principal)

    def observe(self) -> None:
        self.snapshot.observe()

    def refresh(self) -> None:
        if self.snapshot.exists and self.snapshot.scope():
            with suppress(TooLarge):  # That is about what is new in the folder.
                self.snapshot.begin(None)

    def close_lapsed(self) -> None:
        if self.snapshot.exists:
            self.snapshot.observe(only_if_lapsed=True)

    def unsettled_runs(self) -> set[str]:
        return self.snapshot.unsettled_runs() if self.snapshot.exists else set()

    def hand_over(
        self,
        record: Callable[[Observed, Callable[[str], int]], None],
        confirm: Callable[[str], None],
    ) -> dict[str, Exception]:
        failures: dict[str, Exception] = {}
        while self.snapshot.exists and self.snapshot.has_news():
            with self.snapshot.changing() as db:
                waiting = db.execute("SELECT action_id, run_id FROM observed ORDER BY rowid")
                first = next((it for it in waiting.fetchall() if it[1] not in failures), None)
                if first is None:
                    ended = """
                        DELETE FROM unconfirmed
                        WHERE call ISNULL AND action_id NOT IN (SELECT action_id FROM observed)
                        RETURNING action_id
                    """
                    for (action_id,) in db.execute(ended).fetchall():
                        confirm(str(action_id))
                    break
                action_id, run_id = map(str, first)
                try:
                    record(self._observed(db, action_id), partial(self._mark, action_id))
                except Exception as error:
                    failures[run_id] = error
                else:
                    db.execute("DELETE FROM observed WHERE action_id = ?", (action_id,))
        return failures

    def take_snapshot(self) -> Coverage:
        self.prepare()
        self.snapshot.begin(None)
        with self.snapshot.transaction(writes=False) as db:
            files, size = db.execute(
                "SELECT count(*), total(size) FROM items WHERE sha256 NOT NULL"
            ).get
            gaps = (
                "SELECT path, entry ->> 1 why FROM items WHERE why NOT NULL ORDER BY length(path)"
            )
            return Coverage(files, int(size), [f"{path} ({why})" for path, why in db.execute(gaps)])

    def runs(self) -> list[tuple[str, datetime]]:
        if not self.snapshot.exists:
            return []
        with self.snapshot.transaction(writes=False) as db:
            rows = db.execute("SELECT run_id, max(at) FROM kept GROUP BY 1 ORDER BY 2")
            return [(run_id, datetime.fromtimestamp(at, UTC)) for run_id, at in rows]

    def forget_run(self, run_id: str) -> None:
        with self.snapshot.transaction() as db:
            db.execute("DELETE FROM kept WHERE run_id = ?", (run_id,))

    def remove_if_unused_since(self, moment: datetime) -> None:
        if self.snapshot.exists and not (self.unsettled_runs() or self.runs()):
            with self.snapshot.transaction(writes=False) as db:
                used_at = read_state(db, "used_at")
            if used_at and used_at < moment.timestamp():
                self.remove()

    def remove(self) -> None:
        shutil.rmtree(self.snapshot.folder, ignore_errors=True)

    def _mark(self, action_id: str, receipt: str) -> int:
        with self._attempts.turn():
            marker = self._attempts.marker(action_id) or self._attempts.commit(action_id, receipt)
        return marker.sequence

    def _observed(self, db: apsw.Connection, action_id: str) -> Observed:
        body = json.loads(
            db.execute("SELECT body FROM observed WHERE action_id = ?", (action_id,)).get
        )
        calls = [call_from(it) for it in body["calls"]]
        changes = [Change(*(it and Entry.of(it) for it in pair)) for pair in body["changes"]]
        shifts = self._shifts(changes)
        files = {it.sha256: it.size for it in filter(None, map(lost, shifts)) if it.sha256}
        self._config.vault.adopt({it: self.snapshot.contents.path_of(it) for it in files})
        # The row with no contents gives a run that only added files a time to expire by.
        rows = ((calls[0].run_id, *it, time.time()) for it in (files | {"": 0}).items())
        db.executemany("REPLACE INTO kept VALUES (?, ?, ?, ?)", rows)
        folders = ((path, Entry.of(it)) for path, it in body["folders"].items())
        times = {
            path: [time_number(it.item.modified), it.listing]
            for path, it in folders
            if it.item and it.item.modified
        }
        branches = Branches(*body["branches"])
        stakes = Stakes(self.root, self._config, self.snapshot.contents, calls, branches)
        return Observed(
            action_id,
            calls,
            effect_of(shifts, times, is_recorded=True),
            effect_of(stakes.among(changes, shifts)),
            body["notes"],
            body["is_incomplete"],
            body["doubt"],
        )

    def _shifts(self, changes: Sequence[Change]) -> list[Shift]:
        """With their hard links, and the text of the first files that were written."""
        shifts, first_names, texts = list[Shift](), dict[tuple[int, str], str](), 0
        for change in changes:
            old, new = change.shift
            if old and old.sha256 and change.old:
                first = first_names.setdefault((change.old.inode, old.sha256), old.path)
                old = old._replace(hard_link_to=None if first == old.path else first)
            if new and change.new and change.new.kept and (texts := texts + 1) <= _MOST_TEXTS:
                old, new = old and self._with_text(old), self._with_text(new)
            shifts.append((old, new))
        return shifts

    def _with_text(self, item: Item) -> Item:
        if item.sha256 is None or (item.size or 0) > SHOWN_BYTES:
            return item
        return item._replace(
            text=readable(self.snapshot.contents.path_of(item.sha256).read_bytes())
        )
