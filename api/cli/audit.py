"""audit events, blame, timeline, as-of and totals"""

from itertools import islice
from typing import Annotated

import typer

from . import audit_erasure, audit_proof
from .audit_options import OF_EVENTS, Filters, filtered
from .help import Commands
from .options import Json, Limit, Principal, ResourceName, RunId, parse_time
from .output import print_json, print_list, table
from .session import open_session

commands = typer.Typer()
audit = typer.Typer(help="Read the record, and check it.", no_args_is_help=True, cls=Commands)
audit.add_typer(audit_proof.commands)
audit.add_typer(audit_erasure.commands)
commands.add_typer(audit, name="audit")


@audit.command()
@filtered(OF_EVENTS)
def events(
    filters: Filters,
    newest: Annotated[bool, typer.Option("--newest", help="The newest first.")] = False,
    after: Annotated[int | None, typer.Option(min=0, help="Go on from this position.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new ones.")] = False,
    limit: Limit = 1_000,
    as_json: Json = False,
) -> None:
    """List events, in the order of the log."""
    from .audit_output import follow_events, print_events

    with open_session() as session:
        if follow:
            follow_events(session, filters, after, as_json)
            return
        order, page = "newest" if newest else "oldest", min(limit + 1, 1_000)
        found = session.client().events_in_words(**filters, cursor=after, order=order, limit=page)
        listed = list(islice(found, limit + 1))
    print_events(listed[:limit], as_json, more=len(listed) > limit)


@audit.command()
def blame(
    resource: ResourceName,
    collection: Annotated[str, typer.Argument(help="Such as a table, as previews name it.")],
    key: Annotated[str, typer.Argument(help="The item's key, or a file's path.")],
    attempts: Annotated[
        bool, typer.Option("--attempts", help="Also actions that did not execute.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show every action that changed one row, file or message."""
    from .audit_output import print_blame

    with open_session() as session:
        found = session.client().blame(resource, collection, key, attempts=attempts)
        (print_list if as_json else print_blame)(found)


@audit.command()
def timeline(run_id: RunId, as_json: Json = False) -> None:
    """Tell a run's story."""
    with open_session() as session:
        found = list(session.client().timeline(run_id))
    if as_json:
        print_list(found)
        return
    rows = ([e.timestamp, e.actor, (e.action_id or "")[:8], e.summary, e.words] for e in found)
    table(["Time (UTC)", "Actor", "Action", "What happened", "Words"], rows)


@audit.command("as-of")
def as_of(
    time: Annotated[str, typer.Argument(help="A time, or a span back from now such as 12h.")],
    run_id: Annotated[
        str | None, typer.Option("--run", "--run-id", help="The run to show.")
    ] = None,
    action_id: Annotated[
        str | None, typer.Option("--action", help="Or the action to show.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a run or an action as it stood at a past moment."""
    from .audit_output import print_past_action, print_past_run

    at = parse_time(time, ago=True)
    if at is None or (run_id is None) == (action_id is None):
        raise typer.BadParameter("Give one of --run and --action.")
    with open_session() as session:
        if run_id is not None:
            (print_json if as_json else print_past_run)(session.client().run_at(run_id, at))
        elif action_id is not None:
            action = session.client().action_at(action_id, at)
            (print_json if as_json else print_past_action)(action)


@audit.command()
def totals(
    principal: Principal = None,
    since: Annotated[str | None, typer.Option(help="The first day, or a span such as 7d.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day.")] = None,
    as_json: Json = False,
) -> None:
    """Count actions by day, in UTC, and by proposer."""
    from .audit_output import print_totals

    # A bare date is already a day in UTC, and must not be moved by the local time zone.
    first, last = (
        parse_time(
            f"{text}T00:00Z" if text and text[4:5] == "-" and len(text) == 10 else text, ago=True
        )
        for text in (since, until)
    )
    with open_session() as session:
        found = session.client().totals(
            principal=principal, first_day=first and first.date(), last_day=last and last.date()
        )
        (print_list if as_json else print_totals)(found)
