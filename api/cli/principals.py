"""token create, issue, revoke and list; grant"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ...domain.grant_text import FORMS, parse_grant
from .help import Commands
from .options import Json, PrincipalName, Yes, parse_time
from .output import print_json, print_list, say, table
from .session import open_session

if TYPE_CHECKING:
    from ...application.messages.answers import PrincipalAnswer

commands = typer.Typer()
token = typer.Typer(
    help="Create principals, and issue and revoke their tokens.", no_args_is_help=True, cls=Commands
)
commands.add_typer(token, name="token")

_TO_SHUT_OUT = "To shut someone out, use `safety-ledger token revoke`."
Expires = Annotated[str | None, typer.Option(help="A time, or a span such as 30d.")]


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="The agent's or the person's name in the record.")],
    role: Annotated[
        Literal["agent", "reviewer", "auditor", "admin"],
        typer.Option(
            help="Agents propose, reviewers decide, auditors read, and admins also set up."
        ),
    ],
    grant: Annotated[list[str] | None, typer.Option(help=f"{FORMS} Repeatable.")] = None,
    stage: Annotated[
        Literal["supervised", "monitored", "autonomous"],
        typer.Option(help="How much an agent may run without a person."),
    ] = "supervised",
    expires: Expires = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Create a principal, and print its token. The token is shown once."""
    grants, expires_at = [_grant(text) for text in grant or ()], parse_time(expires)
    with open_session() as session:
        client = session.setting_up(f"Create the {role} '{name}'?", yes=yes)
        created = client.create_principal(
            name, role, grants, stage=stage, token_expires_at=expires_at
        )
    _print_token(created, as_json)
    if not created.grants:
        advice = f"{name} has no grant yet. Give one with `safety-ledger grant {name} RESOURCE`."
        say(advice, stderr=True)


@token.command()
def issue(
    name: PrincipalName, expires: Expires = None, yes: Yes = False, as_json: Json = False
) -> None:
    """Print a further token for a principal."""
    expires_at = parse_time(expires)
    with open_session() as session:
        client = session.confirmed(f"Issue a token for '{name}'?", yes=yes)
        _print_token(client.issue_token(name, expires_at=expires_at), as_json)


@token.command()
def revoke(name: PrincipalName, yes: Yes = False, as_json: Json = False) -> None:
    """Revoke all of a principal's tokens, at once."""
    with open_session() as session:
        revoked = session.confirmed(f"Revoke the tokens of '{name}'?", yes=yes).revoke_tokens(name)
    print_json(revoked) if as_json else say(f"The tokens of {name} are revoked.")


@token.command("list")
def list_principals(as_json: Json = False) -> None:
    """List the principals."""
    with open_session() as session:
        found = list(session.client().principals())
    print_list(found) if as_json else _print_principals(found)


@commands.command()
def grant(
    name: PrincipalName,
    grants: Annotated[list[str] | None, typer.Argument(help=FORMS)] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop the grants that it has.")
    ] = False,
    expires: Expires = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Add to a principal's grants, or replace them."""
    from ..client.connection import segment

    if not grants and not replace:
        raise typer.BadParameter("Name a grant, or use --replace alone to take an agent's away.")
    given = [{**_grant(text), "expires_at": parse_time(expires)} for text in grants or ()]
    with open_session() as session:
        was = session.client("decide").get(f"/v1/principals/{segment(name)}")
        question = f"Change the grants of '{name}'?"
        if widens := was["role"] != "agent" and not given:
            say(f"A person with no grants has EVERY resource. {_TO_SHUT_OUT}", stderr=True)
            question = f"Give '{name}' every resource?"
        asks = widens and session.will_ask(yes=yes, always=True)  # A script is only warned.
        client = session.confirmed(question, yes=yes, always=asks)
        kept = [] if replace else was["grants"]
        changed = client.set_grants(name, [*kept, *given], seen=was.get("state"))
    print_json(changed) if as_json else _print_principals([changed])


def _grant(text: str) -> dict[str, Any]:
    try:
        return parse_grant(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _print_token(principal: "PrincipalAnswer", as_json: bool) -> None:
    print_json(principal) if as_json else print(principal.token)


def _print_principals(principals: "list[PrincipalAnswer]") -> None:
    def grants(it: "PrincipalAnswer") -> str:
        return " ".join(
            ":".join([g.resource, ",".join(g.permissions), ",".join(g.scope or ())]).rstrip(":")
            for g in it.grants
        )

    rows = (
        [it.name, it.role, it.stage if it.role == "agent" else "", grants(it)] for it in principals
    )
    table(["Name", "Role", "Stage", "Grants"], rows)
