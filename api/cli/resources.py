"""resource add, list, show and remove; query; doctor"""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .help import Commands
from .options import Json, ResourceName, Yes, json_object, read_arg
from .output import print_json, print_list, say, table
from .session import open_session

if TYPE_CHECKING:
    from ..client.client import Client

commands = typer.Typer()
resource = typer.Typer(
    help="Add, list and remove the things that are guarded.", no_args_is_help=True, cls=Commands
)
commands.add_typer(resource, name="resource")


@resource.command()
def add(
    name: Annotated[str, typer.Argument(help="What agents and grants will call it.")],
    url: Annotated[
        str, typer.Argument(help="Such as sqlite:///abs/path.db. It may hold ${VARIABLE}.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="The same resource has a new URL.")
    ] = False,
    print_sql: Annotated[
        bool, typer.Option("--print-sql", help="Print the set-up for a DBA, and change nothing.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Start guarding a resource."""
    with open_session() as session:
        client = session.setting_up(f"Add the resource '{name}'?", yes=yes)
        if print_sql:
            answer = client.post("/v1/resources/script", {"name": name, "url": url})
            print_json(answer) if as_json else print(answer["script"])
            return
        added = client.add_resource(name, url, replace=replace)
    print_json(added) if as_json else say(f"Guarding {added.name} ({added.kind}).")


@resource.command("list")
def list_resources(as_json: Json = False) -> None:
    """List the resources."""
    with open_session() as session:
        found = list(session.client().resources())
    print_list(found) if as_json else table(["Name", "Kind"], ([it.name, it.kind] for it in found))


@resource.command()
def show(name: ResourceName, as_json: Json = False) -> None:
    """Show a resource's operations and collections."""
    with open_session() as session:
        described = session.client().describe(name)
    if as_json:
        print_json(described)
        return
    say(f"{name} ({described['kind']}) takes: {', '.join(described['operations'])}", "bold")
    rows = (
        [it["name"], ", ".join(column["name"] for column in it.get("columns", ()))]
        for it in described["collections"]
    )
    table(["Collection", "Columns"], rows)


@resource.command()
def remove(name: ResourceName, yes: Yes = False, as_json: Json = False) -> None:
    """Stop guarding a resource, and take out what was set up in it."""
    with open_session() as session:
        question = f"Remove '{name}'? Its past runs can then no longer be rolled back."
        removed = session.confirmed(question, yes=yes, always=True).remove_resource(name)
    print_json(removed) if as_json else say(f"No longer guarding {name}.")


@commands.command()
def query(
    resource: ResourceName,
    read: Annotated[
        str, typer.Argument(help="A SELECT, or JSON. @FILE reads a file, - the input.")
    ],
    as_json: Json = False,
) -> None:
    """Read from a resource."""
    from ..client.connection import segment

    text = read_arg(read)
    params = json_object(text) if text.lstrip().startswith("{") else {"statement": text}
    with open_session() as session:
        result = session.client().post(f"/v1/resources/{segment(resource)}/query", params)
    if as_json:
        print_json(result)
        return
    table(result["columns"], result["rows"])
    if result["truncated"]:
        say("There is more than this.", "dim")


@commands.command()
def doctor(
    fix: Annotated[bool, typer.Option("--fix", help="Guard what can be guarded.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Check each resource, and list whatever is not guarded, or is misnamed in the settings."""
    from ...domain.errors import Forbidden, InvalidOperation, ResourceUnavailable
    from ..client.connection import segment
    from .secret_columns import advice_on

    found: dict[str, list[str]] = {}
    advice: dict[str, list[str]] = {}
    with open_session() as session:
        if not as_json:
            say(session.whereabouts(), "dim", stderr=True)
        client = (
            session.confirmed("Change how resources are guarded?", yes=yes)
            if fix
            else session.client()
        )
        for it in client.resources():
            path = f"/v1/resources/{segment(it.name)}"
            try:
                page = client.post(f"{path}/fix", {}) if fix else client.get(f"{path}/gaps")
                found[it.name] = page["items"]
                if it.kind in ("sqlite", "postgres", "postgresql"):
                    with suppress(Forbidden):  # A person with no grants may still examine it.
                        advice[it.name] = advice_on(it.name, client.describe(it.name))
            except (ResourceUnavailable, InvalidOperation) as error:
                found[it.name] = [error.detail]
        if session.ledger is not None and not session.caller().is_agent:
            for name, fault in _unused_settings(client, found):
                found.setdefault(name, []).append(fault)
    if as_json:
        print_list(
            {
                "resource": name,
                "gaps": gaps,
                **({"advice": advice[name]} if advice.get(name) else {}),
            }
            for name, gaps in found.items()
        )
    elif not found:
        say("There are no resources yet.")
    else:
        for name, gaps in found.items():
            for line in gaps or ["All of it is guarded."]:
                say(f"{name}: {line}", "red" if gaps else "green")
            for line in advice.get(name, ()):
                say(f"{name}: {line}", "yellow")
    if any(found.values()):
        raise typer.Exit(1)


def _unused_settings(client: "Client", names: Iterable[str]) -> list[tuple[str, str]]:
    from ...domain.errors import LedgerError
    from ...infrastructure.settings.file import read_settings
    from ...infrastructure.settings.home import home_from_environment
    from .unused_settings import unused_settings

    settings = read_settings(home_from_environment())
    described: dict[str, dict[str, Any]] = {name: {} for name in names}
    for name in described.keys() & settings.resources.keys():
        with suppress(LedgerError):  # An unreachable resource has already been reported.
            described[name] = client.describe(name)
    return list(unused_settings(settings, described))
