"""Where the store is, how to connect to it, and errors that never repeat its password."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors

from ....domain.errors import InvalidRequest, InvalidSettings, StoreUnavailable
from ..base import StoreFull
from .dialect import adapt
from .urls import cause_of, libpq_options

SCHEMA = "safety_ledger_store"

Connection = psycopg.Connection[Any]

# The URL can override these. Without them, a host that vanishes holds a call for many minutes.
_DEFAULTS = {
    "application_name": "safety-ledger",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}

# These override the role's defaults. The keepalives free a vanished server's locks, and the idle
# timeout frees a hung one's. Without seqscan, a plan made for a small table stays fast later.
_SESSION = f"""
SET search_path = {SCHEMA};
SET default_transaction_isolation = 'read committed';
SET lock_timeout = '60s';
SET statement_timeout = 0;
SET idle_in_transaction_session_timeout = '120s';
SET tcp_keepalives_idle = 10;
SET tcp_keepalives_interval = 5;
SET tcp_keepalives_count = 3;
SET jit = off;
SET enable_seqscan = off;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off';
"""

REFUSALS = (psycopg.ProgrammingError, psycopg.IntegrityError, psycopg.DataError)


class Address:
    def __init__(self, url: str) -> None:
        self._options: dict[str, Any] = _DEFAULTS | _parsed(url) | {"client_encoding": "UTF8"}

    def __str__(self) -> str:
        host, port, name = (self._options.get(part, "") for part in ("host", "port", "dbname"))
        return f"postgresql://{host}{f':{port}' if port else ''}/{name}"

    def connect(self) -> Connection:
        try:
            db = psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **self._options)
        except (psycopg.Error, UnicodeError) as error:
            raise self._unavailable(error) from None
        try:
            with self.faults():
                adapt(db)
                db.prepared_max = 500
                db.execute(_SESSION)
        except BaseException:
            db.close()
            raise
        return db

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Turn an outage into `StoreUnavailable`. An error in our own SQL is left as it is."""
        try:
            yield
        except psycopg.Error as error:
            if isinstance(error, psycopg.DataError) and "NUL" in str(error):
                raise InvalidRequest(
                    "A name or an ID contains a NUL character. Remove it."
                ) from None
            if isinstance(error, REFUSALS) and not isinstance(error, errors.InsufficientPrivilege):
                raise
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> StoreUnavailable:
        # An ERROR rolls back. The PANIC of a full write-ahead log leaves the commit in doubt.
        full = isinstance(error, errors.DiskFull) and error.diag.severity_nonlocalized == "ERROR"
        kind = StoreFull if full else StoreUnavailable
        return kind(
            f"The ledger's database cannot be used: {cause_of(error, self._options)}.",
            retry_after=2,
        )


def _parsed(url: str) -> dict[str, Any]:
    scheme, separator, _ = url.strip().partition("://")
    # SQLAlchemy's spelling, `postgresql+psycopg://`, is what many people have at hand.
    if not separator or scheme.lower().partition("+")[0] not in ("postgresql", "postgres"):
        raise InvalidSettings(
            "The store's URL must start with postgresql://. To keep the ledger in SQLite, in its "
            "home, leave SAFETY_LEDGER_STORE unset."
        )
    if (options := libpq_options(url.strip())) is None:
        raise InvalidSettings(
            "The store's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/"
            "DATABASE?OPTION=VALUE, with any @, /, % or space in the password percent-encoded."
        )
    return options
