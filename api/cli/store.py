"""store copy and store reopen"""

from typing import TYPE_CHECKING, Annotated, cast

import typer

from .help import Commands
from .options import Json, Yes
from .output import counted, print_json, say
from .session import Session, open_session

if TYPE_CHECKING:
    from ...infrastructure.store.store import SqlStore

commands = typer.Typer()
store = typer.Typer(help="Move the ledger's own storage.", no_args_is_help=True, cls=Commands)
commands.add_typer(store, name="store")


@store.command()
def copy(
    url: Annotated[str, typer.Argument(help="postgresql://…, of a database with no ledger.")],
    keep_open: Annotated[
        bool, typer.Option("--keep-open", help="For a rehearsal: go on using this copy.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Move the ledger from SQLite to PostgreSQL, whole."""
    from ...infrastructure.store.copy import copy_store
    from .audit_output import progress

    with open_session() as session:
        source = _store_as_admin(session, "Copy the whole ledger to that database?", yes)
        with progress() as on_progress:
            copied = copy_store(source, url, on_progress, retire=not keep_open)
    if as_json:
        print_json({"to": copied.to, "rows": copied.rows, "source_retired": not keep_open})
        return
    events, tables = counted(copied.rows["events"], "event"), counted(len(copied.rows), "table")
    say(f"Copied {events}, in {tables}, to {copied.to}.")
    if keep_open:
        say("Both copies can now execute the same approved actions. Use only one.", "yellow")
    else:
        say("Set SAFETY_LEDGER_STORE to that URL. The SQLite file is kept, and is now read-only.")
    say("Keep the home: the signing key, the vault and the archive are there.")


@store.command()
def reopen(yes: Yes = False) -> None:
    """Go back to the SQLite file after a copy. What the other copy did since is not in it."""
    from ...infrastructure.store import copy

    with open_session(recover=False) as session:
        copy.reopen(_store_as_admin(session, "Let this copy take events again?", yes).db)
    say("This copy takes events again.")


def _store_as_admin(session: Session, question: str, yes: bool) -> "SqlStore":
    store = cast("SqlStore", session.local_ledger().store)
    session.caller("decide").require(to="move the ledger")
    session.confirm(question, yes=yes)
    return store
