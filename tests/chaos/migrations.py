"""Moves the storm's store to PostgreSQL, or to a later format, with a kill at each step.

Each function yields what it finds wrong.
"""

import logging
from collections import Counter
from contextlib import suppress

from . import commands
from .fleet import Killed
from .model import checks
from .model.stored import Stored
from .server import MIGRATIONS
from .steps import COPYING, MIGRATING

log = logging.getLogger(__name__)

_LATER_FORMATS = (
    "CREATE TABLE topics (topic TEXT NOT NULL, total BIGINT NOT NULL);\n"
    "INSERT INTO topics SELECT topic, count(*) FROM events GROUP BY topic;",
    "UPDATE topics SET total = 2 * total;",
)
"""They stand for a later release's. Neither can be repeated."""


def copy_the_store(stage):
    log.info("Copying the store to PostgreSQL.")
    source, target = stage.stored, Stored(stage.stored.home, stage.postgres.new_database())
    token = {"SAFETY_LEDGER_TOKEN": stage.tokens["admin"]}
    with stage.fleet.stopped():
        for step in COPYING:
            _kill_at(step, stage.fleet, commands.copy_store, target.url, **token)
            if target.size():
                yield from checks.same_tables(source.tables(), target.tables(), f"at '{step}'")
        if stage.fleet.run(commands.copy_store, target.url, **token):
            yield "The copy was refused when it was run again."
        if not source.rows("SELECT 1 FROM meta WHERE name = 'moved_to'"):
            yield "Both copies take events, so an approved action could run from each."
        yield from checks.same_tables(source.tables(), target.tables(), "in the copy")
        stage.use_store(target.url)


def migrate_the_store(stage):
    log.info("Migrating the store.")
    fleet, stored, folder = stage.fleet, stage.stored, stage.folder / "migrations"
    with fleet.stopped():
        fleet.run(commands.add_migrations, folder, _LATER_FORMATS)
        old, version = stored.tables(), stored.format()
        totals = Counter(event.topic for event in stored.events())
        new = old | {"topics": Counter((topic, 2 * total) for topic, total in totals.items())}
        for step in MIGRATING:
            _kill_at(step, fleet, commands.migrate, _LATER_FORMATS, **{MIGRATIONS: str(folder)})
            is_done = step == MIGRATING[-1]
            wrong = list(
                checks.same_tables(new if is_done else old, stored.tables(), f"at '{step}'")
            )
            if stored.format() != version + is_done * len(_LATER_FORMATS):
                wrong.append(f"The store has format {stored.format()} at '{step}'.")
            if wrong:
                yield from wrong
                return
        fleet.variables[MIGRATIONS] = str(folder)


def _kill_at(step, fleet, *command, **variables):
    """If it never comes to the step, the report says so."""
    fleet.arm([step])
    with suppress(Killed):
        fleet.run(*command, **variables)
    fleet.arm(())
