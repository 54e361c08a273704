"""Keeps a dry run short, since it holds the file's write lock."""

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

import apsw

from .....application.ports.resource import ResourceConfig
from ...sql.migration.migrator import Untried
from ..catalog import Catalog
from ..connection import time_limit


@dataclass(frozen=True)
class Pace:
    db: apsw.Connection
    config: ResourceConfig
    may_be_slow: bool
    began: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.began + self.config.limits.schema_lock_seconds - time.monotonic()

    def require_small(self, catalog: Catalog, names: Iterable[str]) -> None:
        most, tables = self.config.limits.large_table_rows, catalog.tables
        large = {
            name: f"over {most:,}"
            for name in (() if self.may_be_slow else sorted(names))
            if name in tables
            if self.db.execute(f"SELECT 1 FROM {tables[name].sql_name} LIMIT 1 OFFSET {most}").get
        }
        if large:
            raise Untried.too_large(large)

    def in_time(self) -> AbstractContextManager[None]:
        return time_limit(self.db, self.shortened())

    def shortened(self) -> ResourceConfig:
        """With the time that is left as the limit for a statement."""
        limits = self.config.limits
        if self.may_be_slow or self.seconds_left >= limits.statement_seconds:
            return self.config
        if self.seconds_left <= 0:
            raise Untried.too_long(limits)
        shorter = limits.model_copy(update={"statement_seconds": self.seconds_left})
        return replace(self.config, limits=shorter)
