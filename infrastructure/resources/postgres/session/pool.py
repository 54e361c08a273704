"""Connections to one guarded database as one user."""

from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.pq import TransactionStatus

from .....application.ports.resource import ResourceConfig
from .....domain.errors import InvalidRequest, ResourceUnavailable
from ....database.postgres.pool import Pool
from ....database.postgres.urls import cause_of, libpq_options
from .connection import Connection

MAX_CONNECTIONS = 8
_DEFAULTS = {"connect_timeout": "10", "application_name": "safety-ledger", "keepalives_idle": "30"}


def options_of(url: str) -> dict[str, Any]:
    if (options := libpq_options(url)) is None:
        raise InvalidRequest(
            "That is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
            "only libpq's options after it. Percent-encode the password, or write ${VARIABLE} "
            "in its place."
        )
    return options


def connect(
    options: Mapping[str, Any], name: str, kind: type[Connection] = Connection
) -> Connection:
    try:
        return kind.connect(
            make_conninfo(**{**_DEFAULTS, **options, "client_encoding": "UTF8"}),
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
        )
    except (psycopg.Error, UnicodeError) as error:
        cause = cause_of(error, options)
    raise ResourceUnavailable(f"'{name}' cannot be reached: {cause}.", retry_after=5)


class ResourcePool(Pool[Connection]):
    def __init__(
        self,
        config: ResourceConfig,
        login: Mapping[str, str] | None = None,
        size: int = MAX_CONNECTIONS,
    ) -> None:
        limits = config.limits
        super().__init__(size, limits.lock_wait_seconds + limits.statement_seconds)
        self._config, self._login = config, login or {}

    def _connect(self) -> Connection:
        db = connect({**options_of(self._config.url), **self._login}, self._config.name)
        db.may_prepare = not self._login
        return db

    def _exhausted(self) -> Exception:
        return ResourceUnavailable(f"'{self._config.name}' is busy. Try again.", retry_after=5)

    def _take(self) -> Connection:
        db = super()._take()
        db.is_reset = False
        return db

    def _reset(self, db: Connection) -> None:
        if db.pgconn.transaction_status != TransactionStatus.IDLE or not db.is_reset:
            db.reset()
