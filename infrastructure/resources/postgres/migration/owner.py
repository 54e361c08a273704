"""The owner's rights, within a transaction of either login. See `run_as_owner` in the guard."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psycopg

from .....application.ports.resource import ResourceConfig
from ..catalog.model import Catalog
from ..catalog.reader import catalog_from
from ..session.connection import Connection
from ..session.errors import is_passing
from ..session.records import cells_of
from ..session.scripts import SCHEMA, script
from ..session.transactions import savepoint, streamed

_RUN = f"SELECT {SCHEMA}.run_as_owner($1, $2, $3::pg_catalog.jsonb, $4)"
_READ = f"SELECT * FROM {SCHEMA}.read_as_owner($1, $2)"
_ALREADY_GONE = ("42P01", "42703", "42704", "42883", "3F000")


@dataclass(frozen=True)
class Owner:
    db: Connection
    config: ResourceConfig
    settings: Mapping[str, str]
    """The owner's own, as in a catalog."""

    def run(self, command: str, data: str = "", settings: Mapping[str, str] | None = None) -> None:
        """Our own SQL names every schema. The tables' functions may still need the path."""
        if settings is None:
            settings = {"search_path": f"pg_catalog, {self.settings['search_path']}"}
        self.db.run(_RUN, self.config.setup["key"], command, json.dumps(settings), data)

    def one(self, query: str) -> str | None:
        rows = self.db.rows(_READ, self.config.setup["key"], query)
        return rows[0][0] if rows else None

    def rows(self, cells: Iterable[str], rest: str) -> Iterator[list[str | None]]:
        """Spelt as capture spells them. `rest` is what follows FROM."""
        query = f"SELECT concat(ROW({', '.join(cells)})) FROM {rest}"
        with closing(streamed(self.db.cursor(), _READ, [self.config.setup["key"], query])) as rows:
            yield from (cells_of(record) for (record,) in rows)

    def catalog(self) -> Catalog:
        """As this transaction sees it."""
        with self.thrown_away():
            answer = self.one(f"SELECT ({script('catalog')})::text")
        return catalog_from(json.loads(answer or "{}"), self.settings)

    @contextmanager
    def thrown_away(self) -> Iterator[None]:
        """That also lets go of the locks that were taken in it."""
        self.db.run("SAVEPOINT thrown_away")
        try:
            yield
        finally:
            if not self.db.closed:
                self.db.run("ROLLBACK TO thrown_away; RELEASE thrown_away")

    def run_what_can(
        self, commands: Iterable[str], *, dropping: bool = False
    ) -> dict[str, psycopg.Error]:
        """Objects depend on each other, so failures are tried again. Returns those that remain."""
        left: dict[str, psycopg.Error] = {}
        waiting = list(commands)
        while waiting:
            left = {}
            for command in waiting:
                try:
                    with savepoint(self.db):
                        self.run(command)
                except psycopg.Error as error:
                    if is_passing(error):
                        raise
                    if not (dropping and error.sqlstate in _ALREADY_GONE):
                        left[command] = error
            waiting = list(left) if len(left) < len(waiting) else []
        return left

    def run_all(self, commands: Iterable[str], *, dropping: bool = False) -> None:
        for error in self.run_what_can(commands, dropping=dropping).values():
            raise error
