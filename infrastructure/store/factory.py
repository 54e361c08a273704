"""Opens the store on the engine that the environment names."""

from pathlib import Path

from ..database.base import Database
from ..database.sqlite import SqliteDatabase
from ..journal.archive import Archive
from ..journal.entries import SqlJournal
from ..journal.vault import FileVault
from .leases.files import FileLeases
from .store import ClosableLeases, SqlStore


def open_store(
    home: Path, store_url: str | None, archive_folder: Path = Path("archive")
) -> SqlStore:
    archive = Archive(home / archive_folder.expanduser())
    db, leases = _postgres(store_url) if store_url else _sqlite(home)
    try:
        return SqlStore(db, leases, SqlJournal(db, archive, FileVault(home / "vault", archive)))
    except BaseException:
        db.close()
        raise


def _sqlite(home: Path) -> tuple[Database, ClosableLeases]:
    return SqliteDatabase(home / "ledger.db"), FileLeases(home / "workers")


def _postgres(url: str) -> tuple[Database, ClosableLeases]:
    # The driver is slow to import, and a ledger on SQLite does without it.
    from ..database.postgres.address import Address
    from ..database.postgres.engine import PostgresDatabase
    from .leases.advisory import AdvisoryLeases

    address = Address(url)
    db = PostgresDatabase(address)
    return db, AdvisoryLeases(address, db)
