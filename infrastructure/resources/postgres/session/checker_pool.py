"""Connections on which an action is checked against the rows as they were before it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from .....application.ports.resource import ResourceConfig
from .connection import Connection
from .pool import ResourcePool

_CONNECTIONS = 3
"""One principal can have two."""
_IMPATIENT_SECONDS = 0.05
_IS_IMPATIENT = ContextVar("is_impatient", default=False)


class CheckerPool:
    def __init__(self, config: ResourceConfig, login: Mapping[str, str]) -> None:
        self._pool, self._config = ResourcePool(config, login, _CONNECTIONS), config
        limits = config.limits.model_copy(update={"lock_wait_seconds": _IMPATIENT_SECONDS})
        self._impatient = replace(config, limits=limits)

    @contextmanager
    def connection(self) -> Iterator[tuple[Connection, ResourceConfig]]:
        """With the limits to use on it."""
        with self._pool.connection() as db:
            yield db, self._impatient if _IS_IMPATIENT.get() else self._config

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """While this thread holds an open run, its reads hardly wait for a lock.

        A migration may be waiting for that run, and they would queue behind it. PostgreSQL cannot
        see such a deadlock.
        """
        token = _IS_IMPATIENT.set(True)
        try:
            yield
        finally:
            _IS_IMPATIENT.reset(token)

    def close(self) -> None:
        self._pool.close()
