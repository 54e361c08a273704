"""A lock, a write-ahead intent and commit markers, for a resource with no transactions.

An attempt takes the lock (its turn), writes its intent, does the work, and commits by writing a
marker. If the next holder of the lock finds an intent, the resource finishes or reverses it.
Only the intent may hold names or contents, and it is removed when its attempt is settled.
"""

import fcntl
import hashlib
import json
import logging
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ....application.limits.shares import ResourceBusy, ResourceShares
from ....application.ports.resource import InDoubt, ResourceConfig, Unknowable
from ....application.ports.rewrite import Marker
from ....domain.errors import InvalidState, LedgerError, ResourceUnavailable
from ...files import reporting_os_errors, sync_folder
from ...migrations import Migrations

log = logging.getLogger(__name__)


def _create_folders(folder: Path) -> None:
    for name in ("markers", "notes"):
        (folder / name).mkdir(exist_ok=True)


MIGRATIONS = Migrations[Callable[[Path], None]]([_create_folders])
"""The file `version` is written after each. A kill can come between, so each must be repeatable."""

Settle = Callable[[str, Any], None]
"""Given an attempt and its intent, leaves all of its work in place and committed, or none of it."""


class Attempts:
    def __init__(
        self, config: ResourceConfig, settle: Settle = lambda attempt, intent: None
    ) -> None:
        self._config, self._settle = config, settle
        self._queue = ResourceShares(config.name, config.limits)
        self.folder = config.home / "attempts" / quote(config.name, safe="").replace(".", "%2E")

    def install(self) -> dict[str, str]:
        """Returns this home's ID, so that a server with another home can tell it lacks markers."""
        with self._locked():
            if self._read("home") is None:
                self._write("home", secrets.token_hex(16))
            return {"home": self._read("home")}

    def uninstall(self) -> None:
        self.catch_up()
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def turn(self, attempt: str | None = None) -> Iterator[None]:
        """Shut out other threads and processes, and first settle what a kill left."""
        if self._config.setup.get("home") not in (None, self._read("home")):
            raise ResourceUnavailable(
                f"'{self._config.name}' was added with another home than this server's. Give all "
                "servers one shared home or, if that home is lost, add the resource with replace."
            )
        # The file's lock is polled, so this process's threads take their turns in a queue first.
        with self._queue.taken(), self._locked():
            self.settle()
            if attempt is not None and self._read(_marker(attempt)) is not None:
                raise InvalidState("This attempt was already settled, so it cannot commit.")
            yield

    def catch_up(self) -> None:
        """Settle an unfinished attempt, so that a reader does not see half of it."""
        if (self.folder / "intent").exists():
            with self.turn():
                pass

    def intend(self, attempt: str, intent: Any) -> None:
        self._write("intent", {"attempt": attempt, "intent": intent})

    def commit(self, attempt: str, receipt: str) -> Marker:
        sequence = (self._read("sequence") or 0) + 1
        self._write("sequence", sequence)
        self._write(_marker(attempt), {"sequence": sequence, "receipt": receipt})
        return Marker(sequence, receipt)

    def marker(self, attempt: str) -> Marker | None:
        kept = self._read(_marker(attempt))
        return Marker(**kept) if kept and "receipt" in kept else None

    def mark_unknown(self, attempt: str, why: str) -> None:
        """Record that the attempt's outcome cannot be determined."""
        self._write(_marker(attempt), {"unknown": why})

    def settle(self) -> None:
        """Within a turn: have the resource deal with the intent, if there is one."""
        if pending := self._read("intent"):
            self._settle(pending["attempt"], pending["intent"])
            self.forget_intent()

    def forget_intent(self) -> None:
        with self._reporting():
            (self.folder / "intent").unlink(missing_ok=True)
            sync_folder(self.folder)

    @contextmanager
    def all_or_nothing(self, attempt: str) -> Iterator[None]:
        """An error is re-raised once the work is undone. Otherwise it becomes `InDoubt`."""
        try:
            yield
        except Exception as error:
            try:
                self.settle()
                if not self._read(_marker(attempt)):
                    raise error
            except LedgerError as second:
                if second is error:
                    raise
                raise InDoubt(second.detail) from None
            raise InDoubt("The attempt broke off, and was then settled.") from None
        try:
            self.settle()
        except LedgerError as error:
            log.warning("Tidying up after a commit is left for the next turn: %s", error.code)

    def outcome(self, attempt: str) -> Marker | None:
        try:
            try:
                with self.turn():
                    if self._read(_marker(attempt)) is None:
                        self._write(_marker(attempt), {})
            except ResourceUnavailable:
                if self.marker(attempt) is None:
                    raise
            if why := self._read(_marker(attempt)).get("unknown"):
                raise Unknowable(why)
            return self.marker(attempt)
        except LedgerError as error:
            raise InDoubt(error.detail) from None

    def note(self, key: str, value: Any) -> None:
        """Remember something for good. The key is hashed, but the value must hold no user data."""
        self._write(f"notes/{_hashed(key)}", value)

    def recall(self, key: str) -> Any:
        return self._read(f"notes/{_hashed(key)}")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._reporting():
            if not self.folder.is_dir():
                for folder in (self.folder.parent, self.folder):
                    folder.mkdir(mode=0o700, exist_ok=True)
                    sync_folder(folder.parent)
            lock = os.open(self.folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            # The turn lasts for a whole operation, so the wait is that of a statement.
            for _ in range(int(self._config.limits.statement_seconds * 100) + 1):
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.01)
            else:
                raise ResourceBusy(
                    f"Another action is still changing '{self._config.name}'. Try again.",
                    retry_after=5,
                )
            with self._reporting():
                (self.folder / "draft").unlink(missing_ok=True)  # It may be half of an intent.
            self._migrate()
            yield
        finally:
            os.close(lock)

    def _migrate(self) -> None:
        current, subject = self._read("version") or 0, f"The folder {self.folder}"
        for version, step in MIGRATIONS.after(current, subject, ResourceUnavailable):
            with self._reporting():
                step(self.folder)
            self._write("version", version)

    def _read(self, name: str) -> Any:
        with self._reporting(), suppress(FileNotFoundError):
            return json.loads((self.folder / name).read_bytes())
        return None

    def _write(self, name: str, value: Any) -> None:
        draft, final = self.folder / "draft", self.folder / name
        with self._reporting():
            try:
                with draft.open("w") as file:
                    file.write(json.dumps(value))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(final)
            finally:
                draft.unlink(missing_ok=True)
            sync_folder(final.parent)

    def _reporting(self) -> AbstractContextManager[None]:
        return reporting_os_errors(f"{self.folder} cannot be used")


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _marker(attempt: str) -> str:
    return f"markers/{_hashed(attempt)}"
