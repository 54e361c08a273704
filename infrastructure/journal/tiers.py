"""Moves a run's contents from the journal and the vault to the archive, and erases them."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from ...domain.aggregate import Ref
from ...domain.errors import ContentsUnavailable, StoreUnavailable
from ..database.base import Database
from .entries import SqlJournal, is_intact

STRAY_AFTER_SECONDS = 24 * 3_600
"""A younger file with no reference may belong to an action that is still executing."""

_IN_A_RUNS_ZIP = "name IN (SELECT name FROM archive_files WHERE run_id = ?)"
_HALF_WRITTEN = re.compile(r"new-\w{8}")
_IN_THE_VAULT = re.compile(rf"[0-9a-f]{{64}}|{_HALF_WRITTEN.pattern}")


class JournalTiers:
    def __init__(self, db: Database, journal: SqlJournal, on_erase: Callable[[str], None]) -> None:
        """`on_erase` is given a run's ID, to erase what views hold of it in the same commit."""
        self._db, self._journal, self._on_erase = db, journal, on_erase
        self._vault, self._archive = journal.vault, journal.archive

    def copy(self, run_id: str) -> None:
        refs = self._db.scalars("SELECT ref FROM journal WHERE run_id = ?", run_id)
        if lacking := [ref for ref in refs if self._journal.archived(ref) is None]:
            self._copy_entries(run_id, lacking)
        hot = "SELECT sha256 FROM journal_files WHERE run_id = ? AND tier = 'vault'"
        for sha256 in self._db.scalars(hot, run_id):
            if not self._archive.has_file(sha256):
                with suppress(ContentsUnavailable), self._vault.open(sha256) as contents:
                    self._archive.add_file(sha256, contents)
                if set(self._tiers_of(sha256)) <= {"erased"}:  # Purged meanwhile.
                    self._archive.remove(self._archive.path_of_file(sha256).name)

    def evict(self, run_id: str) -> None:
        self._db.execute(
            "DELETE FROM journal WHERE run_id = ? "
            "AND EXISTS (SELECT 1 FROM journal_archive WHERE journal_archive.ref = journal.ref)",
            (run_id,),
        )
        self._db.execute(
            "UPDATE journal_files SET tier = 'leaving' WHERE run_id = ? AND tier = 'vault'",
            (run_id,),
        )

    def erase(self, run_id: str | None, refs: Sequence[Ref]) -> None:
        """Files cannot be removed in a transaction, so they are only marked, for `tidy`."""
        chains = ((ref, *self._journal.replacements.of(ref)) for ref in refs)
        rows = [(ref,) for chain in chains for ref in chain]
        self._db.execute_many("DELETE FROM journal WHERE ref = ?", rows)
        if run_id is None:
            return
        self._db.execute("DELETE FROM journal WHERE run_id = ?", (run_id,))
        self._db.execute("UPDATE journal_files SET tier = 'erased' WHERE run_id = ?", (run_id,))
        self._give_up_zips(run_id)
        self._on_erase(run_id)

    def erase_entries(self, run_id: str | None, refs: Collection[Ref]) -> None:
        """The run's zip files go too, so its other archived entries return to the journal."""
        if run_id is not None:
            lacking = "AND NOT EXISTS (SELECT 1 FROM journal WHERE ref = journal_archive.ref)"
            listed = f"SELECT ref, name FROM journal_archive WHERE {_IN_A_RUNS_ZIP} {lacking}"
            for ref, name in self._db.execute(listed, (run_id,)):
                if ref in refs:
                    continue
                # An archive folder that is only not mounted must not cost the run its contents.
                if (entry := self._archive.entry(name, ref)) is None:
                    raise StoreUnavailable(f"{self._archive.folder / name} cannot be read.")
                self._db.execute("INSERT INTO journal VALUES (?, ?, ?, ?)", (ref, run_id, *entry))
            self._give_up_zips(run_id)
        self._db.execute_many("DELETE FROM journal WHERE ref = ?", [(ref,) for ref in refs])

    def erase_files(self, run_id: str, hashes: Iterable[str]) -> None:
        """Mark the run's references to them. `tidy` keeps a file that another run still needs."""
        self._db.execute_many(
            "INSERT INTO journal_files VALUES (?, ?, 'erased') "
            "ON CONFLICT (sha256, run_id) DO UPDATE SET tier = 'erased'",
            [(sha256, run_id) for sha256 in hashes],
        )

    def tidy(self) -> None:
        try:
            # The write lock keeps an action from referring to a file while it is removed.
            with self._db.transaction():
                self._remove_marked()
                self._remove_strays()
        except OSError as error:
            raise StoreUnavailable(
                f"{error.filename} cannot be removed: {error.strerror}."
            ) from error
        self._db.truncate_engine_log()

    def _give_up_zips(self, run_id: str) -> None:
        self._db.execute(f"DELETE FROM journal_archive WHERE {_IN_A_RUNS_ZIP}", (run_id,))
        self._db.execute("UPDATE archive_files SET state = 'erased' WHERE run_id = ?", (run_id,))

    def _copy_entries(self, run_id: str, refs: Sequence[Ref]) -> None:
        """The file is listed before it exists, so a purge finds it wherever this breaks off."""
        name = f"{uuid4().hex}.zip"
        with self._db.transaction():
            self._db.execute("INSERT INTO archive_files VALUES (?, ?, 'writing')", (name, run_id))
        try:
            # It may copy fewer, if another server is evicting these entries.
            copied = self._archive.add_entries(name, self._intact(refs))
        except StoreUnavailable:
            self._discard_zip(name)
            raise
        with self._db.transaction():
            # A purge may have come meanwhile, and must not be left a copy.
            listed = self._db.scalars("SELECT state FROM archive_files WHERE name = ?", name)
            kept = self._db.scalars("SELECT ref FROM journal WHERE run_id = ? LIMIT 1", run_id)
            if listed != ["writing"] or not kept:
                self._discard_zip(name)
                return
            self._db.execute("UPDATE archive_files SET state = 'named' WHERE name = ?", (name,))
            self._db.execute_many(
                "INSERT INTO journal_archive VALUES (?, ?) "
                "ON CONFLICT (ref) DO UPDATE SET name = excluded.name",
                [(ref, name) for ref in copied],
            )

    def _discard_zip(self, name: str) -> None:
        with suppress(OSError):  # A file that cannot be removed stays listed, for a purge.
            self._archive.remove(name)
            with self._db.transaction():
                self._db.execute("DELETE FROM archive_files WHERE name = ?", (name,))

    def _remove_marked(self) -> None:
        for name in self._db.scalars("SELECT name FROM archive_files WHERE state = 'erased'"):
            self._archive.remove(name)
        for sha256 in self._db.scalars(
            "SELECT DISTINCT sha256 FROM journal_files WHERE tier IN ('leaving', 'erased')"
        ):
            tiers, copy = set(self._tiers_of(sha256)), self._archive.path_of_file(sha256)
            # A file with no archived copy stays in the vault, unless it was erased.
            if tiers == {"erased"} or ("vault" not in tiers and copy.exists()):
                (self._vault.folder / sha256).unlink(missing_ok=True)
            if tiers == {"erased"}:
                self._archive.remove(copy.name)
        self._db.execute("DELETE FROM archive_files WHERE state = 'erased'")
        self._db.execute("DELETE FROM journal_files WHERE tier = 'erased'")
        self._db.execute("UPDATE journal_files SET tier = 'archive' WHERE tier = 'leaving'")

    def _remove_strays(self) -> None:
        """What a kill, or an attempt that never committed, left behind."""
        for path in self._old_files(self._archive.folder, _HALF_WRITTEN):
            path.unlink(missing_ok=True)
        for path in self._old_files(self._vault.folder, _IN_THE_VAULT):
            if not self._db.scalars(
                "SELECT 1 FROM journal_files WHERE sha256 = ? LIMIT 1", path.name
            ):
                path.unlink(missing_ok=True)

    def _old_files(self, folder: Path, names: re.Pattern[str]) -> Iterator[Path]:
        cutoff = time.time() - STRAY_AFTER_SECONDS
        for path in folder.glob("*"):
            with suppress(FileNotFoundError):
                if names.fullmatch(path.name) and path.stat().st_mtime < cutoff:
                    yield path

    def _intact(self, refs: Sequence[Ref]) -> Iterator[tuple[Ref, bytes, bytes]]:
        for ref in refs:
            if (row := self._journal.row(ref)) and is_intact(ref, *row):
                yield ref, *row

    def _tiers_of(self, sha256: str) -> list[str]:
        return self._db.scalars("SELECT tier FROM journal_files WHERE sha256 = ?", sha256)
