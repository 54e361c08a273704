"""allow, triggers, circuits, drill and drills. The `agent` commands have a file of their own."""

from typing import Annotated

import typer

from .options import Json, Limit, Message, RunId, Seen, Yes, parse_time
from .output import at_most, counted, print_json, print_list, say, table, working
from .oversight_agents import agent
from .session import open_session

commands = typer.Typer()
commands.add_typer(agent, name="agent")


@commands.command()
def allow(
    run_id: RunId,
    items: Annotated[int | None, typer.Option(min=1, help="The most that may change.")] = None,
    until: Annotated[
        str | None, typer.Option(help="A time, or a span such as 2h. The default is 1h.")
    ] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="End the allowance.")] = False,
    message: Message = None,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Let the rest of a run go ahead, where the verdict is approved. Without options, show it."""
    expires_at = parse_time(until)
    if withdraw and (items or until):
        raise typer.BadParameter("--withdraw takes neither --items nor --until.")
    if until and not items:
        raise typer.BadParameter("Say with --items how many items may change.")
    with open_session() as session:
        if seen is None and session.will_ask(yes=yes):
            seen = session.client().get_run(run_id).state
        if withdraw:
            client = session.confirmed(f"Withdraw the allowance of '{run_id}'?", yes=yes)
            it = client.withdraw_allowance(run_id, message, seen=seen)
        elif items:
            question = f"Let '{run_id}' change up to {counted(items, 'item')} unseen?"
            client = session.confirmed(question, yes=yes)
            it = client.allow(run_id, items, expires_at=expires_at, message=message, seen=seen)
        else:
            it = session.client().allowance(run_id)
    if as_json:
        print_json(it)
        return
    say(
        f"The allowance of {it.run_id} is {it.status}: {it.spent:,} of "
        f"{counted(it.items, 'item')} spent, until {it.expires_at:%F %T %Z}."
    )
    if it.released:
        say(f"{counted(len(it.released), 'waiting action')} went ahead.")


@commands.command()
def triggers(
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the triggers that have fired, and what came of each."""
    from .oversight_output import print_triggers

    with open_session() as session:
        found = at_most(session.client().triggers(agent), limit)
    print_list(found) if as_json else print_triggers(found)


@commands.command()
def circuits(as_json: Json = False) -> None:
    """Show each resource's circuit breaker."""
    with open_session() as session:
        found = list(session.client().circuits())
    rows = ([it.resource, it.state, it.faults, it.probe_at] for it in found)
    print_list(found) if as_json else table(["Resource", "State", "Faults", "Probe (UTC)"], rows)


@commands.command()
def drill(as_json: Json = False) -> None:
    """Stage a runaway deletion on scratch data, and check that the triggers undo it in time."""
    from .oversight_output import print_drill

    with open_session() as session, working("A runaway agent is deleting scratch records"):
        result = session.client().drill()
    print_json(result) if as_json else print_drill(result)
    if not result.passed:
        raise typer.Exit(1)


@commands.command()
def drills(limit: Limit = 20, as_json: Json = False) -> None:
    """List the results of earlier drills."""
    from .oversight_output import print_drills

    with open_session() as session:
        found = at_most(session.client().drills(), limit)
    print_list(found) if as_json else print_drills(found)
