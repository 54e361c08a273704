"""freeze, unfreeze and freezes"""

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
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Lift the freezes on exactly this resource and principal, and list those that remain."""
    with open_session() as session:
        client = session.confirmed("Lift this freeze?", yes=yes)
        scopes = {(it.resource, it.principal) for it in client.freezes()}
        left = client.unfreeze(reason, resource=resource, principal=principal)
    _print(left, as_json)
    if left and (resource, principal) not in scopes:
        say("Nothing was lifted. Give the resource and principal of one of these.", stderr=True)
        raise typer.Exit(1)


@commands.command()
def freezes(as_json: Json = False) -> None:
    """List the freezes that hold or are to come."""
    with open_session() as session:
        _print(list(session.client().freezes()), as_json)


def _print(found: "list[FreezeAnswer]", as_json: bool) -> None:
    if as_json:
        print_list(found)
    elif not found:
        say("Nothing is frozen.")
    else:
        rows = (
            [
                it.resource or "all",
                it.principal or "all",
                it.starts_at,
                it.ends_at,
                it.by,
                it.reason,
            ]
            for it in found
        )
        table(["Resource", "Principal", "From (UTC)", "Until", "By", "Reason"], rows)
