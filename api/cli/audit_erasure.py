"""audit forget-item"""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Json, ResourceName, Yes
from .output import counted, print_json, say, table, working
from .session import open_session

if TYPE_CHECKING:
    from ...application.audit.answers import ItemErasureAnswer

commands = typer.Typer()


@commands.command("forget-item")
def forget_item(
    resource: ResourceName,
    collection: Annotated[str, typer.Argument(help="Such as a table, as previews name it.")],
    key: Annotated[str, typer.Argument(help="The item's key, or a file's path.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Erase one row's, file's or message's contents from every run, for good."""
    with open_session() as session:
        forget = partial(session.client("decide").forget_item, resource, collection, key)
        if not dry_run:
            if session.will_ask(yes=yes, always=True):
                with working("Searching"):
                    found = forget(dry_run=True)
                with redirect_stdout(sys.stderr):
                    _print_reach(found)
            session.confirm("Erase it? No rollback can bring it back.", yes=yes, always=True)
        with working("Searching" if dry_run else "Erasing"):
            answer = forget(dry_run=dry_run)
    if as_json:
        print_json(answer)
    else:
        _print_reach(answer)
        _print_mentions(answer)
    if answer.unreadable_count:
        raise typer.Exit(1)


def _print_reach(it: "ItemErasureAnswer") -> None:
    if not it.entry_count:
        say(f"The ledger holds no contents of that item of {it.collection}.")
    else:
        where = f"{counted(len(it.action_ids), 'action')}, in {counted(len(it.run_ids), 'run')}"
        done = "It would be erased" if it.dry_run else "It is erased"
        say(f"{done} from {where}.", "bold")
    if it.erasure_id:
        say(f"The log has this as erasure {it.erasure_id}, without the key.")
    for action_id in it.cancelled:
        say(f"The waiting action {action_id} {'would be' if it.dry_run else 'is'} cancelled.")
    if it.unreadable_count:
        why = "`safety-ledger audit verify` says where"
        say(f"Damaged entries could not be searched ({it.unreadable_count:,}): {why}.", "red")


def _print_mentions(it: "ItemErasureAnswer") -> None:
    if not it.mentions:
        return
    say(f"It may still be named in {counted(it.mention_count, 'place')}:", "yellow")
    rows = ([m.position, m.run_id, m.kind.replace("_", " "), m.text] for m in it.mentions)
    table(["Event", "Run", "What", "Text"], rows)
    if it.mention_count > len(it.mentions):
        say(f"Only the first {len(it.mentions):,} are shown.", "dim")
    say("`purge RUN` removes a run's words, and `audit forget EVENT` those outside a run.")
