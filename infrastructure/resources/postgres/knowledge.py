"""What is remembered of a database between actions, and the check that it still holds.

The check rides on the round trip that begins each transaction, so nothing is ever decided from a
catalog that is older than the transaction.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import psycopg

from ....application.resource_port import Site
from .catalog import Catalog
from .catalog_reading import read_catalog
from .connection import Connection
from .faults import is_passing, schema_changed
from .pool import Pool
from .reach import Reach
from .scripts import SCHEMA
from .session import OWN_WORK, SPELLING, UNDOING, setting, timeouts
from .statements import Shape, Vetted

SCHEMA_VERSION = f"{SCHEMA}.schema_version()"
_MOST_STATEMENTS = 256


class Knowledge:
    """One version of the catalog, and what has been worked out from it."""

    def __init__(self, catalog: Catalog, site: Site) -> None:
        self.catalog, self._limits = catalog, site.limits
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

    def reach_of(self, statement: Vetted) -> Reach:
        # A value matters only where it is a word such as 'now', or can be run as SQL.
        key = statement.shape, "now" in statement.mentions.calls
        reach = self._reaches.get(key)
        if reach is None:
            reach = Reach(self.catalog, statement.mentions)
            if statement.shape and "execute" not in reach.names:
                if len(self._reaches) >= _MOST_STATEMENTS:
                    self._reaches.clear()
                self._reaches[key] = reach
        return reach


class Memory:
    def __init__(self, site: Site, owners: Pool) -> None:
        self._site, self._owners = site, owners
        self._known: Knowledge | None = None

    def forget(self) -> None:
        self._known = None

    def current(self, db: Connection, *, as_owner: bool) -> Knowledge:
        """Outside a transaction."""
        known = self._known
        if known and db.ask(SCHEMA_VERSION) == [known.catalog.version]:
            return known
        return self._learn(db, as_owner)

    def begin(
        self, db: Connection, opening: Callable[[Knowledge], str], *asked: str, as_owner: bool
    ) -> tuple[Knowledge, list[Any]]:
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
        raise schema_changed(self._site)

    def _learn(self, db: Connection, as_owner: bool) -> Knowledge:
        if not as_owner:
            with self._owners.connection() as owner:
                return self._learn(owner, as_owner=True)
        self._known = known = Knowledge(read_catalog(db, self._site.limits), self._site)
        return known
