"""Connections to one guarded database as one user."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.pq import TransactionStatus

from .....application.limits.shares import ResourceShares
from .....application.ports.resource import ResourceConfig
from .....domain.errors import InvalidRequest, ResourceUnavailable
from ....database.postgres.pool import Pool
from ....database.postgres.urls import cause_of, libpq_options
from .connection import Connection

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
    options: Mapping[str, Any], name: str, kind: type[Connection] = Connection, patience: float = 10
) -> Connection:
    try:
        db = kind.connect(
            make_conninfo(**{**_DEFAULTS, **options, "client_encoding": "UTF8"}),
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
        )
        with ExitStack() as on_failure:
            on_failure.callback(db.close)
            db.detect_pooler(patience)
            on_failure.pop_all()
        return db
    except (psycopg.Error, UnicodeError) as error:
        cause = cause_of(error, options)
    raise ResourceUnavailable(f"'{name}' cannot be reached: {cause}.", retry_after=5)


class ResourcePool(Pool[Connection]):
    def __init__(
        self,
        config: ResourceConfig,
        login: Mapping[str, str] | None = None,
        size: int | None = None,
    ) -> None:
        super().__init__()
        name, limits, each = config.name, config.limits, config.limits.connections_per_principal
        if login:
            self._shares = ResourceShares(name, limits, size or 2 * each, each)
        else:  # A dry run that holds a snapshot can need one more. Rollbacks run as the owner.
            self._shares = ResourceShares(name, limits, 2 * each + 1, each + 1, reserved=1)
        self._config, self._login = config, login or {}

    def _connect(self) -> Connection:
        config = self._config
        options = options_of(config.url) | dict(self._login)
        # A transaction's first round trip can also wait for a lock.
        db = connect(options, config.name, patience=config.limits.lock_wait_seconds + 1)
        db.is_agents = bool(self._login)
        return db

    def _ping(self, db: Connection) -> None:
        db.run("")

    def _place(self) -> AbstractContextManager[None]:
        return self._shares.taken()

    def _take(self) -> Connection:
        db = super()._take()
        db.is_reset = False
        return db

    def _reset(self, db: Connection) -> None:
        if db.pgconn.transaction_status != TransactionStatus.IDLE or not db.is_reset:
            db.reset()
