"""Connections to one database as one user, kept open between calls.

psycopg's own pool connects in the background, so an outage or a wrong password shows only as a
time-out. Here the caller connects, and learns the cause at once.
"""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus

from ....application.resource_port import Site
from ....domain.errors import InvalidRequest, ResourceUnavailable
from .connection import Connection

MAX_CONNECTIONS = 8
_DEFAULTS = {"connect_timeout": "10", "application_name": "safety-ledger", "keepalives_idle": "30"}
_TRUSTED_SECONDS = 1
"""A connection that has rested for longer may have been dropped without a word, so it is tried."""


def options_of(url: str) -> dict[str, Any]:
    """Never quotes the URL: where it is malformed, any part of it may be the password."""
    scheme, _, rest = url.partition("://")
    try:
        options = conninfo_to_dict(f"{scheme.lower()}://{rest}")
    except (psycopg.Error, UnicodeError):
        options = None
    if (
        options is None
        or "@" in f"{options.get('host')}{options.get('dbname')}"
        or not re.fullmatch(r"[0-9,]*", str(options.get("port", "")))
    ):
        raise InvalidRequest(
            "That is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
            "only libpq's options after it. Percent-encode the password, or write ${VARIABLE} "
            "in its place."
        )
    return options


def connect(options: Mapping[str, Any], name: str) -> Connection:
    try:
        return Connection.connect(
            make_conninfo(**{**_DEFAULTS, **options, "client_encoding": "UTF8"}),
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
        )
    except (psycopg.Error, UnicodeError) as error:
        cause = " ".join(str(error).partition("\n")[0].split())
    for secret in filter(None, (options.get("password"), options.get("sslpassword"))):
        cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
    raise ResourceUnavailable(f"'{name}' cannot be reached: {cause.rstrip('.')}.", retry_after=5)


class Pool:
    def __init__(self, site: Site, login: Mapping[str, str] | None = None) -> None:
        self._site, self._login = site, login or {}
        self._idle: list[tuple[Connection, float]] = []
        self._room = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._closed = False

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Whatever the caller has not committed is rolled back."""
        limits = self._site.limits
        if not self._room.acquire(timeout=limits.lock_wait_seconds + limits.statement_seconds):
            raise ResourceUnavailable(f"'{self._site.name}' is busy. Try again.", retry_after=5)
        try:
            db = self._take()
            db.is_reset = False
            try:
                yield db
            finally:
                self._give_back(db)
        finally:
            self._room.release()

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _take(self) -> Connection:
        with suppress(IndexError):
            while True:
                db, since = self._idle.pop()
                with suppress(psycopg.Error):
                    if time.monotonic() - since > _TRUSTED_SECONDS or db.has_news():
                        db.run("")
                    return db
                db.close()
        return connect({**options_of(self._site.url), **self._login}, self._site.name)

    def _give_back(self, db: Connection) -> None:
        with suppress(psycopg.Error):
            status = db.pgconn.transaction_status
            if status != TransactionStatus.ACTIVE:
                if status != TransactionStatus.IDLE or not db.is_reset:
                    db.reset()
                if not self._closed:
                    self._idle.append((db, time.monotonic()))
                    return
        db.close()
