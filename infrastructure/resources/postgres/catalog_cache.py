"""What is remembered of a database between actions, and the check that it still holds.

The check rides on the round trip that begins each transaction, so nothing is ever decided from a
catalog that is older than the transaction.
"""

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import psycopg

from ....application.ports.resource import ResourceConfig
from .catalog.model import Catalog
from .catalog.reader import read_catalog
from .install import coverage, installation
from .session.connection import Connection
from .session.errors import is_passing, own_errors, schema_changed
from .session.pool import ResourcePool
from .session.scripts import SCHEMA
from .session.transactions import OWN_WORK, SPELLING, UNDOING, setting, timeouts
from .statements.reach import Reach
from .statements.scripts import VettedScript
from .statements.vetting import Shape, Vetted

SCHEMA_VERSION = f"{SCHEMA}.schema_version()"
_MOST_STATEMENTS = 256


class CachedCatalog:
    """One version of the catalog, and what has been worked out from it."""

    def __init__(self, catalog: Catalog, config: ResourceConfig) -> None:
        self.catalog, self._config, self._limits = catalog, config, config.limits
        self._accepted = config.hints.accepted_functions
        self._reaches: dict[tuple[Shape | None, bool], Reach] = {}

    @cached_property
    def agent_settings(self) -> str:
        return setting(self.catalog.agent_settings, timeouts(self._limits))

    @cached_property
    def agent_limits(self) -> str:
        return setting(timeouts(self._limits))

    @cached_property
    def undo_settings(self) -> str:
        return setting(self.catalog.settings, SPELLING, UNDOING, timeouts(self._limits, OWN_WORK))

    def is_outdated(self, owners: ResourcePool) -> bool:
        """By what is committed now, whatever the caller's transaction has changed or can see."""
        with own_errors(self._config), owners.connection() as db:
            return db.ask(SCHEMA_VERSION) != [self.catalog.version]

    def reach_of(self, script: VettedScript) -> Reach:
        if script.script.is_transaction:
            return Reach(self.catalog, script.mentions, self._accepted)
        return self.reach_of_one(script.steps[0].statement)

    def reach_of_one(self, statement: Vetted) -> Reach:
        # A value matters only where it is a word such as 'now', or can be run as SQL.
        key = statement.shape, "now" in statement.mentions.calls
        reach = self._reaches.get(key)
        if reach is None:
            reach = Reach(self.catalog, statement.mentions, self._accepted)
            if statement.shape and "execute" not in reach.names:
                if len(self._reaches) >= _MOST_STATEMENTS:
                    self._reaches.clear()
                self._reaches[key] = reach
        return reach


class CatalogCache:
    def __init__(self, config: ResourceConfig, owners: ResourcePool) -> None:
        self._config, self._owners = config, owners
        self._known: CachedCatalog | None = None
        self._checked_at = -math.inf

    def forget(self) -> None:
        self._known = None

    def current(self, db: Connection, *, as_owner: bool) -> CachedCatalog:
        """Outside a transaction."""
        known = self._known
        if known and db.ask(SCHEMA_VERSION) == [known.catalog.version]:
            return known
        return self._learn(db, as_owner)

    def recent(self, seconds: float) -> CachedCatalog:
        """One that was seen to be current no longer ago than that."""
        known, now = self._known, time.monotonic()
        if known is None or now - self._checked_at >= seconds:
            with own_errors(self._config), self._owners.connection() as db:
                known = self.current(db, as_owner=True)
            self._checked_at = now
        return known

    def begin(
        self, db: Connection, opening: Callable[[CachedCatalog], str], *asked: str, as_owner: bool
    ) -> tuple[CachedCatalog, list[Any]]:
        """Begin a transaction with the `opening`'s SQL, and give the values `asked` for in it."""
        for remembered in (self._known, None) if self._known else (None,):
            known = remembered or self._learn(db, as_owner)
            try:
                version, *answers = db.ask(SCHEMA_VERSION, *asked, after=opening(known))
                if version == known.catalog.version:
                    return known, answers
            except psycopg.Error as error:
                # The opening may have named something that has since been dropped.
                if is_passing(error) or not remembered:
                    raise
            db.run("ROLLBACK")
        raise schema_changed(self._config)

    def _learn(self, db: Connection, as_owner: bool) -> CachedCatalog:
        if not as_owner:
            with self._owners.connection() as owner:
                return self._learn(owner, as_owner=True)
        config = self._config
        installation.migrate(db, config)
        if config.hints.guard_new_tables:
            coverage.cover(db, config, ["new", "ungranted", "row_security"])
        catalog = read_catalog(db, config.limits, config.hints.ignored_schemas)
        self._known = known = CachedCatalog(catalog, config)
        return known
