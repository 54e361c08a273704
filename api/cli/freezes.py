"""freeze, unfreeze and freezes"""

import sys
from contextlib import redirect_stdout
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from .options import NO_REASON, Json, Yes, parse_time
from .output import print_json, print_list, say, table
from .session import open_session

if TYPE_CHECKING:
    from ...application.messages.answers import FreezeAnswer

commands = typer.Typer()

Reason = Annotated[str, typer.Option(help="For the record, and for whoever is refused.")]
Resource = Annotated[str | None, typer.Option(help="Only this resource.")]
Principal = Annotated[str | None, typer.Option(help="Only this agent or person.")]


@commands.command()
def freeze(
    reason: Reason = NO_REASON,
    resource: Resource = None,
    principal: Principal = None,
    starts: Annotated[
        str | None, typer.Option("--from", help="A time, or a span such as 2h.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="A time, or a span such as 2d.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Stop proposals and executions, approved ones included. People can still roll back."""
    starts_at, ends_at = parse_time(starts), parse_time(until)
    with open_session() as session:
        declared = session.confirmed("Declare this freeze?", yes=yes).freeze(
            reason, resource=resource, principal=principal, starts_at=starts_at, ends_at=ends_at
        )
    print_json(declared) if as_json else _print([declared], as_json)
    for action_id in declared.still_executing:
        say(f"Action {action_id} began before the freeze, and has not ended.", stderr=True)


@commands.command()
def unfreeze(
    reason: Reason = NO_REASON,
    resource: Resource = None,
    principal: Principal = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", help="Only this freeze. Repeatable.")
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Lift the freezes on exactly this resource and principal, and list those that remain."""
    with open_session() as session:
        standing = list(session.client().freezes())
        meant = (
            [it for it in standing if it.id in ids]
            if ids
            else _to_lift(standing, resource, principal)
        )
        if session.will_ask(yes=yes):
            with redirect_stdout(sys.stderr):
                _print(meant or standing, as_json=False)
            ids = ids or [it.id for it in meant]
        left = standing
        if ids != []:  # One that is declared while the question is open must not be lifted.
            client = session.confirmed("Lift this freeze?", yes=yes)
            left = client.unfreeze(reason, resource=resource, principal=principal, freeze_ids=ids)
    _print(left, as_json)
    if left and not meant:
        say("Nothing was lifted. Give the resource and principal of one of these.", stderr=True)
        raise typer.Exit(1)


@commands.command()
def freezes(as_json: Json = False) -> None:
    """List the freezes that hold or are to come."""
    with open_session() as session:
        _print(list(session.client().freezes()), as_json)


def _to_lift(
    found: "list[FreezeAnswer]", resource: str | None, principal: str | None
) -> "list[FreezeAnswer]":
    """As the ledger chooses: those that have begun or, if none has, the scheduled ones."""
    alike = [it for it in found if (it.resource, it.principal) == (resource, principal)]
    return [it for it in alike if it.starts_at <= datetime.now(UTC)] or alike


def _print(found: "list[FreezeAnswer]", as_json: bool) -> None:
    if as_json:
        print_list(found)
    elif not found:
        say("Nothing is frozen.")
    else:
        rows = (
            [
                it.id,
                it.resource or "all",
                it.principal or "all",
                it.starts_at,
                it.ends_at,
                it.by,
                it.reason,
            ]
            for it in found
        )
        table(
            ["ID", "Resource", "Principal", "From (UTC)", "Until", "By", "Reason"], rows, whole="ID"
        )
