"""What runs beside the servers, each in a process of its own. `reach` announces a step."""

import shutil

from support import forks

from .hooks import wrap
from .steps import COPYING, MIGRATING

_DATABASE = "infrastructure.database"
_ENGINES = (f"{_DATABASE}.sqlite.SqliteDatabase", f"{_DATABASE}.postgres.engine.PostgresDatabase")


def answer_hook(_, event):
    from safety_ledger.api.hooks.agents import AGENTS
    from safety_ledger.api.hooks.events import answer_to

    return answer_to(AGENTS["claude-code"], event)


def copy_store(reach, url):
    """Returns the command's exit status."""

    def then(step, original, *args):
        result = original(*args)
        reach(step)
        return result

    def execute(original, db, statement, parameters=()):
        reach(COPYING[2] if statement == SET_META and parameters[0] == MOVED_TO else None)
        return original(db, statement, parameters)

    from safety_ledger.infrastructure.store.copy import MOVED_TO, SET_META

    wrap("infrastructure.store.copy._copy", lambda *args: then(COPYING[0], *args))
    wrap(f"{_ENGINES[1]}.after_bulk_load", lambda *args: then(COPYING[1], *args))
    wrap(f"{_ENGINES[0]}.execute", execute)
    try:
        forks.command("store", "copy", url, "--yes")
    except SystemExit as ended:
        return ended.code or 0
    return 0


def add_migrations(_, folder, scripts):
    """Fills the folder with the product's migrations of the store, and these after them."""
    from safety_ledger.infrastructure.database import schema

    shutil.copytree(schema.FOLDER, folder)
    last = max(int(path.name[:4]) for path in folder.glob("*.sql"))
    for number, script in enumerate(scripts, last + 1):
        (folder / f"{number:04}_later.sql").write_text(script)


def migrate(reach, scripts):
    from safety_ledger.api.root import open_ledger

    def define(original, db, script):
        original(db, script)
        reach({scripts[0]: MIGRATING[0], scripts[-1]: MIGRATING[1]}.get(script))

    for engine in _ENGINES:
        wrap(f"{engine}.define", define)
    with open_ledger():
        reach(MIGRATING[2])
